"""Fixtures for the tests of farshore.torch. Workers get the PyTorch of FARSHORE_TEST_TORCH."""

import os
import sys

import pytest
from support import DEVICES, Cluster

ON_GPU = DEVICES == "cuda"
WITH_TORCH = ("--torch", os.environ.get("FARSHORE_TEST_TORCH", sys.prefix))

# PyTorch and transformers warn of their own deprecations.
IGNORE_OTHERS_WARNINGS = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:.* runs on the CPU of"
)


@pytest.fixture(scope="module")
def torch_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker(*WITH_TORCH, "--confine")
        cluster.add_worker(*WITH_TORCH, "--confine")
        yield cluster
