"""`pilothouse db`: moving a store to PostgreSQL, and backing one up."""

from collections.abc import Callable, Generator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from pilothouse.cli import terminal
from pilothouse.cli.serve import Data, Db
from pilothouse.model.errors import UsageError
from pilothouse.model.text import counted
lazy from pilothouse.ingest.upkeep.follow import next_blocks
lazy from pilothouse.ingest.upkeep.indexing import Indexer
lazy from pilothouse.server.settings import Settings
lazy from pilothouse.store.location import PostgresUrl, locate
lazy from pilothouse.store.queries import sessions
lazy from pilothouse.store.sqlite import files
lazy from pilothouse.store.sqlite.backup import back_up
lazy from pilothouse.store.store import Store, connect_postgres

db = typer.Typer(help="Back up the database, or move it to PostgreSQL.", no_args_is_help=True)


@db.command()
def copy(
    target: Annotated[
        str,
        Argument(
            metavar="URL", envvar="PILOTHOUSE_DB", help="A PostgreSQL database, with no tables."
        ),
    ],
    data: Data = None,
    source: Annotated[
        str | None, Option("--db", metavar="URL", help="The SQLite file, if it is not in --data.")
    ] = None,
) -> None:
    """Copy a stopped server's whole SQLite store into PostgreSQL. The original is kept."""
    url = locate(target)
    if not isinstance(url, PostgresUrl):
        raise UsageError("It copies to a postgresql:// URL. For a file, use `db backup`.")
    path = _file(data, source, "It copies from SQLite. Name the source with --data.")
    advice = "Stop it first, or what it stores from now on would be left behind."
    with files.claim(path, advice), closing(connect_postgres(url)) as postgres:
        from pilothouse.store.postgres.copy import copy_tables

        with _bar("Copying and checking") as progress:
            rows = copy_tables(path, postgres, progress)
    with closing(Store(url)) as store:
        with store.snapshot() as reading:
            session_count, spans = sessions.count(reading)
        print(
            f"Copied {counted(session_count, 'session')} with {counted(spans, 'span')} to {url}, "
            f"and checked all {counted(rows, 'row')}.",
            flush=True,
        )
        with _bar("Indexing for search") as progress:
            _index(store, progress)
    print("Search is indexed. Start the server with that URL as its --db.")


@db.command()
def backup(
    folder: Annotated[Path, Argument(help="A new folder, which --data can then open.")],
    data: Data = None,
    db: Db = None,
) -> None:
    """Copy a SQLite store as it is at one moment. Its server may be running."""
    path = _file(data, db, "It backs up SQLite. For PostgreSQL, use pg_dump.")
    with _bar("Backing up") as progress:
        back_up(path, Settings(data=folder).file, progress)
    print(f"Backed up {path} to {folder}.")


def _file(data: Path | None, url: str | None, if_not_sqlite: str) -> Path:
    path = Settings(data=data, db=url).database
    if not isinstance(path, Path):
        raise UsageError(if_not_sqlite)
    if not path.is_file():
        raise UsageError(f"There is no database at {path}. Pass the server's --data.")
    return path


@contextmanager
def _bar(label: str) -> Generator[Callable[[int, int], None]]:
    with terminal.progress(of_bytes=False) as bars:
        bar = bars.add_task(label, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)


def _index(store: Store, progress: Callable[[int, int], None]) -> None:
    """A server would do this too, but it holds back ingest while its index is far behind."""
    indexer, records = Indexer(store), store.writer.records
    while indexer.position < records and (found := next_blocks(store, indexer.position)):
        indexer.follow(found)
        progress(indexer.position, records)
