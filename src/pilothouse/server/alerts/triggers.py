"""What has happened that a rule may want to know of."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Connection, Row, select

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.upkeep.ended import Counted, ended_spans
from pilothouse.ingest.upkeep.records import error_text
from pilothouse.model.drift import DriftKind, Severity
from pilothouse.model.session import SessionStatus
from pilothouse.model.text import duration
from pilothouse.model.v1.events_pb2 import DriftDetected
from pilothouse.store.dialect import among
from pilothouse.store.paging import Rows
from pilothouse.store.queries import blocks, rollups
from pilothouse.store.queries.rollups import AGENT, ALL, MINUTE_NS
from pilothouse.store.schema import findings, runs, spans, traces
from pilothouse.store.state import SessionState, Tally
from pilothouse.views.alerts import Rule, Trigger
from pilothouse.views.findings import FindingView, finding_views
from pilothouse.views.fold import RunFold
from pilothouse.views.insights import figures

_FAILED, _WAITING = "A run failed", "A run is waiting for a person"
_LOST = "A run is lost", "Its process has stopped reporting."


@dataclass(frozen=True, slots=True)
class Occurrence:
    when: Trigger
    #: A rule fires once for each.
    subject: str
    at_ns: int
    title: str
    detail: str
    #: Those that it concerns.
    agents: Collection[str] = ()
    #: Where it happened: the keys of a session or a trace, or neither.
    session: int = 0
    trace: int = 0
    run_id: str = ""

    def concerns(self, rule: Rule) -> bool:
        return self.when is rule.when and (not rule.agent or rule.agent in self.agents)


def occurrences(
    db: Connection, folds: Folds, changed: Rows, after: int, now_ns: int
) -> Iterator[Occurrence]:
    """All that stands in what has changed after a version. Much of it will have been seen."""
    states = {row.key: SessionState.load(row.state) for row in changed}
    query = select(runs).where(among(runs.c.session, states), runs.c.version > after)
    for run in db.execute(query).all():
        with folds.of(db, run.key, run.event_count) as fold:
            agents = (fold.session.agent, *states[run.session].lanes)
            found = list(_in_run(run, fold, agents, now_ns))
        for each in found:
            subject = f"{run.key} {each.subject}"
            yield replace(each, subject=subject, session=run.session, run_id=run.id)

    ours = among(traces.c.session, (key for key, state in states.items() if not state.run_count))
    for trace in db.execute(select(traces).where(ours, traces.c.version > after)).all():
        for each in _in_trace(db, trace, now_ns):
            yield replace(each, subject=f"{trace.key} {each.subject}", trace=trace.key)
    raised = select(findings).join(traces, traces.c.key == findings.c.trace)
    for row in db.execute(raised.where(ours, findings.c.version > after)).all():
        if row.severity != Severity.INFO:
            drift = _drift(DriftDetected.FromString(row.finding), row.raised_ns, ())
            yield replace(drift, subject=f"{row.trace} {row.id}", trace=row.trace)


def breach(db: Connection, rule: Rule, now_ns: int) -> Occurrence | None:
    """If the rule's figure is above its threshold. The window takes in the present minute too."""
    now = now_ns // MINUTE_NS
    window = range(now - rule.window_minutes, now + 1)
    totals = rollups.totals(db, AGENT if rule.agent else ALL, [rule.agent], window)
    found = figures(totals[rule.agent])
    value = getattr(found, rule.when)
    name, show, enough = {
        Trigger.ERROR_RATE: ("The error rate", _percent, found.calls >= rule.min_samples),
        Trigger.P95: ("The p95 latency", duration, found.timed >= rule.min_samples),
        Trigger.COST: ("The cost", _dollars, True),
    }[rule.when]
    if not enough or value is None or rule.above is None or value <= rule.above:
        return None
    title = f"{name}{rule.agent and f' of {rule.agent}'} is {show(value)}"
    detail = f"That is above {show(rule.above)}, over the last {rule.window_minutes} min."
    return Occurrence(rule.when, str(now_ns), now_ns, title, detail, [rule.agent])


def _in_run(
    row: Row[Any], fold: RunFold, agents: Collection[str], now_ns: int
) -> Iterator[Occurrence]:
    run = fold.session
    if row.status == SessionStatus.FAILED:
        yield Occurrence(Trigger.FAILURE, "", fold.ended_ns, _FAILED, run.reason, agents)
    elif row.status == SessionStatus.LOST:
        yield Occurrence(Trigger.LOST, "", now_ns, *_LOST, agents)
    elif run.waiting_for:
        yield Occurrence(Trigger.WAITING, "", fold.ended_ns, _WAITING, run.waiting_for, agents)
    for name, asked in run.pending_approvals.items():
        at_ns, what = fold.requests[name].asked_ns, asked.prompt or f"Approve {asked.tool}?"
        yield Occurrence(Trigger.WAITING, name, at_ns, _WAITING, what, [asked.agent or run.agent])
    if run.paused and not run.finished:
        pause = next((e for e in reversed(fold.story) if e.HasField("run_paused")), None)
        if pause and not pause.run_paused.author:  # The ladder has asked for a person.
            at_ns, why = pause.time_unix_nano, pause.run_paused.reason
            yield Occurrence(Trigger.WAITING, str(pause.sequence), at_ns, _WAITING, why, agents)
    for finding in finding_views(fold.story):
        if finding.severity != Severity.INFO and not finding.dismissed_by:
            yield _drift(finding, round(finding.raised_ms * 1e6), agents)


def _in_trace(db: Connection, trace: Row[Any], now_ns: int) -> Iterator[Occurrence]:
    tally = Tally.load(trace.tally)
    if tally.lost:
        yield Occurrence(Trigger.LOST, "", now_ns, *_LOST, tally.lanes)
        return
    if tally.status == SessionStatus.FAILED:
        failed = Counted().take(ended_spans(db, [trace.key])[trace.key]).failures
        last = sorted(failed, key=lambda span: span.end_ns)[-1:]
        records = blocks.fetch(db, [span.record for span in last])
        why = "".join(error_text(Span.FromString(raw)) for _, (_, raw) in records)
        yield Occurrence(Trigger.FAILURE, "", tally.last_ns, _FAILED, why, tally.lanes)
    if tally.waiting:
        waits = select(spans).where(spans.c.trace == trace.key)
        for s in db.execute(waits.where(among(spans.c.span_id, tally.waiting))).all():
            yield Occurrence(Trigger.WAITING, s.span_id, s.start_ns, _WAITING, s.name, [s.agent])


def _drift(
    finding: FindingView | DriftDetected, raised_ns: int, agents: Collection[str]
) -> Occurrence:
    """One that names no agent concerns all of `agents`."""
    when, title = Trigger.DRIFT, f"Drift: {finding.kind.replace('_', ' ')}"
    if finding.kind == DriftKind.STALL:
        when, title = Trigger.STALLED, "A run has stalled"
    agents = [finding.agent] if finding.agent else agents
    return Occurrence(when, finding.id, raised_ns, title, finding.detail, agents)


def _percent(rate: float) -> str:
    return f"{round(rate * 100, 1):g}%"


def _dollars(usd: float) -> str:
    return f"${usd:,.2f}" if usd >= 1 else f"${usd:.3g}"
