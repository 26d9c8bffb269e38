"""Runs the tests of the store and the API twice: on SQLite, and on PostgreSQL.

In the second run each temporary folder stands for a new database, which `Server` and
`location` use in place of the file.
"""

from functools import cache
from pathlib import Path

import pytest

from pilothouse.store.location import locate
from tests.support.server import Server

SUITES = (
    "accounts/",
    "drift/test_on_server.py",
    "fuzz/test_api.py",
    "fuzz/test_ingest.py",
    "fuzz/test_workers.py",
    "insights/",
    "relay/test_control.py",
    "relay/test_processes.py",
    "relay/test_rules.py",
    "server/",
    "store/",
    "team/test_faults.py",
    "team/test_launches.py",
    "views/",
)
_TESTS = Path(__file__).parents[1]


def pytest_generate_tests(metafunc):
    test, fixtures = metafunc.definition, set(metafunc.fixturenames)
    if (
        test.path.relative_to(_TESTS).as_posix().startswith(SUITES)
        and "tmp_path_factory" in fixtures
        and not fixtures & {"postgres", "own_postgres"}
        and not test.get_closest_marker("one_database")
    ):
        metafunc.parametrize("database", ["sqlite", "postgresql"], indirect=True, scope="session")


@pytest.fixture(scope="session", autouse=True)
def database(request):
    """The name of the one that this test is on."""
    name = getattr(request, "param", "sqlite")
    if name == "postgresql":
        postgres = request.getfixturevalue("postgres")
        Server.database_for = cache(lambda folder: postgres.database())
    yield name
    Server.database_for = None


@pytest.fixture(scope="session")
def tmp_path_factory(tmp_path_factory, database):
    """Every fixture that keeps data asks for this, and so is set up again for each database."""
    return tmp_path_factory


def location(folder):
    """Where to open a `Store`."""
    return locate(Server.database_for(folder)) if Server.database_for else folder / "p.db"
