"""Reads a session's tool calls, for its flow and its log."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from sqlalchemy import Connection, Row

from pilothouse.model.spans import SpanKind
from pilothouse.otlp import content
from pilothouse.otlp.normal import Content
from pilothouse.store.queries import blobs, blocks, calls, spans
from pilothouse.store.queries.calls import OPEN, ToolRow
from pilothouse.store.state import SessionState
from pilothouse.views.flow.build import flow
from pilothouse.views.flow.shapes import Flow
from pilothouse.views.session_log import SessionLog, logged_call, session_log
from pilothouse.views.sessions import summary


def read_flow(db: Connection, session: Row[Any]) -> Flow:
    return flow(
        summary(session),
        SessionState.load(session.state).last_ns / 1e6,
        calls.tools(db, session.key),
        partial(calls.ancestry, db, session.key),
        partial(_contents, db, session.key),
    )


def read_log(db: Connection, session: Row[Any]) -> SessionLog:
    finished = [call for call in calls.tools(db, session.key) if call.status not in OPEN]
    found = _contents(db, session.key, finished, whole=True)
    logged = {call.record: logged_call(call, said) for call, said in found}
    return session_log(summary(session), [logged[call.record] for call in finished])


def _contents(
    db: Connection, session: int, wanted: Sequence[ToolRow], *, whole: bool = False
) -> Iterator[tuple[ToolRow, Content]]:
    """In the order in which they are stored. `whole` puts large images back."""
    by_record, logged = {call.record: call for call in wanted}, calls.logged_traces(db, session)
    for number, (_, raw) in blocks.fetch(db, by_record):
        call, logs = by_record[number], []
        if call.trace in logged:
            numbers = spans.log_records(db, call.trace, content.log_keys(raw, SpanKind.TOOL))
            logs = [record for _, (_, record) in blocks.fetch(db, numbers)]
        raw = blobs.restore(db, call.trace, raw) if whole else raw
        yield call, content.read(raw, SpanKind.TOOL, logs)
