"""A store's tables in PostgreSQL.

Writes take turns under one advisory lock, as they do under SQLite's. So numbers are given out
in the order of commits, and a reader with a cursor misses nothing.
"""

import secrets
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, suppress

import psycopg
from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from pilothouse.store import counters, migrate, schema
from pilothouse.store.counters import Counters
from pilothouse.store.database import Database, Turn, driver_error
from pilothouse.store.errors import CannotOpen, DatabaseFault
from pilothouse.store.location import PostgresUrl
from pilothouse.store.postgres import search
from pilothouse.store.postgres.connections import SILENCE_SECONDS, Pool, connect, said
from pilothouse.store.postgres.listener import Listener
from pilothouse.store.postgres.locks import AdvisoryLocks, evict_silent_holder
from pilothouse.store.postgres.names import Names
from pilothouse.store.postgres.sizes import live_bytes

OLDEST_VERSION = 14

_READERS = 8
_WRITER_SETTINGS = (
    f"SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';"
)
_COUNTERS_AND_CLOCK = """
    SELECT name, value FROM counters
    UNION ALL SELECT '', (extract(epoch FROM clock_timestamp()) * 1e9)::bigint
"""


class Postgres(Database):
    name, shared = "postgresql", True
    location: PostgresUrl

    def __init__(self, url: PostgresUrl) -> None:
        self.location = url
        with self._opening():
            self._names = Names(_checked_schema(url))
        self._own = secrets.token_hex(8)
        self._begin = f"BEGIN; SELECT pg_advisory_xact_lock({self._names.writing});"
        self._reads = Pool(url, _READERS, "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        self._writes = Pool(url, 1, self._begin + _COUNTERS_AND_CLOCK, _WRITER_SETTINGS)
        self._search: search.PostgresSearch | None = None
        self._listener: Listener | None = None

    def reading(self) -> AbstractContextManager[Connection]:
        return self._reads.transaction()

    @contextmanager
    def writing(self) -> Generator[Turn]:
        try:
            with self._writes.transaction() as db:
                found = Counters(db.info["began"])
                yield Turn(db, found, found.pop(""))
        except DatabaseFault as fault:
            if isinstance(driver_error(fault.__cause__ or fault), psycopg.errors.LockNotAvailable):
                with suppress(DatabaseFault, DBAPIError), self.reading() as db:
                    evict_silent_holder(db, self._names.writing)
            raise

    @contextmanager
    def altering(self) -> Generator[Connection]:
        """A write that needs no tables, and waits for its turn as long as it takes."""
        with (
            self._opening(),
            closing(Pool(self.location, 1, self._begin)) as pool,
            pool.transaction() as db,
        ):
            yield db

    def save_counters(self, db: Connection, changed: Mapping[str, int]) -> None:
        counters.save(db, changed)
        db.connection.cursor().execute(f"NOTIFY {self._names.channel}, '{self._own}'")

    def migrate(self) -> None:
        with self._opening(), self.reading() as db:
            if migrate.is_current(db, self.location):
                return
        with self.altering() as db:
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '1min'")
            self.upgrade(db)

    def upgrade(self, db: Connection) -> None:
        migrate.upgrade(db, self.location)
        search.create(db)

    def search_index(self) -> search.PostgresSearch:
        self._search = search.PostgresSearch(self.location, self._names)
        return self._search

    def locks(self) -> AdvisoryLocks:
        return AdvisoryLocks(self.location, self._names)

    def watch(self, heard: Callable[[Counters], None], failed: Callable[[str], None]) -> None:
        def hear(committed: Counters) -> None:
            heard(committed)
            if self._search:
                self._search.heard(committed)

        self._listener = Listener(self.location, self._names.channel, self._own, hear, failed)

    def used_bytes(self) -> int:
        with self.reading() as db:
            return live_bytes(db, list(schema.metadata.tables))

    def compact(self) -> bool:
        """That is autovacuum's work."""
        return True

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        self._reads.close()
        self._writes.close()

    @contextmanager
    def _opening(self) -> Generator[None]:
        try:
            yield
        except (psycopg.Error, DBAPIError, DatabaseFault) as error:
            cause = error.__cause__ or error if isinstance(error, DatabaseFault) else error
            raise CannotOpen(f"Can't use {self.location}: {said(cause)}") from None


def _checked_schema(url: PostgresUrl) -> str:
    """The name of the schema that the tables are in, if this database will do."""
    query = "SELECT current_schema(), current_setting('server_encoding')"
    with connect(url) as driver:
        version = driver.info.server_version // 10_000
        name, encoding = driver.execute(query).fetchall()[0]
    if version < OLDEST_VERSION:
        raise CannotOpen(f"{url} is PostgreSQL {version}. It must be {OLDEST_VERSION} or later.")
    if encoding != "UTF8":
        raise CannotOpen(f"{url} has the encoding {encoding}. Create it with ENCODING 'UTF8'.")
    if not name:
        raise CannotOpen(f"{url} has no schema on its search_path that this user can use.")
    return str(name)
