"""Writes the server's own findings, and what people say of findings and sessions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from sqlalchemy import Connection, Row, delete, func, select, update

from pilothouse.ingest.controls import seal, send
from pilothouse.ingest.events import refresh
from pilothouse.ingest.ledger import Ledger
from pilothouse.model.control import ControlKind, ControlMessage
from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.masking import Masker
from pilothouse.model.text import clean
from pilothouse.store import schema
from pilothouse.store.dialect import among, upsert
from pilothouse.store.queries import runs, sessions
from pilothouse.store.queries.drift import dismissals_of, findings_of, mark_of
from pilothouse.store.schema import dismissals, findings, marks, traces
from pilothouse.store.writer import Write
from pilothouse.views.findings import FindingView

_SAVE = upsert(findings, update=["severity", "cleared_ns", "version", "finding"])
_DISMISS = upsert(dismissals)
_MARK = upsert(marks, update=["mark", "author", "marked_ns"])
_STALL = DriftKind.STALL.value


@dataclass(frozen=True, slots=True)
class Dated:
    finding: Finding
    raised_ns: int
    cleared_ns: int = 0


@dataclass(slots=True)
class Change:
    """What is new in one trace's findings."""

    trace: int
    #: By id.
    found: dict[str, Dated] = field(default_factory=dict)
    #: They come from reading the whole trace, so any others were mistaken.
    whole: bool = False
    #: When a stall ended, if one did.
    resumed_ns: int = 0


def save(write: Write, changes: Sequence[Change]) -> None:
    db = write.db
    known = select(traces.c.key).where(among(traces.c.key, (change.trace for change in changes)))
    remaining = set(db.scalars(known))
    for change in changes:
        if change.trace not in remaining:
            continue
        ours = findings.c.trace == change.trace
        if change.whole:
            mistaken = ~among(findings.c.id, change.found)
            db.execute(delete(findings).where(ours, mistaken, findings.c.kind != _STALL))
        if change.resumed_ns:
            stalls = update(findings).where(ours, findings.c.kind == _STALL)
            db.execute(
                stalls.where(findings.c.cleared_ns == 0).values(cleared_ns=change.resumed_ns)
            )
        _SAVE.run_many(db, [_values(write, change.trace, each) for each in change.found.values()])
    _recount(write, remaining)


def dismiss(
    write: Write, session_id: str, finding: FindingView, author: str, masker: Masker
) -> None:
    """Record it and, if the finding's run is live, tell the run. Doing it again does nothing."""
    db, session = write.db, sessions.get(write.db, session_id)
    own = [row.trace for row in findings_of(db, session) if row.id == finding.id]
    # A trace may yet move to another session, and its dismissals go with it.
    owner = (0, own[0]) if own else (session.key, 0)
    if not _DISMISS.run_many(db, [(*owner, finding.id, author, write.now_ns)]):
        return
    run = runs.find(db, finding.run_id)
    if run and run.claimed_ns:
        message = ControlMessage(
            ControlKind.DISMISS, finding_id=finding.id, run_id=run.id, author=author
        )
        send(write, session_id=session_id, control=seal(message, masker))
    elif run and finding.stands:
        one_less = update(schema.runs).values(open_drift=max(run.open_drift - 1, 0))
        db.execute(one_less.where(schema.runs.c.key == run.key))
        ledger = Ledger(write)
        refresh(write, ledger.session(session.key))
        ledger.save()
    _recount(write, own, session.key)


def mark(write: Write, session_id: str, verdict: str | None, author: str) -> None:
    key = sessions.get(write.db, session_id).key
    if verdict:
        _MARK.run_many(write.db, [(key, verdict, author, write.now_ns)])
    else:
        write.db.execute(delete(marks).where(marks.c.session == key))
    _recount(write, (), key)


