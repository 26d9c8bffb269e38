import pytest

from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One for each module, whose tests keep to agents of their own."""
    with Server(tmp_path_factory.mktemp("server"), "--stall-after", "1s") as running:
        yield running
        assert "Traceback" not in running.output
