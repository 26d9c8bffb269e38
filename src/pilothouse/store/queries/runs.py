"""Finding runs and their events."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, Select, bindparam, case, select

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
_EVENT_COUNTS = Statement(
    select(runs.c.key, runs.c.event_count)
    .where(runs.c.session == bindparam("session"))
    .order_by(runs.c.started_ns, runs.c.key)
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


def event_counts(db: Connection, session: int) -> list[tuple[int, int]]:
    """Each run's key and how many events it has, oldest first."""
    return _EVENT_COUNTS.rows(db, session)


def events_after(db: Connection, run: int, sequence: int = -1) -> list[Event]:
    return [Event.FromString(data) for (data,) in _EVENTS.rows(db, run, sequence)]


def page_of_events(
    db: Connection, session: int, limit: int, cursor: str | None, run_id: str = "", start: int = 0
) -> tuple[list[Event], str | None]:
    """Each run's events from the sequence `start` on."""
    query = _events(session).where(runs.c.id == run_id) if run_id else _events(session)
    first: int | ColumnElement[int] = start
    if place := _CURSOR.fullmatch(cursor or ""):
        # A cursor that spans two tables leads to no place in either's index, so say that too.
        key, sequence = map(int, place.groups())
        first = case((runs.c.key == key, max(sequence, start)), else_=start)
    query = query.where(events.c.sequence >= first)
    rows, following = page(db, query, _EVENT_ORDER, limit, cursor)
    return [Event.FromString(row.data) for row in rows], following


def all_events(db: Connection, session: int) -> Iterator[Event]:
    """Run by run, each in sequence."""
    for row in db.execute(_events(session).order_by(*_EVENT_ORDER)):
        yield Event.FromString(row.data)


_EVENT_ORDER = (runs.c.started_ns, runs.c.key, events.c.sequence)
_CURSOR = re.compile(r"\d+\.(\d{1,18})\.(\d{1,18})")


def _events(session: int) -> Select[Any]:
    joined = runs.join(events, events.c.run == runs.c.key)
    return select(events.c.data, *_EVENT_ORDER).select_from(joined).where(runs.c.session == session)
