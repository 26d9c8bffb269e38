"""Finding controls, their receipts, and requests that wait for a person."""

from collections import defaultdict
from enum import IntEnum, StrEnum
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, bindparam, func, select, text

from pilothouse.store.errors import NotFound
from pilothouse.store.paging import Rows, page
from pilothouse.store.schema import approvals, controls, receipts, runs, sessions


class Stage(IntEnum):
    """A receipt only moves to a higher stage."""

    QUEUED = 0
    DELIVERED = 1
    #: The server's guess, made when the run ended without saying.
    PRESUMED = 2
    FINAL = 3


class ApprovalState(StrEnum):
    PENDING = "pending"
    #: The answer is stored, and the run has not confirmed it yet.
    ANSWERED = "answered"
    # The rest are the run's own `Decision`.
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    UNAVAILABLE = "unavailable"
    WITHDRAWN = "withdrawn"


class StoredControl(NamedTuple):
    row: Row[Any]
    #: Each has `run_id`, `state` and `detail`.
    receipts: Rows


#: In place of a run's key, on a receipt that the relay gives. Its `run_id` is empty.
RELAY = 0

#: Spelled as in its index, which a bound parameter would not match.
OPEN = text("receipts.stage < 2")

_BY_ID = select(controls).where(
    controls.c.session == bindparam("session"), controls.c.id == bindparam("id")
)
_CHANGED = (
    select(controls)
    .where(controls.c.session == bindparam("session"), controls.c.version > bindparam("cursor"))
    .order_by(controls.c.key.desc())
    .limit(bindparam("limit"))
)
_RUN_ID = func.coalesce(runs.c.id, "").label("run_id")
_RECEIPTS = (
    select(receipts, _RUN_ID)
    .outerjoin(runs, runs.c.key == receipts.c.run)
    .where(receipts.c.control.in_(bindparam("keys", expanding=True)))
)
_NAMED = (
    select(controls, receipts.c.state, receipts.c.detail, _RUN_ID)
    .join_from(sessions, controls, controls.c.session == sessions.c.key)
    .outerjoin(receipts, receipts.c.control == controls.c.key)
    .outerjoin(runs, runs.c.key == receipts.c.run)
    .where(sessions.c.id == bindparam("session"), controls.c.id == bindparam("id"))
    .order_by(receipts.c.run)
)
_UNSETTLED = (
    select(
        controls.c.key,
        func.coalesce(controls.c.exact, controls.c.message).label("message"),
        runs.c.id.label("run_id"),
    )
    .select_from(receipts)
    .join(controls, controls.c.key == receipts.c.control)
    .join(runs, runs.c.key == receipts.c.run)
    .where(OPEN)
)
_APPROVALS = (
    select(
        approvals,
        runs.c.id.label("run_id"),
        runs.c.ended_ns,
        sessions.c.id.label("session_id"),
        sessions.c.title,
        controls.c.message,
        controls.c.digest,
    )
    .join(runs, runs.c.key == approvals.c.run)
    .join(sessions, sessions.c.key == approvals.c.session)
    .outerjoin(controls, controls.c.key == approvals.c.control)
)


def find(db: Connection, session: int, control_id: str) -> Row[Any] | None:
    return db.execute(_BY_ID, {"session": session, "id": control_id}).first()


def get(db: Connection, session_id: str, control_id: str) -> StoredControl:
    """In one statement, since whoever waits for a receipt asks again and again."""
    rows = db.execute(_NAMED, {"session": session_id, "id": control_id}).all()
    if not rows:
        raise NotFound(f"Session {session_id!r} has no control {control_id!r}.")
    return StoredControl(rows[0], [row for row in rows if row.state])


def changed(db: Connection, session: int, cursor: int, limit: int) -> list[StoredControl]:
    """The latest that changed after `cursor`, oldest first."""
    rows = db.execute(_CHANGED, {"session": session, "cursor": cursor, "limit": limit}).all()
    return _with_receipts(db, rows[::-1])


def page_of_controls(
    db: Connection, session: int, limit: int, cursor: str | None
) -> tuple[list[StoredControl], str | None]:
    query = select(controls).where(controls.c.session == session)
    rows, following = page(db, query, (controls.c.key,), limit, cursor)
    return _with_receipts(db, rows), following


def unsettled(db: Connection) -> Rows:
    """The `key`, `message` and `run_id` of each receipt that is not final, oldest first."""
    return sorted(db.execute(_UNSETTLED), key=lambda row: row.key)


def approval(db: Connection, approval_id: str) -> Row[Any]:
    if row := db.execute(_APPROVALS.where(approvals.c.id == approval_id)).first():
        return row
    raise NotFound(f"There is no request {approval_id!r}.")


def page_of_approvals(
    db: Connection, state: str | None, session_id: str | None, limit: int, cursor: str | None
) -> tuple[Rows, str | None]:
    query = _APPROVALS
    if state is not None:
        query = query.where(approvals.c.state == state)
    if session_id is not None:
        query = query.where(sessions.c.id == session_id)
    return page(db, query, (approvals.c.key,), limit, cursor)


def _with_receipts(db: Connection, rows: Rows) -> list[StoredControl]:
    by_control = defaultdict(list)
    if rows:
        for receipt in db.execute(_RECEIPTS, {"keys": [row.key for row in rows]}):
            by_control[receipt.control].append(receipt)
    return [StoredControl(row, by_control[row.key]) for row in rows]
