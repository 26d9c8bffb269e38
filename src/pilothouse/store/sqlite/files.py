"""Opening a SQLite file, and looking after its size."""

import sqlite3
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Connection, Engine, create_engine, event
from sqlalchemy.exc import DBAPIError

from pilothouse.store.database import driver_error
from pilothouse.store.errors import CannotOpen

_BUSY_TIMEOUT = "busy_timeout = 2000"
_PRAGMAS = (
    _BUSY_TIMEOUT,
    "journal_mode = WAL",
    # Acknowledged means on disk, through a power cut too.
    "synchronous = FULL",
    "secure_delete = ON",
    "journal_size_limit = 33554432",
    # For a writer that is never idle. A control may have to wait for it, so it is kept short.
    "wal_autocheckpoint = 1000",
)


def search_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.search")


@contextmanager
def opening(path: Path) -> Generator[None]:
    """Makes the file's folder, and turns a failure in the block into one clear line."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise CannotOpen(
            f"Can't write to the data folder {path.parent}: {error.strerror}. "
            "Choose another with --data."
        ) from error
    except (sqlite3.DatabaseError, DBAPIError) as error:
        raise CannotOpen(f"Can't open {path}: {driver_error(error)}.") from error


def claim(path: Path, advice: str) -> FileLock:
    """Keep servers away from the file, until the lock is released."""
    lock = FileLock(f"{path}.lock", thread_local=False)
    with opening(path):
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise CannotOpen(
                f"Another Pilothouse server is using {path.parent}. {advice}"
            ) from None
    return lock


def connect(path: Path) -> Engine:
    """An engine whose transactions each see one snapshot. A new file is for its owner alone."""
    if not path.exists():
        path.touch(0o600)
    engine = create_engine(
        URL.create("sqlite", database=str(path)),
        connect_args={"isolation_level": None},
        pool_size=6,
        max_overflow=-1,
        pool_use_lifo=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.executescript("PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(db: Connection) -> None:
        writes = db.get_execution_options().get("writes")
        db.connection.cursor().execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def used_bytes(engine: Engine) -> int:
    """The size of the data, without free pages or the write-ahead log."""
    with engine.begin() as db:
        pages, free, size = (
            db.exec_driver_sql(f"PRAGMA {name}").scalar_one()
            for name in ("page_count", "freelist_count", "page_size")
        )
    return int((pages - free) * size)


def compact(engine: Engine) -> bool:
    """Give free pages back and empty the write-ahead log. False if a reader is in the way."""
    with engine.connect() as db:
        driver = db.connection.driver_connection
        assert driver is not None
        driver.executescript("PRAGMA incremental_vacuum; PRAGMA busy_timeout = 20")
        try:
            return not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            driver.execute(f"PRAGMA {_BUSY_TIMEOUT}")
