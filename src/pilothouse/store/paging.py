"""Keyset paging: a cursor is the sort key of the last row given."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, literal, tuple_

from pilothouse.model.errors import UsageError

type Rows = Sequence[Row[Any]]


def page(
    db: Connection,
    query: Select[Any],
    order: Sequence[ColumnElement[int]],
    limit: int,
    cursor: str | None,
    *,
    descending: bool = False,
) -> tuple[Rows, str | None]:
    """Some rows and the cursor for the next. The query must select the `order` columns."""
    if cursor:
        parts = cursor.split(".")
        if len(parts) != len(order) or not all(p.isdecimal() and len(p) < 20 for p in parts):
            raise UsageError("That cursor did not come from this list. Pass its `next_cursor`.")
        last = tuple_(*(literal(min(int(part), 2**63 - 1)) for part in parts))
        query = query.where(tuple_(*order) < last if descending else tuple_(*order) > last)
    ordered = query.order_by(*(column.desc() if descending else column for column in order))
    rows = db.execute(ordered.limit(limit + 1)).all()
    if len(rows) <= limit:
        return rows, None
    return rows[:limit], ".".join(str(rows[limit - 1]._mapping[column]) for column in order)
