"""Inserting or finding many rows in one statement, with an array for each column."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from sqlalchemy import ColumnElement, Connection, Table

from pilothouse.store.postgres.values import array, bytea_array

type Rows = Sequence[Sequence[Any]]

_TYPES = {int: "bigint", float: "float8", str: "text", bytes: "bytea"}


class TextForm(bytes):
    """A parameter that is already in PostgreSQL's text form."""

    __slots__ = ()


class BinaryForm(bytes):
    """The same, in its binary form."""

    __slots__ = ()


class Upsert:
    """It has the effect of inserting the rows one by one."""

    def __init__(self, table: Table, update: Sequence[str] = ()) -> None:
        self._types = column_types(table.c)
        self._key = itemgetter(*map(list(table.c).index, table.primary_key)) if update else None
        conflict = "DO NOTHING"
        if update:
            changes = ", ".join(f'"{name}" = excluded."{name}"' for name in update)
            conflict = f"({column_names(table.primary_key)}) DO UPDATE SET {changes}"
        self._sql = (
            f"INSERT INTO {table.name} ({column_names(table.c)}) SELECT {_unnested(self._types)} "
            f"ON CONFLICT {conflict}"
        )

    def run(self, db: Connection, rows: Rows) -> int:
        """Returns how many rows it changed."""
        cursor, changed = db.connection.cursor(), 0
        for part in self._rounds(rows):
            cursor.execute(self._sql, _arrays(self._types, part))
            changed += cursor.rowcount
        return changed

    def _rounds(self, rows: Rows) -> Sequence[Rows]:
        """One statement may not update a row twice, so a key's second row goes in a second."""
        if not self._key or len(set(map(self._key, rows))) == len(rows):
            return [rows]
        seen, rounds = defaultdict[object, int](int), defaultdict(list)
        for row in rows:
            seen[key := self._key(row)] += 1
            rounds[seen[key]].append(row)
        return list(rounds.values())


class Find:
    """The rows that have these primary keys."""

    def __init__(self, table: Table) -> None:
        self._types, key = column_types(table.primary_key), column_names(table.primary_key)
        self._sql = (
            f"SELECT found.* FROM (SELECT {_unnested(self._types)}) AS wanted ({key}), LATERAL ("
            f"SELECT {column_names(table.c)} FROM {table.name} WHERE ({key}) = ROW(wanted.*) "
            "LIMIT 1) AS found"
        )

    def run(self, db: Connection, keys: Rows) -> list[Any]:
        cursor = db.connection.cursor()
        cursor.execute(self._sql, _arrays(self._types, keys))
        return list(cursor.fetchall())


def column_types(columns: Iterable[ColumnElement[Any]]) -> list[str]:
    return [_TYPES[column.type.python_type] for column in columns]


def column_names(columns: Iterable[ColumnElement[Any]]) -> str:
    return ", ".join(f'"{column.name}"' for column in columns)


def _unnested(types: list[str]) -> str:
    return ", ".join(f"unnest(%s::{kind}[])" for kind in types)


def _arrays(types: list[str], rows: Rows) -> list[bytes]:
    return [
        BinaryForm(bytea_array(values)) if kind == "bytea" else TextForm(array(values))
        for kind, values in zip(types, zip(*rows, strict=True), strict=True)
    ]
