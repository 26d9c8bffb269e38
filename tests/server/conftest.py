import os

import pytest

from tests.support.server import Server
from tests.support.waiting import free_port


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """One server for the tests that keep to sessions of their own."""
    port = free_port()
    with Server(tmp_path_factory.mktemp("shared"), "--grpc-port", port) as running:
        running.grpc_addr = f"127.0.0.1:{port}"
        yield running
        assert "Traceback" not in running.output


@pytest.fixture
def trace():
    """A new trace id. As hex, it is the id of the session that its spans make by default."""
    return os.urandom(16)


@pytest.fixture
def name():
    return os.urandom(6).hex()
