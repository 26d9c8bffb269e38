"""What one trace, or one run, adds to the roll-ups. Each thing counts in the minute it ended."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Connection, select, text

from pilothouse.model.drift import Severity
from pilothouse.model.plan import TERMINAL, TaskStatus
from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp.classify import failure
from pilothouse.otlp.dialects import FACETS
from pilothouse.otlp.rows import FACETED
from pilothouse.otlp.values import as_dict, label
from pilothouse.store import blocks
from pilothouse.store import measures as m
from pilothouse.store.dialect import Statement, among, listed
from pilothouse.store.rollups import (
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
from pilothouse.views.fold import RunFold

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
    failed = [span for span in ended if span.status == _ERROR]
    passed_up = {span.parent_id for span in failed}
    return [span for span in failed if span.span_id not in passed_up]


def error_text(span: Span) -> str:
    """A failed span's error type and the first line of its message."""
    kind, message, _ = failure(span)
    line = message.strip()[:1000].partition("\n")[0]
    return label(line if line.startswith(kind) else f"{kind}: {line}" if line else kind, 1000)


class Particulars(NamedTuple):
    """What only a span's record says."""

    cause: str
    facets: dict[str, str]


class Records(dict[int, Particulars]):
    """By record number. They are kept because a trace is counted again each time it grows."""

    def learn(self, db: Connection, traces: Iterable[Sequence[Ended]]) -> None:
        if len(self) > _REMEMBERED:
            self.clear()
        wanted = {
            span.record
            for ended in traces
            for span in (*first_failures(ended), *(s for s in ended if s.flags & FACETED))
        }
        for number, (_, raw) in blocks.fetch(db, wanted.difference(self)):
            span = Span.FromString(raw)
            found = as_dict(each for each in span.attributes if each.key in FACETS.values())
            facets = {facet: label(found[key]) for facet, key in FACETS.items() if found.get(key)}
            self[number] = Particulars(_cause(error_text(span)), facets)


def _cause(error: str) -> str:
    kind, colon, message = error[: 2 * _MAX_CAUSE].partition(": ")
    if not colon or " " in kind:
        kind, colon, message = "", "", kind + colon + message
    return (kind + colon + _VARYING.sub("…", message))[:_MAX_CAUSE]


def count_spans(share: Share, ended: Sequence[Ended], records: Records, *, as_task: bool) -> None:
    """`as_task` counts a root span as a task, for a session that has no run to tell of any."""
    cells = share.cells
    for span in ended:
        kind, root = span.kind, not span.parent_id
        is_call = kind in (_LLM, _TOOL)
        minute, micros = span.end_ns // MINUTE_NS, (span.end_ns - span.start_ns) // 1000
        if span.flags & FACETED:
            call = {WEIGHT: 1, m.CALLS: 1, m.ERRORS: int(span.status == _ERROR)} | m.timing(micros)
            for facet, value in records[span.record].facets.items():
                merge(cells[minute, facet, value], call)
        if not (is_call or root or span.counted or kind in (_AGENT, _HUMAN)):
            continue
        cell = _usage(span) if span.counted else {WEIGHT: 1}
        if is_call:
            cell[m.CALLS] = 1
            if span.status == _ERROR:
                cell[m.ERRORS] = 1
        elif kind == _HUMAN:
            cell[m.WAIT] = micros
        if root and as_task:
            cell[m.TASKS], cell[m.COMPLETED] = 1, int(span.status == _OK)
        timed = cell if span.status == _CANCELLED else cell | m.timing(micros)
        merge(cells[minute, ALL, ""], timed if root else cell)
        merge(cells[minute, AGENT, span.agent], timed if root or kind == _AGENT else cell)
        if kind == _TOOL:
            merge(cells[minute, TOOL, span.name], timed)
        elif kind == _LLM or span.counted:
            merge(cells[minute, MODEL, span.model], timed if is_call else cell)
    for span in first_failures(ended):
        seen = {WEIGHT: 1, m.SEEN_IN + span.name: 1}
        merge(cells[span.end_ns // MINUTE_NS, CAUSE, records[span.record].cause], seen)


def count_drift(share: Share, agent: str, raised_ns: int) -> None:
    _count(share, agent, raised_ns, {m.DRIFT: 1})


def count_run(share: Share, fold: RunFold) -> None:
    """A run that has no plan is one task."""
    run, when = fold.session, fold.ended_ns or fold.started_ns
    for task in run.graph.tasks.values():
        if task.status in TERMINAL and task.status is not TaskStatus.NOT_NEEDED:
            last: Any = fold.stretches.get(task.id, [None])[-1]
            agent = (last and last.agent) or task.assignee_agent_id or run.agent
            outcome = {m.TASKS: 1, m.COMPLETED: int(task.status is TaskStatus.COMPLETED)}
            _count(share, agent, (last and last.end_ns) or when, outcome)
    if fold.ended_ns and not run.graph.tasks and not run.waiting_for:
        _count(share, run.agent, when, {m.TASKS: 1, m.COMPLETED: int(run.stop_cause is None)})
    for name, value in run.scores.items():
        if math.isfinite(millionths := value * 1e6):
            score = {m.SCORED + label(name): 1, m.SCORE + label(name): round(millionths)}
            _count(share, run.agent, when, score)
    for finding in finding_views(fold.story):
        if finding.severity != Severity.INFO:
            count_drift(share, finding.agent or run.agent, round(finding.raised_ms * 1e6))


def _count(share: Share, agent: str, at_ns: int, cell: Cell) -> None:
    for dimension, name in ((ALL, ""), (AGENT, label(agent))):
        merge(share.cells[at_ns // MINUTE_NS, dimension, name], cell | {WEIGHT: 1})


def _usage(span: Ended) -> Cell:
    cell = {WEIGHT: 1, m.INPUT: span.input_tokens, m.OUTPUT: span.output_tokens}
    if span.cost_usd < 0:
        cell[m.UNPRICED] = 1
    else:
        cell[m.PRICED], cell[m.COST] = 1, round(span.cost_usd * 1e9)
    return cell
