"""What depends on grpcio's version. The package imports this before anything imports grpc."""

import contextlib
import importlib.metadata
import os
import re
from collections.abc import Iterator

# The last patch of each minor release in this range has passed the tests of arrays, faults and
# forks with the fast transport. Raise the bound only after the new release has too.
OLDEST_TESTED, NEWEST_TESTED = (1, 71, 0), (1, 86, 1)


def is_tested(version: str) -> bool:
    parts = version.split(".")
    final = all(part.isdigit() for part in parts)
    return final and OLDEST_TESTED <= tuple(map(int, parts)) <= NEWEST_TESTED


@contextlib.contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Sets environment variables for the length of a `with` block."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


def without_fork_handlers() -> contextlib.AbstractContextManager[None]:
    """For starting gRPC under the public transport, unless the program has chosen otherwise.

    While a stream is open, gRPC's fork handlers run only in part, and can crash a child that
    never uses gRPC.
    """
    return environment(GRPC_ENABLE_FORK_SUPPORT=os.environ.get("GRPC_ENABLE_FORK_SUPPORT", "0"))


def _expects_fast_transport() -> bool:
    # A frozen or vendored grpcio has no metadata.
    grpcio = next(iter(importlib.metadata.distributions(name="grpcio")), None)
    if grpcio is None:
        return False
    from_pypi = re.search("(many|musl)linux", grpcio.read_text("WHEEL") or "")
    return bool(from_pypi) and is_tested(grpcio.version) and os.getenv("FARSHORE_GRPC") != "public"


# Some versions, such as 1.84, read the setting on import, and not when their core starts.
if not _expects_fast_transport():
    with without_fork_handlers():
        importlib.import_module("grpc")
