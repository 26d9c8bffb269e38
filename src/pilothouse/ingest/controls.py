"""Writes controls, answers and receipts. Each function is one job for the writer."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Row, bindparam, select, update

from pilothouse.ingest.events import refresh, set_approval
from pilothouse.ingest.ledger import Ledger
from pilothouse.model.control import ControlKind, ControlMessage, ControlState
from pilothouse.model.masking import Masker
from pilothouse.model.v1.stream_pb2 import Receipt
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import upsert
from pilothouse.store.errors import Conflict, NotFound
from pilothouse.store.queries import controls, runs, sessions
from pilothouse.store.queries.controls import ApprovalState, Stage, StoredControl
from pilothouse.store.schema import approvals, receipts
from pilothouse.store.schema import controls as controls_table
from pilothouse.store.schema import runs as runs_table
from pilothouse.store.state import SessionState
from pilothouse.store.writer import Write
from pilothouse.views.sessions import why_uncontrollable

RUN_ENDED = "The run ended first."
#: Two controls that differ only in these are the same.
_INCIDENTAL = ("id", "author")

ADD_CONTROL, ADD_RECEIPT = upsert(controls_table), upsert(receipts)
_STAGES = {ControlState.QUEUED: Stage.QUEUED, ControlState.DELIVERED: Stage.DELIVERED}
#: As `move` takes them.
RECEIPTS = (
    select(receipts, runs_table.c.sender, controls_table.c.exact.is_not(None).label("secret"))
    .join(controls_table, controls_table.c.key == receipts.c.control)
    .outerjoin(runs_table, runs_table.c.key == receipts.c.run)
)
_RECEIPT = RECEIPTS.where(
    controls_table.c.id == bindparam("control_id"), runs_table.c.id == bindparam("run_id")
)
_MOVE = update(receipts).where(
    receipts.c.control == bindparam("of"), receipts.c.run == bindparam("in_run")
)
_STILL_OPEN = select(receipts.c.run).where(receipts.c.control == bindparam("of"), controls.OPEN)
_TOUCH = update(controls_table).where(controls_table.c.key == bindparam("of"))


class Sealed(NamedTuple):
    """A control in the forms that its row keeps."""

    id: str
    run_id: str
    masked: bytes
    exact: bytes | None
    digest: str


def seal(message: ControlMessage, masker: Masker) -> Sealed:
    """The agent gets the words as they were typed. Everything that lasts gets them masked."""
    exact = message.to_json()
    fields = orjson.loads(exact)
    words = {name: masker.text(fields[name]) for name in ("note", "answer") if fields[name]}
    # As JSON text, since a secret may be known only by the name beside it.
    if edits := fields["arguments"]:
        words["arguments"] = orjson.loads(masker.text(orjson.dumps(edits).decode()))
    masked = orjson.dumps(fields | words)
    content = {name: value for name, value in fields.items() if value and name not in _INCIDENTAL}
    digest = hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()
    return Sealed(message.id, message.run_id, masked, None if masked == exact else exact, digest)


def targets(db: Connection, session: Row[Any], run_id: str) -> Sequence[Row[Any]]:
    """The live runs that a control is for. Raises if there are none."""
    if found := [run for run in runs.live(db, session.key) if run_id in ("", run.id)]:
        return found
    if not run_id:
        raise Conflict(why_uncontrollable(SessionState.load(session.state)))
    run = runs.find(db, run_id)
    if run is None or run.session != session.key:
        raise NotFound(f"This session has no run {run_id!r}.")
    raise Conflict(f"Run {run_id!r} is {run.status}, so it takes no controls.")


def send(write: Write, session_id: str, control: Sealed) -> StoredControl:
    session = sessions.get(write.db, session_id)
    if known := controls.find(write.db, session.key, control.id):
        if known.digest != control.digest:
            raise Conflict(f"The id {control.id!r} was used for a different control.")
    else:
        chosen = targets(write.db, session, control.run_id)
        if orjson.loads(control.masked)["kind"] == ControlKind.STEER:
            # Any token can start a run in any session, and must not overhear steers that way.
            first = min(chosen, key=lambda run: run.key)
            chosen = [run for run in chosen if run.sender == first.sender]
        queue(write, session.key, control, [run.key for run in chosen])
    return controls.get(write.db, session_id, control.id)


def answer(write: Write, approval_id: str, control: Sealed) -> Row[Any]:
    """Keep the first answer, and return the request. Its author can repeat it harmlessly."""
    request = controls.approval(write.db, approval_id)
    state = request.state
    if state == ApprovalState.PENDING and 0 < request.expires_ns < write.now_ns:
        state = ApprovalState.EXPIRED
    if state in (ApprovalState.ANSWERED, ApprovalState.APPROVED, ApprovalState.REJECTED):
        if request.message and (first := _author(request.message)) != _author(control.masked):
            raise Conflict(f"{first} answered this request first.")
        if request.digest == control.digest:
            return request
        raise Conflict("This request already has a different answer.")
    if state != ApprovalState.PENDING:
        raise Conflict(f"This request is {state}, so it can no longer be answered.")
    key = queue(write, request.session, control, [request.run])
    restate(write, [request], state=ApprovalState.ANSWERED, control=key)
    return controls.approval(write.db, approval_id)


def record(write: Write, said: Iterable[Receipt], sender: str = "") -> None:
    """A run's own word. One for a control that is unknown or already final does nothing."""
    furthest: dict[tuple[str, str], tuple[Stage, Receipt]] = {}
    for receipt in said:
        if receipt.state in set(ControlState):
            stage = _STAGES.get(ControlState(receipt.state), Stage.FINAL)
            known = furthest.get(names := (receipt.control_id, receipt.run_id))
            if not known or _advances(known[0], stage):
                furthest[names] = stage, receipt
    for (control_id, run_id), (stage, receipt) in furthest.items():
        row = write.db.execute(_RECEIPT, {"control_id": control_id, "run_id": run_id}).first()
        if row and sender in ("", row.sender) and _advances(row.stage, stage):
            move(write, row, ControlState(receipt.state), receipt.detail, stage)


