"""The few pieces of SQL that depend on the database, and the fast path to its driver."""

from collections.abc import Iterable, Sequence
from typing import Any

import orjson
from sqlalchemy import (
    ClauseElement,
    Column,
    ColumnElement,
    Connection,
    Table,
    Text,
    bindparam,
    func,
    select,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.dialects.sqlite import insert

__all__ = ["Statement", "among", "insert", "json_list", "listed", "lookup", "upsert"]


class Statement:
    """A statement compiled once and run on the driver, for the paths that every span takes.

    Parameters are positional, in the order in which the SQL names them, and rows are tuples.
    """

    def __init__(self, statement: ClauseElement) -> None:
        self._sql = str(statement.compile(dialect=sqlite.dialect()))

    def rows(self, db: Connection, *parameters: object) -> list[Any]:
        cursor = db.connection.cursor()
        cursor.execute(self._sql, parameters)
        return list(cursor.fetchall())

    def run_many(self, db: Connection, rows: Sequence[Sequence[object]]) -> int:
        """Returns how many rows it changed."""
        if not rows:
            return 0
        cursor = db.connection.cursor()
        cursor.executemany(self._sql, rows)
        return cursor.rowcount


def upsert(table: Table, *, update: Iterable[str] = ()) -> Statement:
    """Insert whole rows. Where the primary key is taken, only the `update` columns change."""
    statement = insert(table)
    if changes := {name: statement.excluded[name] for name in update}:
        keys = table.primary_key.columns
        return Statement(statement.on_conflict_do_update(index_elements=keys, set_=changes))
    return Statement(statement.on_conflict_do_nothing())


def listed(values: Iterable[str | int]) -> str:
    """Any number of values as the one parameter that `among` takes."""
    return orjson.dumps(list(values)).decode()


def among(column: ColumnElement[Any], values: Iterable[str | int] = ()) -> ColumnElement[bool]:
    """`column IN values`, with no limit on their number. They must hold no NUL."""
    each = func.json_each(bindparam(None, listed(values), Text)).table_valued("value")
    return column.in_(select(each.c.value))


def lookup(column: Column[Any]) -> Statement:
    """Whole rows by one column. It takes one parameter, made by `listed`."""
    return Statement(select(column.table).where(among(column)))


def json_list(column: ColumnElement[Any]) -> ColumnElement[str]:
    """An aggregate: the column's values as the text of a JSON array."""
    return func.json_group_array(column, type_=Text)
