"""The narrow rows from which a session's flow, graph and sequence are worked out."""

from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Double, and_, bindparam, case, cast, func, or_, select

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.store.dialect import Statement
from pilothouse.store.queries.spans import of_session
from pilothouse.store.schema import Whole, logs, spans, traces

FAILED = (SpanStatus.ERROR.value, SpanStatus.LOST.value)
OPEN = (SpanStatus.RUNNING.value, SpanStatus.WAITING.value)


class ToolRow(NamedTuple):
    start_ns: int
    span_id: str
    #: 0 if it has no end.
    end_ns: int
    name: str
    agent: str
    status: str
    trace: int
    parent_id: str
    record: int


class Crossing(NamedTuple):
    """A span at which work passes from one agent to another, or comes in from outside."""

    start_ns: int
    span_id: str
    end_ns: int
    name: str
    agent: str
    status: str
    kind: str
    handoff_to: str
    #: Empty unless the task begins here.
    task_id: str
    #: The agent of its parent. None if it has none.
    caller: str | None


class CallSum(NamedTuple):
    """One agent's calls of one tool or model."""

    agent: str
    kind: str
    name: str
    calls: int
    failed: int
    open: int
    #: Of those that have ended.
    total_ms: float
    first_ns: int


def _columns(names: tuple[str, ...]) -> list[Any]:
    return [spans.c[name] for name in names]


_session = bindparam("session", type_=Whole)
_parent = spans.alias("parent")
_is_parent = and_(_parent.c.trace == spans.c.trace, _parent.c.span_id == spans.c.parent_id)

_TOOLS = Statement(
    of_session(_session, *_columns(ToolRow._fields)).where(spans.c.kind == bindparam("kind"))
)
_new_task = case((_parent.c.task_id == spans.c.task_id, ""), else_=spans.c.task_id)
_CROSSINGS = (
    of_session(_session, *_columns(Crossing._fields[:-2]), _new_task, _parent.c.agent)
    .outerjoin(_parent, _is_parent)
    .where(
        or_(
            _parent.c.agent != spans.c.agent,
            spans.c.handoff_to != "",
            # Any other span with no parent may only be waiting for it to arrive.
            and_(_parent.c.agent.is_(None), spans.c.kind == SpanKind.AGENT.value),
            and_(spans.c.parent_id == "", spans.c.kind == SpanKind.OTHER.value),
        )
    )
)
_callee = case(
    (and_(spans.c.kind == SpanKind.LLM.value, spans.c.model != ""), spans.c.model),
    else_=spans.c.name,
).label("callee")
# Whole numbers add up the same in any order, and as floats they can't overflow.
_nanos = cast(case((spans.c.end_ns > 0, spans.c.end_ns - spans.c.start_ns), else_=0), Double)
_SUMS = (
    of_session(
        _session,
        spans.c.agent,
        spans.c.kind,
        _callee,
        func.count(),
        func.count().filter(spans.c.status.in_(FAILED)),
        func.count().filter(spans.c.status.in_(OPEN)),
        func.sum(_nanos) * 1e-6,
        func.min(spans.c.start_ns),
    )
    .where(spans.c.kind.in_([SpanKind.TOOL.value, SpanKind.LLM.value]))
    .group_by(spans.c.agent, spans.c.kind, _callee)
    .order_by(spans.c.agent, spans.c.kind, _callee)
)
_above = (
    of_session(_session, spans.c.trace, spans.c.span_id, spans.c.parent_id)
    .where(spans.c.kind == SpanKind.TOOL.value)
    .cte("above", recursive=True)
)
_ANCESTRY = select(
    _above.union(
        select(spans.c.trace, spans.c.span_id, spans.c.parent_id).where(
            spans.c.trace == _above.c.trace, spans.c.span_id == _above.c.parent_id
        )
    )
)
_LOGGED = select(traces.c.key).where(
    traces.c.session == _session, select(logs).where(logs.c.trace == traces.c.key).exists()
)


def tools(db: Connection, session: int) -> list[ToolRow]:
    """In order of start."""
    rows = _TOOLS.rows(db, session, SpanKind.TOOL.value)
    rows.sort()
    return list(map(partial(tuple.__new__, ToolRow), rows))  # `_make` takes twice as long.


def ancestry(db: Connection, session: int) -> dict[tuple[int, str], str]:
    """The parent of each tool call and of each span above one, by trace and span id."""
    rows = db.execute(_ANCESTRY, {"session": session}).all()
    return {(trace, span_id): parent_id for trace, span_id, parent_id in rows}


def crossings(db: Connection, session: int) -> list[Crossing]:
    """In order of start."""
    rows = db.execute(_CROSSINGS, {"session": session}).all()
    return sorted(map(Crossing._make, rows), key=lambda row: row[:2])


def sums(db: Connection, session: int) -> list[CallSum]:
    return list(map(CallSum._make, db.execute(_SUMS, {"session": session})))


def logged_traces(db: Connection, session: int) -> set[int]:
    """Those of its traces that keep content in log records."""
    return set(db.scalars(_LOGGED, {"session": session}))
