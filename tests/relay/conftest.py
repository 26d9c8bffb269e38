import uuid

import pytest

from tests.support.a2a_peer import Peers
from tests.support.relay import Sender
from tests.support.server import Server


@pytest.fixture(scope="session")
def peers():
    with Peers() as running:
        yield running


@pytest.fixture(scope="session")
def mounted(tmp_path_factory, peers):
    with Server(tmp_path_factory.mktemp("relay")) as running:
        for version in ("1.0", "0.3"):
            Sender(running, f"v{version}", "worker", f"{peers.url}/{version}/")
        yield running


@pytest.fixture(scope="session")
def boss(mounted):
    return Sender(mounted, "boss", "orchestrator")


@pytest.fixture
def context():
    return uuid.uuid4().hex
