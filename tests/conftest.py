import os
import tempfile

import pytest
from hypothesis import settings

from pilothouse import Client
from tests.support.databases import (  # noqa: F401
    database,
    pytest_generate_tests,
    tmp_path_factory,
)
from tests.support.postgres import own_postgres, postgres, postgres_url  # noqa: F401
from tests.support.server import server  # noqa: F401 - a fixture for every test
from tests.support.uploads import NO_UPLOADS
from tests.support.waiting import free_port

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.update(NO_UPLOADS)

# Unsent records are spooled by server address, and ports get reused, so no two tests share a spool.
_state = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
os.environ["XDG_STATE_HOME"] = _state.name


@pytest.fixture(autouse=True)
def _own_spool(monkeypatch):
    monkeypatch.setenv("PILOTHOUSE_SERVER", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("XDG_STATE_HOME", tempfile.mkdtemp(dir=_state.name))
    yield
    while Client._shared:
        Client._shared.popitem()[1].close(timeout=0)
