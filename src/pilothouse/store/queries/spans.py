"""Span rows: to and from `SpanRow`, and the queries that views are built on."""

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    Connection,
    Executable,
    FromClause,
    Row,
    Select,
    Subquery,
    bindparam,
    case,
    func,
    literal_column,
    or_,
    select,
    union_all,
)

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp.rows import SpanRow
from pilothouse.store.dialect import Statement, any_row, json_list, upsert
from pilothouse.store.errors import Conflict, NotFound
from pilothouse.store.schema import logs, spans, traces

#: From this many spans on, a trace's changes are indexed, so that finding them reads no others.
LARGE = 256

#: Each takes what `to_values` gives. The second leaves the span's record as it is.
SAVE = upsert(spans, update=[column.name for column in spans.c if not column.primary_key])
REVISE = upsert(spans, update=["kind", "agent", "status", "counted", "version", "revision"])

_OF_TRACE = Statement(select(spans).where(spans.c.trace == bindparam("trace")))
# The driver binds an exact str several times faster than an enum.
_TEXT: dict[str, str] = {member: member.value for member in (*SpanKind, *SpanStatus)}
_KINDS = {kind.value: kind for kind in SpanKind}
_STATUSES = {status.value: status for status in SpanStatus}


def to_values(trace: int, row: SpanRow, version: int, revision: int) -> tuple[object, ...]:
    """In the table's order."""
    return (
        trace, row.span_id.hex(), row.parent_id.hex(), row.name, _TEXT[row.kind], row.agent,
        _TEXT[row.status], row.start_ns, row.end_ns, row.record, version, row.task_id,
        row.handoff_to, row.model, row.provider, row.run_id, row.benchmark_id, +row.counted,
        row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens,
        -1.0 if row.cost_usd is None else row.cost_usd, _TEXT[row.own_kind], row.own_agent,
        _TEXT[row.own_status], row.session, row.service, row.delegate, row.flags, revision,
    )  # fmt: skip


def of_trace(db: Connection, trace: int, trace_id: bytes) -> Iterator[SpanRow]:
    """A trace's rows as they arrived, before they were resolved."""
    for (
        _, span_id, parent_id, name, _, _, _, start_ns, end_ns, _, _, task_id, handoff_to, model,
        provider, run_id, benchmark_id, _, tokens_in, tokens_out, cache_read, cache_write, cost,
        kind, agent, status, session, service, delegate, flags, _,
    ) in _OF_TRACE.rows(db, trace):  # fmt: skip
        yield SpanRow(
            trace_id, bytes.fromhex(span_id), bytes.fromhex(parent_id), start_ns, end_ns,
            _STATUSES[status], session, name, _KINDS[kind], agent, service, delegate, handoff_to,
            model, provider, run_id, task_id, benchmark_id, flags, "", tokens_in, tokens_out,
            cache_read, cache_write, None if cost < 0 else cost,
        )  # fmt: skip


def of_session(session: int | ColumnElement[int], *columns: Any) -> Select[Any]:
    """These columns of `spans` and `traces`, for every span of the session with this key."""
    joined = traces.join(spans, spans.c.trace == traces.c.key)
    return select(*columns).select_from(joined).where(traces.c.session == session)


def revised(after: ColumnElement[int]) -> ColumnElement[bool]:
    """The span has changed since a version at which its trace was `LARGE`."""
    return _indexed(spans) & (spans.c.revision > after)


def _indexed(rows: FromClause) -> ColumnElement[bool]:
    """The index is used only by a query that repeats its condition to the letter."""
    return rows.c.revision != literal_column("0")


def find(db: Connection, trace: int, span_id: str) -> Row[Any] | None:
    query = select(spans).where(spans.c.trace == trace, spans.c.span_id == span_id)
    return db.execute(query).first()


def get(db: Connection, session: int, span_id: str, trace_id: str | None) -> Row[Any]:
    """The span's row, with its `trace_id`."""
    query = of_session(session, spans, traces.c.id.label("trace_id"))
    query = query.where(spans.c.span_id == span_id.lower())
    if trace_id:
        query = query.where(traces.c.id == trace_id.lower())
    rows = db.execute(query.limit(2)).all()
    if not rows:
        raise NotFound(f"This session has no span {span_id!r}.")
    if len(rows) > 1:
        raise Conflict(f"Several traces of this session have a span {span_id!r}. Pass trace_id.")
    return rows[0]


def log_records(db: Connection, trace: int, keys: Iterable[bytes]) -> list[int]:
    """The numbers of the trace's log records that have one of these keys."""
    wanted = logs.c.span_key.in_([key.hex() for key in keys])
    return list(db.scalars(select(logs.c.record).where(logs.c.trace == trace, wanted)))


def _offset(nanos: ColumnElement[int]) -> ColumnElement[Any]:
    return (nanos - bindparam("origin")) // 1000 / 1000.0


_COLUMNS = {
    **{name: spans.c[name] for name in ("span_id", "parent_id", "trace", "name", "kind", "agent")},
    **{name: spans.c[name] for name in ("status", "task_id", "handoff_to")},
    "start": _offset(spans.c.start_ns),
    "end": case(
        (spans.c.end_ns > 0, _offset(spans.c.end_ns)),
        (spans.c.status == SpanStatus.LOST.value, _offset(traces.c.heard_ns)),
    ),
}
_cursor: BindParameter[int] = bindparam("cursor")
_CHANGED = of_session(
    bindparam("session"), *(column.label(name) for name, column in _COLUMNS.items())
).where(traces.c.version > _cursor)
_SCANNED = _CHANGED.where(or_(spans.c.version > _cursor, traces.c.joined > _cursor))
_older = spans.alias()
_WAS_LARGE = (traces.c.joined <= _cursor) & any_row(
    _older.c.trace == traces.c.key, _indexed(_older), _older.c.revision <= _cursor
)


def _as_lists(rows: Subquery) -> Executable:
    return select(func.count(), *map(json_list, rows.c))


_TIMELINE = _as_lists(_SCANNED.subquery())
_CHANGES = _as_lists(
    union_all(_SCANNED.where(~_WAS_LARGE), _CHANGED.where(_WAS_LARGE, revised(_cursor))).subquery()
)
_TRACE_IDS = select(json_list(traces.c.key), json_list(traces.c.id)).where(
    traces.c.session == bindparam("session"), traces.c.version > _cursor
)


def timeline(
    db: Connection, session: int, cursor: int, origin_ns: int
) -> tuple[int, dict[str, str], tuple[str, str]]:
    """The spans that changed after `cursor`: how many, their columns, and their traces.

    Each column is the text of a JSON array, as are the traces' keys and ids. The database writes
    them, so no span becomes a Python object.
    """
    values = {"session": session, "cursor": cursor, "origin": origin_ns}
    columns: list[str]
    count, *columns = db.execute(_CHANGES if cursor else _TIMELINE, values).one()
    keys, ids = db.execute(_TRACE_IDS, values).one()
    return count, dict(zip(_COLUMNS, columns, strict=True)), (keys, ids)
