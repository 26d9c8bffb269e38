"""The sessions that people have paused at the relay, and the cancels that it is to carry out."""

from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, func, select, text, update

from pilothouse.model.session import SessionStatus
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import upsert
from pilothouse.store.queries import peers
from pilothouse.store.schema import relay_cancels, sessions
from pilothouse.store.state import SessionState
from pilothouse.store.writer import Write

_c = relay_cancels.c
_SAVE = upsert(relay_cancels, update=[c.name for c in _c if not c.primary_key])
# Spelled as in its index, which a bound parameter would not match.
_OWED = text("due_ns > 0")


class Cancel(NamedTuple):
    session: int
    #: Tells this claim from a later one.
    due_ns: int
    #: Rows of `peer_tasks`.
    tasks: list[list[Any]]


def held(db: Connection) -> set[str]:
    paused = sessions.c.attention == 1, sessions.c.status == SessionStatus.PAUSED.value
    rows = db.execute(select(sessions.c.id, sessions.c.state).where(*paused))
    return {row.id for row in rows if SessionState.load(row.state).held}


def cancelled_after(db: Connection, version: int) -> list[str]:
    """The sessions that a person has since cancelled at the relay."""
    query = select(sessions.c.id).join(relay_cancels, _c.session == sessions.c.key)
    return list(db.scalars(query.where(_c.version > version)))


def order_cancel(write: Write, session: int, session_id: str, stopped_run: int = 0) -> None:
    """Of the tasks that are open now. Every replica reports a `stopped_run`; the first counts."""
    before = write.db.execute(select(relay_cancels).where(_c.session == session)).first()
    version, last_run = (before.version, before.last_run) if before else (0, 0)
    if 0 < stopped_run <= last_run:
        return
    tasks = peers.open_tasks(write.db, session_id)
    owed = before and before.due_ns
    due_ns = int(bool(tasks or owed or not stopped_run))
    row = version if stopped_run else write.version, stopped_run or last_run, due_ns
    _SAVE.run_many(write.db, [(session, *row, orjson.dumps(tasks))])
    write.advance(Counter.RELAY_ORDERS)


def next_due(db: Connection) -> int | None:
    due_ns: int | None = db.scalar(select(func.min(_c.due_ns)).where(_OWED))
    return due_ns


def claim(write: Write, seconds: float) -> list[Cancel]:
    """The cancels that are due. Any that is not finished in this long is due again."""
    due, until = (_OWED, _c.due_ns <= write.now_ns), write.now_ns + int(seconds * 1e9)
    rows = write.db.execute(select(_c.session, _c.tasks).where(*due)).all()
    write.db.execute(update(relay_cancels).where(*due).values(due_ns=until))
    return [Cancel(row.session, until, orjson.loads(row.tasks)) for row in rows]


def finish(write: Write, cancel: Cancel) -> bool:
    """False if it has been ordered or claimed again meanwhile."""
    same = _c.session == cancel.session, _c.due_ns == cancel.due_ns
    done = update(relay_cancels).where(*same).values(due_ns=0, tasks=b"[]")
    return bool(write.db.execute(done).rowcount)
