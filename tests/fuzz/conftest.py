import pytest

from tests.fuzz.health import unharmed
from tests.support.server import Server


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("fuzz")) as running:
        yield running


@pytest.fixture(scope="module")
def target(_shared):
    """A server that must still be well once the module is done with it."""
    with unharmed(_shared):
        yield _shared
