"""Sessions, and what each holds."""

from datetime import datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection, Row

from pilothouse.model.errors import UsageError
from pilothouse.model.session import SessionStatus
from pilothouse.model.spans import SpanKind
from pilothouse.otlp.content import log_keys
from pilothouse.server.problems import JSON
from pilothouse.server.routes.parameters import SESSION, Limit, nanos
from pilothouse.server.services import Server
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.queries import blobs, blocks, runs, sessions, spans
from pilothouse.store.queries.blocks import Record
from pilothouse.views.events import EventView, event_view
from pilothouse.views.runs import RunView
from pilothouse.views.sessions import SessionDetail, SessionSummary, summary
from pilothouse.views.shape import Page
from pilothouse.views.spans import SpanDetail, span_detail
from pilothouse.views.timeline import Timeline

router = APIRouter(tags=["Sessions"])


@router.get("/api/v1/sessions")
def list_sessions(
    server: Server,
    q: Annotated[str, Query(max_length=1000, description='Words, "phrases" and prefix*.')] = "",
    status: Annotated[list[SessionStatus] | None, Query(description="Any of these.")] = None,
    label: Annotated[list[str] | None, Query(description="name:value. All of these.")] = None,
    agent: str = "",
    model: str = "",
    tool: str = "",
    having: Annotated[
        str,
        Query(max_length=1000, description="A row of insights: cause:TEXT, role:NAME and so on."),
    ] = "",
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Limit = 50,
    cursor: str | None = None,
) -> Page[SessionSummary]:
    """Those that need a person first, then the latest. A time with no zone is UTC."""
    named = {"agent": agent, "model": model, "tool": tool}
    tags = [f"{kind}:{name}" for kind, name in named.items() if name]
    tags += map(_label_tag, label or ())
    filters = sessions.Filters(q, status or (), tags, nanos(since), nanos(until), having)
    with server.store.snapshot() as db:
        rows, following = sessions.search(db, server.store.search, filters, limit, cursor)
    return Page(items=[summary(row) for row in rows], next_cursor=following)


@router.get(SESSION)
def get_session(server: Server, session_id: str) -> SessionDetail:
    with server.store.snapshot() as db:
        return server.reads.detail(db, sessions.get(db, session_id))


@router.delete(SESSION, status_code=204)
async def delete_session(server: Server, session_id: str) -> None:
    """It answers once the content is off the disk. A session with a live run is a 409."""
    await server.upkeep.eraser.delete(session_id)


@router.get(f"{SESSION}/timeline", response_model=Timeline)
def get_timeline(server: Server, session_id: str) -> Response:
    with server.store.snapshot() as db:
        session, version = sessions.get(db, session_id), counters.read(db)[Counter.VERSION]
        return Response(server.reads.timeline(db, session, 0, version), media_type=JSON)


@router.get(SESSION + "/spans/{span_id:id}")
def get_span(
    server: Server,
    session_id: str,
    span_id: str,
    trace_id: str | None = None,
    full: Annotated[bool, Query(description="False leaves out large payloads.")] = True,
) -> SpanDetail:
    with server.store.snapshot() as db:
        row = spans.get(db, sessions.get(db, session_id).key, span_id, trace_id)
        record, parent = _record(db, row, full), spans.find(db, row.trace, row.parent_id)
        numbers = spans.log_records(db, row.trace, log_keys(record[1], SpanKind(row.own_kind)))
        logs = [raw for _, (_, raw) in blocks.fetch(db, numbers)]
        wrapped = parent and parent.own_kind == row.own_kind == SpanKind.LLM
        wrapper = _record(db, parent, full)[1] if parent and wrapped else None
    return span_detail(row, record, logs, wrapper, full=full)


@router.get(f"{SESSION}/runs")
def list_runs(
    server: Server, session_id: str, limit: Limit = 50, cursor: str | None = None
) -> Page[RunView]:
    """Oldest first."""
    with server.store.snapshot() as db:
        rows, following = runs.page_of_runs(db, sessions.get(db, session_id).key, limit, cursor)
        return Page(items=[server.reads.run(db, row) for row in rows], next_cursor=following)


@router.get(f"{SESSION}/events")
def list_events(
    server: Server,
    session_id: str,
    run_id: str = "",
    from_sequence: Annotated[
        int, Query(ge=0, lt=2**32, description="Leaves out each run's earlier events.")
    ] = 0,
    limit: Limit = 500,
    cursor: str | None = None,
) -> Page[EventView]:
    """Run by run, each in sequence."""
    with server.store.snapshot() as db:
        key = sessions.get(db, session_id).key
        events, following = runs.page_of_events(db, key, limit, cursor, run_id, from_sequence)
    return Page(items=[event_view(event) for event in events], next_cursor=following)


def _record(db: Connection, span: Row[Any], full: bool) -> Record:
    [(_, (origin, raw))] = blocks.fetch(db, [span.record])
    return origin, blobs.restore(db, span.trace, raw) if full else raw


def _label_tag(label: str) -> str:
    if ":" not in label and "=" not in label:
        raise UsageError(f"The label filter {label!r} needs the form name=value.")
    return "label:" + (label.replace("=", ":", 1) if "=" in label.partition(":")[0] else label)
