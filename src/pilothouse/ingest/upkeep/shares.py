"""What one trace, or one run, adds to the roll-ups. Each thing counts in the minute it ended."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Connection, select, text

from pilothouse.model.drift import Severity
from pilothouse.model.plan import TERMINAL, TaskStatus
from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp.classify import failure
from pilothouse.otlp.dialects import FACETS
from pilothouse.otlp.rows import FACETED
from pilothouse.otlp.values import label, unpacked
from pilothouse.otlp.wire import ShallowSpan
from pilothouse.store.dialect import Statement, among, listed
from pilothouse.store.queries import blocks
from pilothouse.store.queries import measures as m
from pilothouse.store.queries.rollups import (
    AGENT,
    ALL,
    CAUSE,
    MINUTE_NS,
    MODEL,
    TOOL,
    WEIGHT,
    Cell,
    Share,
    merge,
)
from pilothouse.store.schema import spans
from pilothouse.views.findings import finding_views
from pilothouse.views.fold import RunFold, Stretch

_TASK_SCORE = "task_outcome_correct"
_MAX_CAUSE = 160
_REMEMBERED = 50_000
#: What differs between two errors of one cause: addresses, quoted values other than plain
#: names, ids, and numbers other than HTTP's error codes.
_VARYING = re.compile(
    r"""\w+://\S+|(?<!\w)(['"])(?![A-Za-z_]+\1)[^'"]{1,80}\1"""
    r"|(?<![\w.-])(?![45]\d\d\b(?![.-]\w| ?ms))[\w.-]*\d[\w-]*"
)
_LLM, _TOOL, _AGENT, _HUMAN = (
    kind.value for kind in (SpanKind.LLM, SpanKind.TOOL, SpanKind.AGENT, SpanKind.HUMAN)
)
_TELLING = frozenset({_LLM, _TOOL, _AGENT, _HUMAN})
_OK, _ERROR, _CANCELLED = SpanStatus.OK.value, SpanStatus.ERROR.value, SpanStatus.CANCELLED.value


class Ended(NamedTuple):
    """Columns of `spans`."""

    trace: int
    span_id: str
    parent_id: str
    name: str
    kind: str
    agent: str
    status: str
    model: str
    start_ns: int
    end_ns: int
    record: int
    flags: int
    counted: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


_ENDED = Statement(
    select(*(spans.c[name] for name in Ended._fields)).where(
        among(spans.c.trace), text("end_ns > 0")
    )
)


def ended_spans(db: Connection, traces: Iterable[int]) -> dict[int, list[Ended]]:
    found: dict[int, list[Ended]] = {trace: [] for trace in traces}
    for row in _ENDED.rows(db, listed(found)):
        found[row[0]].append(Ended._make(row))
    return found


def first_failures(ended: Sequence[Ended]) -> list[Ended]:
    """Where failures began, leaving out the spans that they passed up through."""
    if not (failed := [span for span in ended if span.status == _ERROR]):
        return failed
    passed_up = {span.parent_id for span in failed}
    return [span for span in failed if span.span_id not in passed_up]


def error_text(span: Span) -> str:
    """A failed span's error type and the first line of its message."""
    kind, message, _ = failure(span)
    line = message.strip()[:1000].partition("\n")[0]
    return label(line if line.startswith(kind) else f"{kind}: {line}" if line else kind, 1000)


class Records:
    """What only spans' records say, by number. A trace is counted again each time that it grows."""

    def __init__(self) -> None:
        self.causes: dict[int, str] = {}
        self.facets: dict[int, tuple[tuple[str, str], ...]] = {}

    def learn(self, db: Connection, traces: Collection[Sequence[Ended]]) -> None:
        if len(self.causes) + len(self.facets) > _REMEMBERED:
            self.causes, self.facets = {}, {}
        failed = {span.record for ended in traces for span in first_failures(ended)}
        faceted = {span.record for ended in traces for span in ended if span.flags & FACETED}
        wanted = failed.difference(self.causes) | faceted.difference(self.facets)
        for number, (_, raw) in blocks.fetch(db, wanted):
            if number in faceted:
                found = ShallowSpan.FromString(raw).attributes
                values = [found.get(key, b"") for key in FACETS.values()]
                read = _facets if sum(map(len, values)) < 1024 else _facets.__wrapped__
                self.facets[number] = read(*values)
            if number in failed:
                try:
                    span = Span.FromString(raw)
                except DecodeError:  # Ingest reads only part of a span.
                    span = Span()
                self.causes[number] = _cause(error_text(span))


@lru_cache(1024)
def _facets(*values: bytes) -> tuple[tuple[str, str], ...]:
    pairs = zip(FACETS, values, strict=True)
    return tuple((facet, name) for facet, raw in pairs if (name := _name(raw)))


def _name(raw: bytes) -> str:
    try:
        return label(unpacked(raw) or "")
    except DecodeError:
        return ""


