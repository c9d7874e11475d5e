"""Real clusters, on lavapipe or on what FARSHORE_TEST_DEVICES names (cuda or vulkan)."""

import os
import zlib

import numpy as np
import pytest
from job_support import JobFolder
from support import Cluster

import farshore

# A developer's own would turn TLS on, in the tests and in what they start.
for name in ("FARSHORE_TOKEN", "FARSHORE_TOKEN_FILE", "FARSHORE_CA"):
    os.environ.pop(name, None)


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_worker("--warm", "1")
        cluster.add_worker("--warm", "1")
        yield cluster


@pytest.fixture
def client(shared_cluster):
    return farshore.Client(shared_cluster.address)


@pytest.fixture
def gpu(client):
    with client.open() as session:
        yield session


@pytest.fixture
def cluster(tmp_path):
    """One of the test's own, with no worker yet."""
    with Cluster(tmp_path) as own:
        yield own


@pytest.fixture
def rng(request):
    """Seeded by the test's name."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture
def job(tmp_path, shared_cluster):
    return JobFolder(tmp_path, shared_cluster.address)
