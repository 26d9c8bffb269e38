"""What follows from time passing: lost runs and traces, expired controls and requests."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Row, bindparam, select, text, update

from pilothouse.ingest import controls
from pilothouse.ingest.events import refresh
from pilothouse.ingest.ledger import Ledger
from pilothouse.ingest.spans import mark_open_spans
from pilothouse.ingest.tally import with_lost
from pilothouse.model.control import ControlState
from pilothouse.model.session import SessionStatus
from pilothouse.model.session_ids import stored_id
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among
from pilothouse.store.queries.controls import OPEN, ApprovalState, Stage
from pilothouse.store.schema import approvals, runs, traces
from pilothouse.store.state import Tally
from pilothouse.store.writer import Write

#: What nobody has claimed for this many seconds is lost.
LOST_AFTER = 10

# Spelled as in the indexes, which a bound parameter would not match.
_WATCHED = text("claimed_ns > 0")
_SILENT_RUNS = select(runs).where(_WATCHED, runs.c.claimed_ns < bindparam("before"))
_SILENT_TRACES = select(traces.c.id).where(_WATCHED, traces.c.claimed_ns < bindparam("before"))
_OUTLIVED = controls.RECEIPTS.where(OPEN, runs.c.ended_ns > 0)
_OVERDUE = select(approvals).where(
    approvals.c.state == ApprovalState.PENDING.value,
    approvals.c.expires_ns.between(1, bindparam("now")),
)


@dataclass(frozen=True, slots=True)
class Due:
    """What a sweep would change."""

    runs: list[Row[Any]]
    traces: list[str]
    #: Open receipts of runs that have ended.
    receipts: list[Row[Any]]
    requests: list[Row[Any]]

    def __bool__(self) -> bool:
        return bool(self.runs or self.traces or self.receipts or self.requests)


def due(db: Connection, now_ns: int, silence: float | None) -> Due:
    """With the runs and traces that nobody has claimed for `silence` seconds, if that is given."""
    silent = {"before": now_ns - int(silence * 1e9) if silence else 0}
    return Due(
        list(db.execute(_SILENT_RUNS, silent)),
        list(db.scalars(_SILENT_TRACES, silent)),
        list(db.execute(_OUTLIVED)),
        list(db.execute(_OVERDUE, {"now": now_ns})),
    )


def claim(write: Write, run_ids: Collection[str], trace_ids: Collection[str]) -> None:
    """Their processes are alive. Any that were lost recover."""
    db, ledger, now = write.db, Ledger(write), {"claimed_ns": write.now_ns}
    if run_ids:
        claimed = among(runs.c.id, run_ids)
        db.execute(update(runs).where(claimed, runs.c.claimed_ns > 0).values(now))
        lost = select(runs).where(claimed, runs.c.status == SessionStatus.LOST.value)
        for run in db.execute(lost).all():
            _set_run(write, ledger, run, lost=False)
    if trace_ids:
        claimed, alive = among(traces.c.id, trace_ids), now | {"heard_ns": write.now_ns}
        db.execute(update(traces).where(claimed, traces.c.claimed_ns > 0).values(alive))
        idle = select(traces.c.id, traces.c.tally).where(claimed, traces.c.claimed_ns == 0)
        found = [row.id for row in db.execute(idle) if Tally.load(row.tally).lost]
        set_traces(write, ledger, found, lost=False)
    ledger.save()


def sweep(write: Write, *, judge: bool, overdue: Collection[tuple[int, int]]) -> None:
    """Nothing is lost unless `judge` says that senders have had time to be heard.

    `overdue` names, by control and run, the receipts that are no longer waited for.
    """
    found, ledger = due(write.db, write.now_ns, LOST_AFTER if judge else None), Ledger(write)
    for run in found.runs:
        _set_run(write, ledger, run, lost=True)
    set_traces(write, ledger, found.traces, lost=True)
    ledger.save()
    for receipt in found.receipts:
        if (receipt.control, receipt.run) in overdue:
            controls.move(write, receipt, ControlState.EXPIRED, controls.RUN_ENDED, Stage.PRESUMED)
    controls.restate(write, found.requests, state=ApprovalState.EXPIRED)


def set_traces(write: Write, ledger: Ledger, ids: Collection[str], *, lost: bool) -> None:
    for entry in ledger.traces(ids).values() if ids else ():
        if entry.version:
            mark_open_spans(write, entry, lost=lost)
            entry.heard_ns = max(entry.heard_ns, entry.tally.last_ns)
            entry.claimed_ns = 0 if lost else write.now_ns
            session = ledger.session(entry.session) if entry.session else None
            ledger.place(entry, with_lost(entry.tally, lost), session)


def record_drops(write: Write, client_id: str, by_session: Mapping[str, int]) -> None:
    """The counts are the client's totals, so hearing them twice adds nothing."""
    ledger = Ledger(write)
    for session_id, count in by_session.items():
        dropped = ledger.session(stored_id(session_id)).state.dropped
        dropped[client_id] = max(dropped.get(client_id, 0), min(count, 2**48))
    ledger.save()


def _set_run(write: Write, ledger: Ledger, run: Row[Any], *, lost: bool) -> None:
    changes = {
        "status": SessionStatus.LOST.value if lost else run.own_status,
        "claimed_ns": 0 if lost else write.now_ns,
        "version": write.version,
    }
    write.db.execute(update(runs).where(runs.c.key == run.key).values(changes))
    write.set(Counter.RUNS, write.version)
    refresh(write, ledger.session(run.session))
