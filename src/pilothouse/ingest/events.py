"""Writes events, with the run status and the requests that follow from them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import Row, bindparam, func, select, update

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.ledger import Ledger, SessionEntry
from pilothouse.model.session import SessionStatus
from pilothouse.model.session_ids import stored_id
from pilothouse.model.text import to_json
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.otlp.content import MAX_TITLE
from pilothouse.otlp.values import label
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import Statement, upsert
from pilothouse.store.queries import runs
from pilothouse.store.queries.controls import ApprovalState
from pilothouse.store.schema import approvals, events, trace_labels
from pilothouse.store.schema import runs as runs_table
from pilothouse.store.state import label_tags
from pilothouse.store.writer import Write
from pilothouse.views.fold import Request, RunFold

_MAX_INT = 2**63 - 1
_WITHDRAW_REQUESTS = frozenset({"run_resumed", "run_completed", "run_aborted"})

_ADD_EVENT = upsert(events)
_SETTLED_AT_FIRST = ("key", "id", "sender")
_SAVE_RUN = upsert(
    runs_table, update=[c.name for c in runs_table.c if c.name not in _SETTLED_AT_FIRST]
)
_LABEL_TRACE = upsert(trace_labels)
_ADD_APPROVAL = upsert(approvals)
_APPROVALS = select(approvals).where(approvals.c.id == bindparam("id"))
_PENDING = Statement(
    select(func.count()).where(
        approvals.c.session == bindparam("session"), approvals.c.state == bindparam("state")
    )
)


def flaw(event: Event) -> str:
    """Why this event can't be stored; empty if it can."""
    if not 0 < len(event.run_id) <= 256 or "\0" in event.run_id:
        return "its run_id must have from 1 to 256 characters"
    if len(event.approval_requested.id) > 256:
        return "its request's id has over 256 characters"
    if max(event.sequence, event.time_unix_nano) > _MAX_INT:
        return "its sequence or its time is out of range"
    return ""


class EventWriter:
    """Used on the writer's thread only."""

    def __init__(self) -> None:
        self._folds = Folds(keep_ended=False)
        self.forget = self._folds.forget

    def store(
        self, write: Write, batch: Iterable[Event], *, watched: bool, sender: str = ""
    ) -> tuple[set[str], list[Event]]:
        """Store those that are new. Returns their sessions' ids, and the events that it refused.

        An unfinished run that is not `watched` has no process to claim it, so it is lost.
        A `sender` can't add to a run that another began.
        """
        by_run = defaultdict(list)
        for event in batch:
            by_run[event.run_id].append(event)
        ledger, sessions, refused = Ledger(write), set(), []
        for run_id, arrived in by_run.items():
            stored = runs.find(write.db, run_id)
            if sender and stored and stored.sender != sender:
                refused += arrived
            else:
                self._store_run(write, ledger, stored, arrived, watched, sender)
                sessions.add(_session_id(arrived[0]))
        ledger.save()
        return sessions, refused

    def _store_run(
        self,
        write: Write,
        ledger: Ledger,
        stored: Row[Any] | None,
        arrived: list[Event],
        watched: bool,
        sender: str,
    ) -> None:
        db, run_id = write.db, arrived[0].run_id
        key = stored.key if stored else write.new_key()
        rows = [(key, event.sequence, event.SerializeToString()) for event in arrived]
        if not (added := _ADD_EVENT.run_many(db, rows)):
            return
        session = ledger.session(stored.session if stored else _session_id(arrived[0]))
        count = added + (stored.event_count if stored else 0)
        with self._folds.of(db, key, count) as fold:
            own = fold.session.status.value
            claimed = write.now_ns if watched else stored.claimed_ns if stored else 0
            status = own if fold.ended_ns or claimed else SessionStatus.LOST.value
            times, drift = (fold.started_ns, fold.ended_ns), len(fold.open_drift)
            row = (key, run_id, session.key, count, *times, drift, write.version, status, own)
            _SAVE_RUN.run_many(db, [(*row, 0 if fold.ended_ns else claimed, sender)])
            write.set(Counter.RUNS, write.version)
            if requests := _concerned(fold, arrived):
                _store_requests(write, session.key, key, fold, requests)
            _describe(session, fold, new_run=not stored)
            if fold.session.labels and any(map(_begins, arrived)):
                _label(write, ledger, session, key, fold)
        before = stored and (stored.status, stored.started_ns, stored.ended_ns, stored.open_drift)
        if requests or before != (status, *times, drift):  # Most events change none of these.
            refresh(write, session)


