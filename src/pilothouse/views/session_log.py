"""A session's finished tool calls, as the session log that `pilothouse import` reads."""

from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from pilothouse.model.spans import SpanStatus
from pilothouse.otlp.normal import Content
from pilothouse.store.queries.calls import ToolRow
from pilothouse.views.sessions import SessionSummary
from pilothouse.views.shape import Shape

_EPOCH = datetime.fromtimestamp(0, UTC)


class LoggedCall(Shape):
    tool_name: str
    start_time: datetime
    end_time: datetime
    params: Any
    result: Any
    #: A call that was cancelled or lost is an error.
    status: Literal["success", "error"]
    error: str | None


class SessionLog(Shape):
    session_id: str
    benchmark_id: str | None
    start_time: datetime
    #: These two are None while it runs.
    end_time: datetime | None
    status: Literal["success", "error"] | None
    #: In order of start. A call that is still running is left out.
    tools: list[LoggedCall]


def logged_call(call: ToolRow, content: Content) -> LoggedCall:
    succeeded = call.status == SpanStatus.OK
    reason = content.error and (content.error.message or content.error.type)
    return LoggedCall(
        tool_name=call.name,
        start_time=_time(call.start_ns // 1000),
        end_time=_time((call.end_ns or call.start_ns) // 1000),
        params={} if content.arguments is None else content.arguments,
        result=content.result,
        status="success" if succeeded else "error",
        error=None if succeeded else reason or call.status,
    )


def session_log(session: SessionSummary, calls: list[LoggedCall]) -> SessionLog:
    ended_ms, succeeded = session.ended_ms, session.status == "completed"
    return SessionLog(
        session_id=session.id,
        benchmark_id=session.labels.get("benchmark_id"),
        start_time=_time(round(session.started_ms * 1000)),
        end_time=_time(round(ended_ms * 1000)) if ended_ms else None,
        status=("success" if succeeded else "error") if ended_ms else None,
        tools=calls,
    )


def _time(micros: int) -> datetime:
    return _EPOCH + timedelta(microseconds=micros)
