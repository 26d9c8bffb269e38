"""Opening the database, and bringing its schema up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError

from pilothouse.store.errors import CannotOpen

MIGRATIONS = Path(__file__).with_name("migrations")
#: What the driver raises, directly or through SQLAlchemy.
DATABASE_ERRORS = (sqlite3.DatabaseError, DBAPIError)

_BUSY_TIMEOUT = "busy_timeout = 2000"
_PRAGMAS = (
    _BUSY_TIMEOUT,
    "journal_mode = WAL",
    # Acknowledged means on disk, through a power cut too.
    "synchronous = FULL",
    "secure_delete = ON",
    "journal_size_limit = 33554432",
    "wal_autocheckpoint = 4000",
)


def sqlite_path(url: str) -> Path:
    """The file that a `--db` URL names."""
    try:
        parsed = make_url(url)
    except ArgumentError:
        raise CannotOpen("--db takes a URL such as sqlite:///pilothouse.db.") from None
    if parsed.get_backend_name() != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise CannotOpen(f"Can't use {parsed}: --db takes a URL such as sqlite:///pilothouse.db.")
    return Path(str(parsed.database)).expanduser()


@contextmanager
def opening(path: Path) -> Iterator[None]:
    """Makes the file's folder, and turns a failure in the block into one clear line."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise CannotOpen(
            f"Can't write to the data folder {path.parent}: {error.strerror}. "
            "Choose another with --data."
        ) from error
    except DATABASE_ERRORS as error:
        raise CannotOpen(f"Can't open {path}: {cause(error)}.") from error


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
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @event.listens_for(engine, "begin")
    def begin(db: Connection) -> None:
        writes = db.get_execution_options().get("writes")
        db.connection.cursor().execute("BEGIN IMMEDIATE" if writes else "BEGIN")

    return engine


def migrate(engine: Engine) -> None:
    """Apply the revisions that the database lacks, all or none."""
    known = sorted(file.name[:4] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
    with engine.begin() as db:
        tables = inspect(db).get_table_names()
        current = None
        if "alembic_version" in tables:
            current = db.scalar(text("SELECT version_num FROM alembic_version"))
        if current == known[-1]:
            return
        if tables and current not in known:
            writer = "a later Pilothouse. Upgrade to open it" if current else "another program"
            raise CannotOpen(f"{engine.url.database} was written by {writer}.")
        # Importing Alembic takes longer than the rest of a start.
        from alembic import command
        from alembic.config import Config

        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        command.upgrade(config, "head")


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


def cause(error: BaseException) -> str:
    """The driver's own words, without the statement or its parameters."""
    return str(error.orig if isinstance(error, DBAPIError) else error)
