"""Finding notes."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, or_, select

from pilothouse.store.schema import notes, traces


def belongs_to(session: int) -> ColumnElement[bool]:
    own_traces = select(traces.c.key).where(traces.c.session == session)
    return or_(notes.c.session == session, notes.c.trace.in_(own_traces))


def of_session(db: Connection, session: int) -> list[Row[Any]]:
    """Oldest first."""
    query = select(notes).where(belongs_to(session)).order_by(notes.c.created_ns, notes.c.id)
    return list(db.execute(query))
