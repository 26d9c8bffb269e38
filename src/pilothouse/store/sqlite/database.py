"""A store's tables in a SQLite file."""

import sqlite3
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from sqlalchemy import Connection

from pilothouse.store import counters, migrate
from pilothouse.store.counters import Counter, Counters
from pilothouse.store.database import Database, Turn, driver_error
from pilothouse.store.errors import DatabaseFault
from pilothouse.store.leases import Locks
from pilothouse.store.sqlite import files
from pilothouse.store.sqlite.search import SqliteSearch

#: Rows that are changed between checkpoints: about two full batches of spans.
_CHECKPOINT_ROWS = 1500


class Sqlite(Database):
    name, shared = "sqlite", False
    location: Path

    def __init__(self, path: Path) -> None:
        self.location = path
        with files.opening(path):
            self._engine = files.connect(path)
            self._writing = self._engine.connect().execution_options(writes=True)
            # The undo log of a statement of many rows would go to a temporary file.
            self._writing.connection.executescript(
                "PRAGMA cache_size = -16000; PRAGMA temp_store = MEMORY"
            )
        self._checkpointed = 0

    def reading(self) -> AbstractContextManager[Connection]:
        return self._engine.begin()

    @contextmanager
    def writing(self) -> Generator[Turn]:
        db = self._writing
        try:
            with db.begin():
                yield Turn(db, counters.read(db), time.time_ns())
        except Exception as error:
            db.connection.rollback()
            cause = driver_error(error)
            # A damaged file is a plain DatabaseError. Its other subclasses are a job's own fault.
            if type(cause) in (sqlite3.OperationalError, sqlite3.DatabaseError):
                raise DatabaseFault(f"The database can't be written: {cause}.") from error
            raise

    def tidy(self) -> None:
        """A checkpoint here overlaps the next request's decoding. On a thread of its own it could
        meet a commit, which before SQLite 3.51.3 can lose data."""
        driver = self._writing.connection
        if driver.total_changes - self._checkpointed >= _CHECKPOINT_ROWS:
            self._checkpointed = driver.total_changes
            with suppress(sqlite3.DatabaseError):  # If it matters, the next commit meets it too.
                driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def save_counters(self, db: Connection, changed: Mapping[str, int]) -> None:
        counters.save(db, changed)

    def migrate(self) -> None:
        with files.opening(self.location), self.reading() as db:
            migrate.upgrade(db, self.location)

    def search_index(self) -> SqliteSearch:
        with files.opening(self.location), self.reading() as db:
            index = SqliteSearch(files.search_path(self.location))
            if index.position > counters.read(db)[Counter.RECORDS]:  # The tables are older.
                index.clear()
        return index

    def locks(self) -> Locks:
        return Locks()

    def watch(self, heard: Callable[[Counters], None], failed: Callable[[str], None]) -> None:
        """There are no other servers."""

    def used_bytes(self) -> int:
        return files.used_bytes(self._engine)

    def compact(self) -> bool:
        return files.compact(self._engine)

    def close(self) -> None:
        self._writing.close()
        self._engine.dispose()
