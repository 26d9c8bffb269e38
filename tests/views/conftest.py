import pytest

from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for each module, whose tests keep to sessions of their own."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running
