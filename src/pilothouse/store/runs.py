"""Finding runs and their events."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, Row, Select, bindparam, select

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.store.dialect import Statement, among
from pilothouse.store.paging import Rows, page
from pilothouse.store.schema import events, runs

_BY_ID = select(runs).where(runs.c.id == bindparam("id"))
_LIVE = select(runs).where(runs.c.session == bindparam("session"), runs.c.claimed_ns > 0)
_LATEST = (
    select(runs)
    .where(runs.c.session == bindparam("session"))
    .order_by(runs.c.started_ns.desc(), runs.c.key.desc())
    .limit(bindparam("limit"))
)
_EVENTS = Statement(
    select(events.c.data)
    .where(events.c.run == bindparam("run"), events.c.sequence > bindparam("after"))
    .order_by(events.c.sequence)
)


def find(db: Connection, run_id: str) -> Row[Any] | None:
    return db.execute(_BY_ID, {"id": run_id}).first()


def senders(db: Connection, run_ids: Collection[str]) -> dict[str, str]:
    """By run id, for those that are stored."""
    query = select(runs.c.id, runs.c.sender).where(among(runs.c.id, run_ids))
    return {row.id: row.sender for row in db.execute(query)}


def live(db: Connection, session: int) -> Rows:
    """Those that have neither ended nor been lost."""
    return db.execute(_LIVE, {"session": session}).all()


def latest(db: Connection, session: int, limit: int) -> Rows:
    """Newest first."""
    return db.execute(_LATEST, {"session": session, "limit": limit}).all()


def page_of_runs(
    db: Connection, session: int, limit: int, cursor: str | None
) -> tuple[Rows, str | None]:
    query = select(runs).where(runs.c.session == session)
    return page(db, query, (runs.c.started_ns, runs.c.key), limit, cursor)


def events_after(db: Connection, run: int, sequence: int = -1) -> list[Event]:
    return [Event.FromString(data) for (data,) in _EVENTS.rows(db, run, sequence)]


def page_of_events(
    db: Connection, session: int, limit: int, cursor: str | None, run_id: str = ""
) -> tuple[list[Event], str | None]:
    query = _events(session).where(runs.c.id == run_id) if run_id else _events(session)
    rows, following = page(db, query, _EVENT_ORDER, limit, cursor)
    return [Event.FromString(row.data) for row in rows], following


def all_events(db: Connection, session: int) -> Iterator[Event]:
    """Run by run, each in sequence."""
    for row in db.execute(_events(session).order_by(*_EVENT_ORDER)):
        yield Event.FromString(row.data)


_EVENT_ORDER = (runs.c.started_ns, runs.c.key, events.c.sequence)


def _events(session: int) -> Select[Any]:
    joined = runs.join(events, events.c.run == runs.c.key)
    return select(events.c.data, *_EVENT_ORDER).select_from(joined).where(runs.c.session == session)