@dataclass(frozen=True, slots=True)
class Review:
    """What people said of a session, as an export holds it."""

    session_id: str
    #: The verdict, its author and its time.
    mark: tuple[str, str, int] | None
    #: Each is a trace's id (empty for a run's finding), a finding's id, an author and a time.
    dismissed: list[tuple[str, str, str, int]]

    @classmethod
    def from_export(cls, line: dict[str, Any]) -> Self:
        def said(item: dict[str, Any]) -> tuple[str, int]:
            return clean(item["author"]), int(item["time_ns"]) % 2**63

        if (given := line["mark"]) and given["mark"] not in ("good", "bad"):
            raise ValueError("a mark is good or bad")
        return cls(
            clean(line["session_id"]),
            (given["mark"], *said(given)) if given else None,
            [(clean(d["trace_id"]), clean(d["finding"]), *said(d)) for d in line["dismissed"]],
        )


def to_export(db: Connection, session: Row[Any]) -> dict[str, Any] | None:
    """The server's findings are left out: reading the spans gives them again, with the same ids."""
    given, rows = mark_of(db, session.key), dismissals_of(db, session)
    if not (given or rows):
        return None
    named = select(traces.c.key, traces.c.id).where(among(traces.c.key, (r.trace for r in rows)))
    ids = {row.key: row.id for row in db.execute(named)}
    verdict = given and {
        "mark": given.mark,
        "author": given.author,
        "time_ns": str(given.marked_ns),
    }
    dismissed = [
        {
            "trace_id": ids.get(row.trace, ""),
            "finding": row.finding,
            "author": row.author,
            "time_ns": str(row.dismissed_ns),
        }
        for row in rows
    ]
    return {"session_id": session.id, "mark": verdict, "dismissed": dismissed}


def restore(write: Write, review: Review) -> None:
    """A mark that the session has here already stays."""
    db = write.db
    if not (session := sessions.find(db, review.session_id)):
        return
    if review.mark and not mark_of(db, session.key):
        _MARK.run_many(db, [(session.key, *review.mark)])
    own = select(traces.c.id, traces.c.key).where(
        among(traces.c.id, (d[0] for d in review.dismissed))
    )
    keys = {row.id: row.key for row in db.execute(own)}
    for trace_id, *said in review.dismissed:
        owner = (0, keys[trace_id]) if trace_id in keys else (session.key, 0)
        _DISMISS.run_many(db, [(*owner, *said)])
    _recount(write, keys.values(), session.key)


def _values(write: Write, trace: int, dated: Dated) -> tuple[object, ...]:
    finding, message = dated.finding, dated.finding.to_message()
    message.cleared = False
    about = finding.id, finding.kind.value, finding.severity.value
    times = dated.raised_ns, dated.cleared_ns
    return trace, *about, *times, write.version, message.SerializeToString()


def _recount(write: Write, trace_keys: Iterable[int], session: int = 0) -> None:
    """Bring these traces' share of their sessions up to date, and tell the sessions' viewers."""
    db, ledger, keys = write.db, Ledger(write), list(trace_keys)
    dismissed = select(dismissals.c.finding).where(dismissals.c.trace == findings.c.trace)
    standing = db.execute(
        select(findings.c.trace, func.count(), func.count().filter(findings.c.kind == _STALL))
        .where(among(findings.c.trace, keys), findings.c.id.not_in(dismissed))
        .where(findings.c.cleared_ns == 0, findings.c.severity != Severity.INFO.value)
        .group_by(findings.c.trace)
    )
    counts = {trace: (count, stalls > 0) for trace, count, stalls in standing}
    ids = db.scalars(select(traces.c.id).where(among(traces.c.key, keys))).all()
    for entry in ledger.traces(ids).values():
        tally, version = entry.tally.copy(), entry.version
        tally.open_drift, tally.stalled = counts.get(entry.key, (0, False))
        ledger.place(entry, tally, ledger.session(entry.session) if entry.session else None)
        entry.version = version  # No span has changed, so what is cached of them still holds.
    if session:
        ledger.session(session)
    ledger.save()
