import pytest

from pilothouse.client import Client, ClientConfig, connection
from tests.client.peer import Peer
from tests.support.server import Server


@pytest.fixture(autouse=True)
def _no_outage_logged_yet():
    connection._reported.clear()


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def spool(tmp_path):
    return tmp_path / "spool"


@pytest.fixture
def absent():
    """A peer that has an address and has not been started."""
    peer = Peer()
    yield peer
    peer.stop()


@pytest.fixture
def peer(absent):
    return absent.start()


@pytest.fixture
def connect(spool):
    """Makes clients that use the test's spool, and closes them."""
    clients = []

    def make(address, session_id="s1", **settings):
        config = ClientConfig(address, **{"spool_dir": spool} | settings)
        clients.append(Client("job", session_id=session_id, config=config))
        return clients[-1]

    yield make
    for client in clients:
        client.close(timeout=0)
