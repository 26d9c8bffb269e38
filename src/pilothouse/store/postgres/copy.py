"""Copying a SQLite store's tables into PostgreSQL."""

import hashlib
import marshal
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, func, inspect, select

from pilothouse.model.errors import PilothouseError
from pilothouse.store.errors import Conflict
from pilothouse.store.postgres.bulk import column_names, column_types
from pilothouse.store.postgres.database import Postgres
from pilothouse.store.schema import metadata
from pilothouse.store.sqlite import files
from pilothouse.store.sqlite.database import Sqlite

#: Takes how much is done, and how much there is.
type Progress = Callable[[int, int], None]
type Row = tuple[Any, ...]

_REPORT_ROWS = 2000


def copy_tables(path: Path, target: Postgres, progress: Progress) -> int:
    """Create and fill the tables and read them back, in one transaction. Returns how many rows.

    The caller keeps servers away from the file.
    """
    with closing(Sqlite(path)) as source, target.altering() as into:
        if inspect(into).get_table_names():
            raise Conflict(
                f"{target.location} already has tables. Copy into a new database, "
                "before any server has opened it."
            )
        source.migrate()
        target.upgrade(into)
        with files.opening(path), source.reading() as db:
            tables = metadata.tables.values()
            rows = sum(db.execute(select(func.count()).select_from(t)).scalar_one() for t in tables)
            tracker = _Tracker(progress, 2 * rows)
            for table in tables:
                sent = _send(table, tracker.along(_read(db, table)), into)
                if sum(map(_digest, tracker.along(_read_back(into, table)))) != sent:
                    raise PilothouseError(f"The copy of {table.name} differs, so none was kept.")
                into.exec_driver_sql(f"ANALYZE {table.name}")
    return rows


class _Tracker:
    def __init__(self, progress: Progress, total: int) -> None:
        self._progress, self._total, self._done = progress, total, 0

    def along(self, rows: Iterable[Row]) -> Iterator[Row]:
        for row in rows:
            self._done += 1
            if not self._done % _REPORT_ROWS:
                self._progress(self._done, self._total)
            yield row
        self._progress(self._done, self._total)


def _read(db: Connection, table: Table) -> Iterator[Row]:
    cursor = db.connection.cursor()
    cursor.execute(f"SELECT {column_names(table.c)} FROM {table.name}")
    return iter(cursor.fetchone, None)


def _send(table: Table, rows: Iterable[Row], db: Connection) -> int:
    """Returns the sum of the rows' digests, which does not depend on their order."""
    total = 0
    with db.connection.cursor().copy(f"COPY {_whole(table)} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
            total += _digest(row)
    return total


def _read_back(db: Connection, table: Table) -> Iterator[Row]:
    with db.connection.cursor().copy(f"COPY {_whole(table)} TO STDOUT") as copy:
        copy.set_types(column_types(table.c))
        yield from copy.rows()


def _whole(table: Table) -> str:
    return f"{table.name} ({column_names(table.c)})"


def _digest(row: Row) -> int:
    # Unlike later ones, version 2 writes equal values the same way, whichever objects they are.
    return int.from_bytes(hashlib.blake2b(marshal.dumps(row, 2), digest_size=16).digest())
