"""The exact journal of launched runs that have not ended, their turns, and who launched last."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, delete, select

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.store.dialect import among, upsert
from pilothouse.store.queries import sessions
from pilothouse.store.schema import journal, launches, runs, turns
from pilothouse.store.schema import sessions as sessions_table
from pilothouse.store.writer import Write

#: A session's id, a run's id, and that run as a turn.
type TurnRow = tuple[str, str, bytes]

_ADD_TURN = upsert(turns)
_APPEND = upsert(journal)
_NOTE = upsert(launches, update=["session"])


def append(write: Write, rows: Sequence[tuple[str, int, bytes]]) -> None:
    """Each row is a run's id, an event's number and the event."""
    _APPEND.run_many(write.db, rows)


def forget(write: Write, run_ids: Collection[str]) -> None:
    write.db.execute(delete(journal).where(among(journal.c.run_id, run_ids)))


def unfinished(db: Connection) -> list[list[Event]]:
    """Each run's events, oldest run first."""
    by_run = defaultdict(list)
    for row in db.execute(select(journal).order_by(journal.c.run_id, journal.c.sequence)):
        by_run[row.run_id].append(Event.FromString(row.data))
    return sorted(by_run.values(), key=lambda events: events[0].time_unix_nano)


def session_of(db: Connection, run_id: str) -> str | None:
    key = select(runs.c.session).where(runs.c.id == run_id).scalar_subquery()
    found: str | None = db.scalar(select(sessions_table.c.id).where(sessions_table.c.key == key))
    return found


def add_turn(write: Write, row: TurnRow) -> None:
    session_id, run_id, data = row
    if session := sessions.find(write.db, session_id):
        _ADD_TURN.run_many(write.db, [(session.key, run_id, write.new_key(), data)])


def turns_of(db: Connection, session_id: str, limit: int) -> list[tuple[str, bytes]]:
    """The latest, oldest first, each with its run's id."""
    if not (session := sessions.find(db, session_id)):
        return []
    query = select(turns.c.run_id, turns.c.data).where(turns.c.session == session.key)
    rows = db.execute(query.order_by(turns.c.key.desc()).limit(limit)).all()
    return [(run_id, data) for run_id, data in reversed(rows)]


def note_latest(write: Write, author: str, session_id: str) -> None:
    if session := sessions.find(write.db, session_id):
        _NOTE.run_many(write.db, [(author, session.key)])


def latest_session(db: Connection, author: str) -> Row[Any] | None:
    key = select(launches.c.session).where(launches.c.author == author).scalar_subquery()
    return db.execute(select(sessions_table).where(sessions_table.c.key == key)).first()