def refresh(write: Write, session: SessionEntry) -> None:
    """Take the session's status from its latest run, and count its open requests."""
    state, (latest,) = session.state, runs.latest(write.db, session.key, 1)
    state.run_status, state.open_drift = latest.status, latest.open_drift
    state.latest_run_ns, state.run_ended_ns = latest.started_ns, latest.ended_ns
    [(state.pending_approvals,)] = _PENDING.rows(write.db, session.key, ApprovalState.PENDING)


def set_approval(write: Write, row: Row[Any], **changes: object) -> None:
    write.db.execute(update(approvals).where(approvals.c.key == row.key).values(changes))
    write.set(Counter.APPROVALS, write.version)


def _session_id(event: Event) -> str:
    return stored_id(event.session_id or event.run_id)


def _begins(event: Event) -> bool:
    return event.HasField("run_started") or event.HasField("run_resumed")


def _describe(session: SessionEntry, fold: RunFold, *, new_run: bool) -> None:
    state = session.state
    state.run_count += new_run
    if fold.started_ns <= (state.first_run_ns or fold.started_ns):
        state.first_run_ns = fold.started_ns
        state.run_title = label(" ".join(fold.title[: MAX_TITLE * 20].split()), MAX_TITLE)


def _label(write: Write, ledger: Ledger, session: SessionEntry, run: int, fold: RunFold) -> None:
    """A run's labels are also those of its traces, which may have been counted without them."""
    state, labels = session.state, fold.labels
    state.run_labels = state.relabelled(state.run_labels, labels)
    session.gained += label_tags(labels)
    _LABEL_TRACE.run_many(write.db, [(id, run, to_json(labels)) for id in fold.trace_ids])
    for trace in ledger.traces(fold.trace_ids).values():
        if trace.version:
            ledger.touch(trace)


def _concerned(fold: RunFold, arrived: list[Event]) -> list[str]:
    """The ids of the requests that may stand differently after these events."""
    if not fold.requests:
        return []
    named = [event.approval_requested.id or event.approval_resolved.id for event in arrived]
    if any(event.WhichOneof("payload") in _WITHDRAW_REQUESTS for event in arrived):
        named += [name for name, request in fold.requests.items() if not request.resolution]
    return [name for name in dict.fromkeys(named) if name in fold.requests]


def _store_requests(write: Write, session: int, run: int, fold: RunFold, ids: list[str]) -> None:
    for request_id in ids:
        request = fold.requests[request_id]
        row = write.db.execute(_APPROVALS, {"id": request_id}).first()
        if row and row.resolution is not None:
            continue
        state = _state(request, is_open=request_id in fold.session.pending_approvals)
        resolution = request.resolution.SerializeToString() if request.resolution else None
        if row is None:
            times = request.asked_ns, min(request.asked.expires_unix_nano, _MAX_INT)
            asked = request.asked.SerializeToString()
            new = (write.new_key(), request_id, session, run, *times, state, asked, resolution)
            _ADD_APPROVAL.run_many(write.db, [(*new, None)])
            write.set(Counter.APPROVALS, write.version)
        elif row.run == run and state != ApprovalState.PENDING:
            set_approval(write, row, state=state, resolution=resolution)


def _state(request: Request, *, is_open: bool) -> str:
    if request.resolution and request.resolution.decision in set(ApprovalState):
        return request.resolution.decision
    return ApprovalState.PENDING if is_open else ApprovalState.WITHDRAWN