def _advances(old: Stage, new: Stage) -> bool:
    return new > old or new == old == Stage.DELIVERED


def move(write: Write, receipt: Row[Any], state: ControlState, detail: str, stage: Stage) -> None:
    db, which = write.db, {"of": receipt.control}
    moved = {"in_run": receipt.run, "state": state.value, "detail": detail, "stage": int(stage)}
    db.execute(_MOVE, which | moved)
    holds_secret = state.final and receipt.secret
    done = {"exact": None} if holds_secret and not db.execute(_STILL_OPEN, which).first() else {}
    db.execute(_TOUCH, which | {"version": write.version, "updated_ns": write.now_ns} | done)
    if state is ControlState.FAILED:  # The run refused the answer, so another may be given.
        refused = select(approvals).where(
            approvals.c.state == ApprovalState.ANSWERED, approvals.c.control == receipt.control
        )
        restate(write, db.execute(refused).all(), state=ApprovalState.PENDING, control=None)


def restate(write: Write, requests: Iterable[Row[Any]], **changes: object) -> None:
    ledger = Ledger(write)
    for request in requests:
        set_approval(write, request, **changes)
        refresh(write, ledger.session(request.session))
    ledger.save()


def _author(message: bytes) -> str:
    return str(orjson.loads(message).get("author", ""))


def queue(write: Write, session: int, control: Sealed, run_keys: list[int]) -> int:
    key, now = write.new_key(), write.now_ns
    row = (key, control.id, session, now, now, write.version)
    ADD_CONTROL.run_many(write.db, [(*row, control.masked, control.exact, control.digest)])
    queued = (ControlState.QUEUED, "", Stage.QUEUED)
    ADD_RECEIPT.run_many(write.db, [(key, run, *queued) for run in run_keys])
    write.set(Counter.CONTROLS, write.version)
    return key
