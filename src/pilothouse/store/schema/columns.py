"""What the tables are built from."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    MetaData,
    Text,
    text,
)
from sqlalchemy.types import TypeEngine

metadata = MetaData()
# SQLite makes a key its row id only if the type is spelled INTEGER.
Whole = BigInteger().with_variant(Integer(), "sqlite")
# Text that sorts by code point, and has case only in ASCII, as in SQLite.
Words = Text().with_variant(Text(collation="C"), "postgresql")


def key(name: str = "key") -> Column[int]:
    """A primary key that the writer gives out."""
    return Column(name, Whole, primary_key=True, autoincrement=False)


def required(kind: TypeEngine[Any] | type[TypeEngine[Any]], *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def numbers(*names: str) -> list[Column[int]]:
    return [Column(name, Whole, nullable=False, server_default="0") for name in names]


def partial_index(name: str, *columns: str, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))