def _cause(error: str) -> str:
    kind, colon, message = error[: 2 * _MAX_CAUSE].partition(": ")
    if not colon or " " in kind:
        kind, colon, message = "", "", kind + colon + message
    return (kind + colon + _VARYING.sub("…", message))[:_MAX_CAUSE]


def count_spans(share: Share, ended: Sequence[Ended], records: Records, *, as_task: bool) -> None:
    """`as_task` counts a root span as a task, for a session that has no run to tell of any."""
    cells = share.cells
    alike = defaultdict(list)
    for span in ended:
        minute, kind, root = span.end_ns // MINUTE_NS, span.kind, not span.parent_id
        if kind in _TELLING or root or span.counted:
            name = span.name if kind == _TOOL else span.model
            alike[minute, kind, root, span.agent, name, span.status, span.counted].append(span)
        if span.flags & FACETED:
            call = {WEIGHT: 1, m.CALLS: 1, m.ERRORS: int(span.status == _ERROR)}
            call |= m.timing([(span.end_ns - span.start_ns) // 1000])
            for facet, value in records.facets[span.record]:
                merge(cells[minute, facet, value], call)
    take_turns = {agent for _, kind, _, agent, *_ in alike if kind == _AGENT}
    summed_up = any(counted and kind != _LLM for _, kind, *_, counted in alike)
    for (minute, kind, root, agent, name, status, counted), some in alike.items():
        cell = _usage(some) if counted else {}
        if kind == _LLM and status == _OK and not (counted or summed_up):
            cell[m.UNPRICED] = sum(span.cost_usd < 0 for span in some)
        cell[WEIGHT] = count = len(some)
        if is_call := kind in (_LLM, _TOOL):
            cell[m.CALLS] = count
            if status == _ERROR:
                cell[m.ERRORS] = count
        elif kind == _HUMAN:
            cell[m.WAIT] = sum(_micros(some))
        if root and as_task:
            cell[m.TASKS], cell[m.COMPLETED] = count, count if status == _OK else 0
        timed = cell if status == _CANCELLED else cell | m.timing(_micros(some))
        merge(cells[minute, ALL, ""], timed if root else cell)
        is_turn = kind == _AGENT or (root and agent not in take_turns)
        merge(cells[minute, AGENT, agent], timed if is_turn else cell)
        if is_call or counted:
            merge(cells[minute, TOOL if kind == _TOOL else MODEL, name], timed if is_call else cell)
    for span in first_failures(ended):
        seen = {WEIGHT: 1, m.SEEN_IN + span.name: 1}
        merge(cells[span.end_ns // MINUTE_NS, CAUSE, records.causes[span.record]], seen)


def count_drift(share: Share, agent: str, raised_ns: int) -> None:
    _count(share, agent, raised_ns, {m.DRIFT: 1})


def count_run(share: Share, fold: RunFold, correct: Mapping[str, bool]) -> None:
    """A run that has no plan is one task. `correct` has the scores that people gave its tasks."""
    run, when = fold.session, fold.ended_ns or fold.started_ns
    for task in run.graph.tasks.values():
        if task.status in TERMINAL and task.status is not TaskStatus.NOT_NEEDED:
            last = fold.stretches.get(task.id, [Stretch("", 0)])[-1]
            agent = last.agent or task.assignee_agent_id or run.agent
            outcome = {m.TASKS: 1, m.COMPLETED: int(task.status is TaskStatus.COMPLETED)}
            if task.id in correct:
                outcome |= _score(_TASK_SCORE, correct[task.id])
            _count(share, agent, last.end_ns or when, outcome)
    if fold.ended_ns and not run.graph.tasks and not run.waiting_for:
        _count(share, run.agent, when, {m.TASKS: 1, m.COMPLETED: int(run.stop_cause is None)})
    for name, value in run.scores.items():
        if abs(value * 1e6) < 2**63:  # Not NaN, and exact in JSON.
            _count(share, run.agent, when, _score(label(name), value))
    for finding in finding_views(fold.story):
        if finding.severity != Severity.INFO:
            count_drift(share, finding.agent or run.agent, round(finding.raised_ms * 1e6))


def _count(share: Share, agent: str, at_ns: int, cell: Cell) -> None:
    for dimension, name in ((ALL, ""), (AGENT, label(agent))):
        merge(share.cells[at_ns // MINUTE_NS, dimension, name], cell | {WEIGHT: 1})


def _score(name: str, value: float) -> Cell:
    return {m.SCORED + name: 1, m.SCORE + name: round(value * 1e6)}


def _micros(some: list[Ended]) -> list[int]:
    return [(span.end_ns - span.start_ns) // 1000 for span in some]


def _usage(some: list[Ended]) -> Cell:
    given = made = cost = priced = 0
    for span in some:
        given, made = given + span.input_tokens, made + span.output_tokens
        if span.cost_usd >= 0:
            cost, priced = cost + round(span.cost_usd * 1e9), priced + 1
    return {
        m.INPUT: given,
        m.OUTPUT: made,
        m.COST: cost,
        m.PRICED: priced,
        m.UNPRICED: len(some) - priced,
    }
