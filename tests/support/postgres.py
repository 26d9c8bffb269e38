"""A real PostgreSQL, on a free port and in a temporary folder.

with Postgres() as postgres:                 # or the `postgres_url` and `own_postgres` fixtures
    url = postgres.database()
    with Server(tmp_path, "--db", url): ...
"""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from pilothouse.store.location import locate
from pilothouse.store.store import connect
from tests.support.programs import need
from tests.support.waiting import free_port, until

USER, PASSWORD = "pilot", "s3cret-pw"
#: A crash of PostgreSQL loses nothing without these. Only a crash of the machine would.
_QUICK = ("fsync=off", "full_page_writes=off", "shared_buffers=32MB", "max_wal_size=64MB")
_MEMORY = Path("/dev/shm")


def binaries():
    """Debian keeps them off PATH."""
    folders = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    return need("initdb", *folders, package="PostgreSQL").parent


class Postgres:
    """`settings` take the place of those that make it quick. Starting again keeps the port."""

    def __init__(self, settings=_QUICK):
        self.bin, self.port, self.process = binaries(), free_port(), None
        self._settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", *settings]
        self._quick = settings is _QUICK
        self._numbers, self._has_template = itertools.count(1), False
        # It refuses to run as root.
        self._user = {"user": "nobody"} if os.geteuid() == 0 else {}

    def __enter__(self):
        # Each database is hundreds of files, which a disk is slow to make and to delete.
        roomy = self._quick and _MEMORY.is_dir() and shutil.disk_usage(_MEMORY).free > 2**32
        self.folder = Path(tempfile.mkdtemp("", "pilothouse-postgres-", _MEMORY if roomy else None))
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, **self._user)
        # Like most real ones, it does not sort by code point.
        order = ["--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        if " 14." in subprocess.check_output([self.bin / "initdb", "--version"], text=True):
            order = order[:1]
        access = ["-U", USER, "--pwfile=password", "--auth=password"]
        subprocess.run(
            [self.bin / "initdb", "data", "--no-sync", "--encoding=UTF8", *access, *order],
            cwd=self.folder,
            stdout=subprocess.DEVNULL,
            check=True,
            **self._user,
        )
        return self.start()

    def __exit__(self, *error):
        self.crash()
        shutil.rmtree(self.folder)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def start(self):
        options = [f"--{setting}" for setting in self._settings]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.bin / "postgres", "-D", "data", "-p", str(self.port), *options],
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **self._user,
            )
        until(self._ready, 60)
        return self

    def stop(self, how=signal.SIGINT):
        """A fast shutdown, which ends every connection."""
        self.process.send_signal(how)
        self.process.wait(60)

    def crash(self):
        """Stop without a checkpoint, so that the next start has to recover."""
        self.stop(signal.SIGQUIT)

    def restart(self):
        self.stop()
        return self.start()

    def url(self, name="postgres"):
        return f"postgresql://{USER}:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def database(self, *, migrated=True):
        """The URL of a new database. Unless it is `migrated`, it has no tables."""
        if migrated and not self._has_template:
            sql(self.url(), "CREATE DATABASE migrated")
            with closing(connect(locate(self.url("migrated")))) as database:
                database.migrate()
            self._has_template = True
        name, template = f"test_{next(self._numbers)}", "migrated" if migrated else "template0"
        sql(self.url(), f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def drop(self, url):
        sql(self.url(), f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def _ready(self):
        assert self.process.poll() is None, self.log
        try:
            return sql(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def sql(url, statement, *parameters):
    """Run one statement, and give its rows."""
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description else []


@pytest.fixture(scope="session")
def postgres():
    """Shared by many tests, so none may stop it."""
    with Postgres() as running:
        yield running


@pytest.fixture
def postgres_url(postgres):
    yield (url := postgres.database())
    postgres.drop(url)


@pytest.fixture
def own_postgres():
    with Postgres() as running:
        yield running
