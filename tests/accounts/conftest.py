import pytest

from tests.support.accounts import person
from tests.support.server import Server
from tests.support.waiting import free_port


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    grpc_port = free_port()
    with Server(tmp_path_factory.mktemp("accounts"), "--grpc-port", grpc_port) as server:
        server.grpc_addr = f"127.0.0.1:{grpc_port}"
        yield server


@pytest.fixture(scope="session")
def admin(shared_server):
    """Tests share it, and keep to accounts, tokens and sessions of their own."""
    return person(shared_server, "ada", "admin")


@pytest.fixture
def stranger(shared_server, admin):
    return shared_server
