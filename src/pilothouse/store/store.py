"""An open store: its database, its writer and its search index."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import Connection

from pilothouse.model.errors import MissingExtra
from pilothouse.store.database import Database
from pilothouse.store.errors import Unavailable
from pilothouse.store.leases import Lease
from pilothouse.store.location import Location, PostgresUrl
from pilothouse.store.sqlite import files
from pilothouse.store.sqlite.database import Sqlite
from pilothouse.store.writer import Write, Writer
lazy from pilothouse.store.postgres.database import Postgres

#: Seconds that a write may wait for its turn.
WRITE_DEADLINE = 8.0


def connect(location: Location) -> Database:
    """The database as it is, which a server may be using. Raises `CannotOpen`."""
    return Sqlite(location) if isinstance(location, Path) else connect_postgres(location)


def connect_postgres(url: PostgresUrl) -> Postgres:
    if not find_spec("psycopg"):
        raise MissingExtra("PostgreSQL", "postgres")
    return Postgres(url)


class Store:
    """Raises `CannotOpen` with one clear line if the database can't be used."""

    def __init__(self, location: Location) -> None:
        with ExitStack() as stack:
            if isinstance(location, Path):
                stack.callback(files.claim(location, "Stop it, or pass --data.").release)
            self.database = database = connect(location)
            stack.callback(database.close)
            database.migrate()
            #: Whether other replicas may be using it too.
            self.shared = database.shared
            self.search = database.search_index()
            stack.callback(self.search.close)
            self._locks = database.locks()
            stack.callback(self._locks.close)
            self.writer = Writer(database)
            stack.callback(self.writer.close)
            database.watch(self.writer.heard, self.writer.failed)
            self._opened = stack.pop_all()

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A connection that sees one moment. It blocks, so keep it off the event loop."""
        return self.database.reading()

    async def read[T](self, query: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self.snapshot() as db:
                return query(db)

        return await asyncio.to_thread(run)

    async def write[T](self, work: Callable[[Write], T], *, urgent: bool = False) -> T:
        """The job's result, once it is on disk. Raises `Unavailable` if that can't be soon."""
        try:
            async with asyncio.timeout(WRITE_DEADLINE):
                return await asyncio.wrap_future(self.writer.submit(work, urgent=urgent))
        except TimeoutError:
            raise Unavailable("The database is not keeping up.") from None

    def lease(self, name: str) -> Lease:
        """A new contender for the name."""
        return Lease(self._locks, name)

    def used_bytes(self) -> int:
        return self.database.used_bytes() + self.search.used_bytes()

    def compact(self) -> bool:
        """Drop the copies of deleted rows, as far as we can. False if a reader is in the way."""
        return self.writer.between(self.database.compact)

    def close(self) -> None:
        self._opened.close()
