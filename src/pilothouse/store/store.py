"""An open store: its database, its writer and its search index."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from sqlalchemy import Connection

from pilothouse.store import database
from pilothouse.store.errors import CannotOpen, Unavailable
from pilothouse.store.search import SearchIndex
from pilothouse.store.writer import Write, Writer

T = TypeVar("T")

#: Seconds that a write may wait for its turn.
WRITE_DEADLINE = 8.0


class Store:
    """Raises `CannotOpen` with one clear line if the file can't be used."""

    def __init__(self, path: Path) -> None:
        self._lock = FileLock(f"{path}.lock", thread_local=False)
        with database.opening(path):
            try:
                self._lock.acquire(timeout=0)
            except Timeout:
                raise CannotOpen(
                    f"Another Pilothouse server is using {path.parent}. Stop it, or pass --data."
                ) from None
            self.engine = database.connect(path)
            database.migrate(self.engine)
            self.search = SearchIndex(path.with_name(f"{path.name}.search"))
        self.writer = Writer(self.engine)

    def snapshot(self) -> AbstractContextManager[Connection]:
        """A connection that sees one moment. It blocks, so keep it off the event loop."""
        return self.engine.begin()

    async def read(self, query: Callable[[Connection], T]) -> T:
        def run() -> T:
            with self.snapshot() as db:
                return query(db)

        return await asyncio.to_thread(run)

    async def write(self, work: Callable[[Write], T], *, urgent: bool = False) -> T:
        """The job's result, once it is on disk. Raises `Unavailable` if that can't be soon."""
        try:
            async with asyncio.timeout(WRITE_DEADLINE):
                return await asyncio.wrap_future(self.writer.submit(work, urgent=urgent))
        except TimeoutError:
            raise Unavailable("The database is not keeping up.") from None

    def used_bytes(self) -> int:
        return database.used_bytes(self.engine) + database.used_bytes(self.search.engine)

    def close(self) -> None:
        self.writer.close()
        self.search.engine.dispose()
        self.engine.dispose()
        self._lock.release()
