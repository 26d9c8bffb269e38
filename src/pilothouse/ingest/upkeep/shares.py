"""What one trace, or one run, adds to the roll-ups. Each thing counts in the minute it ended."""

from collections import defaultdict
from collections.abc import Mapping

from pilothouse.ingest.upkeep.ended import Change, Ended
from pilothouse.ingest.upkeep.records import Records
from pilothouse.model.drift import Severity
from pilothouse.model.plan import TERMINAL, TaskStatus
from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp.rows import FACETED
from pilothouse.otlp.values import label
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
from pilothouse.views.findings import finding_views
from pilothouse.views.fold import RunFold, Stretch

_TASK_SCORE = "task_outcome_correct"
_LLM, _TOOL, _AGENT, _HUMAN = (
    kind.value for kind in (SpanKind.LLM, SpanKind.TOOL, SpanKind.AGENT, SpanKind.HUMAN)
)
_TELLING = frozenset({_LLM, _TOOL, _AGENT, _HUMAN})
_OK, _ERROR, _CANCELLED = SpanStatus.OK.value, SpanStatus.ERROR.value, SpanStatus.CANCELLED.value


def count_change(share: Share, change: Change, records: Records, *, as_task: bool) -> None:
    """`as_task` counts a root span as a task, for a session that has no run to tell of any."""
    _count_spans(share, change.added, change, records, as_task)
    if change.removed:
        _count_spans(before := Share({}), change.removed, change, records, as_task)
        share.add(before, -1)
    for span in change.failures:
        seen = {WEIGHT: 1, m.SEEN_IN + span.name: 1}
        merge(share.cells[span.end_ns // MINUTE_NS, CAUSE, records.causes[span.record]], seen)


def _count_spans(
    share: Share, ended: list[Ended], change: Change, records: Records, as_task: bool
) -> None:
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
    for (minute, kind, root, agent, name, status, counted), some in alike.items():
        cell = _usage(some) if counted else {}
        if kind == _LLM and status == _OK and not (counted or change.summed_up):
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
        is_turn = kind == _AGENT or (root and agent not in change.take_turns)
        merge(cells[minute, AGENT, agent], timed if is_turn else cell)
        if is_call or counted:
            merge(cells[minute, TOOL if kind == _TOOL else MODEL, name], timed if is_call else cell)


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
