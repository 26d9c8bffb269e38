"""The few pieces of SQL that depend on the database, and the fast path to its driver."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from itertools import chain
from typing import Any

import orjson
from sqlalchemy import (
    ClauseElement,
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    literal_column,
    select,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.postgresql import insert, psycopg  # SQLite compiles this `insert` too.
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from pilothouse.store.postgres import bulk
from pilothouse.store.postgres.values import NUL, Listed

__all__ = ["ByKeys", "Statement", "among", "insert", "json_list", "listed", "pipelined", "upsert"]

#: Rows in one statement. SQLite's driver gives up the GIL for each, and may wait to get it back.
_SQLITE_ROWS = (128, 32, 8)
_POSITIONAL = {
    "sqlite": sqlite.dialect(),
    "postgresql": psycopg.dialect(paramstyle="format"),  # type: ignore[no-untyped-call]
}


class Statement:
    """A statement compiled once and run on the driver, for the paths that every span takes.

    Parameters are positional, in the order in which the SQL names them, and rows are tuples.
    """

    def __init__(self, statement: ClauseElement) -> None:
        self._statement = statement
        self._compiled: dict[str, str] = {}

    def rows(self, db: Connection, *parameters: object) -> list[Any]:
        cursor = db.connection.cursor()
        cursor.execute(self._sql(db), parameters)
        return list(cursor.fetchall())

    def run_many(self, db: Connection, rows: Sequence[Sequence[object]]) -> int:
        """Returns how many rows it changed."""
        if not rows:
            return 0
        cursor = db.connection.cursor()
        cursor.executemany(self._sql(db), rows)
        return cursor.rowcount

    def _sql(self, db: Connection) -> str:
        if (name := db.dialect.name) not in self._compiled:
            self._compiled[name] = str(self._statement.compile(dialect=_POSITIONAL[name]))
        return self._compiled[name]


class _Upsert(Statement):
    def __init__(self, table: Table, update: Sequence[str]) -> None:
        statement = insert(table)
        if changes := {name: statement.excluded[name] for name in update}:
            keys = table.primary_key.columns
            super().__init__(statement.on_conflict_do_update(index_elements=keys, set_=changes))
        else:
            super().__init__(statement.on_conflict_do_nothing())
        self._bulk = bulk.Upsert(table, update)

    def run_many(self, db: Connection, rows: Sequence[Sequence[object]]) -> int:
        if not rows:
            return 0
        if db.dialect.name == "postgresql":
            return self._bulk.run(db, rows)
        cursor, changed, done = db.connection.cursor(), 0, 0
        for count in _SQLITE_ROWS:
            while len(rows) - done >= count:
                values = list(chain.from_iterable(rows[done : done + count]))
                cursor.execute(_repeated(self._sql(db), len(rows[0]), count), values)
                changed, done = changed + cursor.rowcount, done + count
        return changed + super().run_many(db, rows[done:])


@cache
def _repeated(sql: str, columns: int, rows: int) -> str:
    one = f"({', '.join('?' * columns)})"
    return sql.replace(one, ", ".join([one] * rows))


class ByKeys:
    """Whole rows by their primary keys, without a round trip to the database for each."""

    def __init__(self, table: Table) -> None:
        at = (column == bindparam(column.name) for column in table.primary_key)
        self._one, self._bulk = Statement(select(table).where(*at)), bulk.Find(table)

    def rows(self, db: Connection, keys: Sequence[Sequence[object]]) -> list[Any]:
        if keys and db.dialect.name == "postgresql":
            return self._bulk.run(db, keys)
        return [row for key in keys for row in self._one.rows(db, *key)]


def upsert(table: Table, *, update: Iterable[str] = ()) -> Statement:
    """Insert whole rows. Where the primary key is taken, only the `update` columns change."""
    return _Upsert(table, list(update))


def pipelined(db: Connection) -> AbstractContextManager[object]:
    """In this block, a database in another process writes while the caller goes on.

    So `run_many` can't say how many rows it changed, and an error may be raised only at the end.
    """
    return db.connection.pipeline() if db.dialect.name == "postgresql" else nullcontext()


def listed(values: Iterable[str | int]) -> str:
    """Any number of values as the one parameter that `among` takes."""
    return Listed(orjson.dumps(list(values)).decode())


def among(column: ColumnElement[Any], values: Iterable[str | int] = ()) -> ColumnElement[bool]:
    """`column IN values`, with no limit on their number. They must hold no NUL.

    A `Statement` is given them when it is run, by `listed`.
    """
    return _Among(column, bindparam(None, listed(values), Text)).as_comparison(1, 2)


def any_row(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """A correlated `EXISTS` that stops at its first row, as one in PostgreSQL may not."""
    return select(literal_column("1")).where(*conditions).limit(1).scalar_subquery().is_not(None)


def json_list(column: ColumnElement[Any]) -> ColumnElement[str]:
    """An aggregate: the column's values as the text of a JSON array, in no set order."""
    return _JsonList(column)


class _Among(FunctionElement[bool]):
    inherit_cache = True


class _JsonList(FunctionElement[str]):
    inherit_cache, type = True, Text()


@compiles(_Among, "sqlite")
def _among_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(part, **options) for part in element.clauses)
    return f"({column}) IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _among_postgres(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(part, **options) for part in element.clauses)
    # Without a cast, the parameter is read as an array of the column's type.
    return f"({column}) = ANY({values.partition('::')[0]})"


@compiles(_JsonList, "sqlite")
def _json_list_sqlite(element: _JsonList, compiler: SQLCompiler, **options: Any) -> str:
    return f"json_group_array({compiler.process(element.clauses, **options)})"


@compiles(_JsonList, "postgresql")
def _json_list_postgres(element: _JsonList, compiler: SQLCompiler, **options: Any) -> str:
    values = f"array_to_json(array_agg({compiler.process(element.clauses, **options)}))::text"
    return rf"coalesce(replace({values}, '{NUL}', '\u0000'), '[]')"
