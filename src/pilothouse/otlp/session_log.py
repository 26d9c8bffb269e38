"""A session log, which is a list of tool calls, as the spans of one trace."""

import hashlib
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pilothouse.model.spans import Attr, SpanKind
from pilothouse.model.text import shorten, to_json, to_text
from pilothouse.otlp import dates
from pilothouse.otlp.problems import BadRequest
from pilothouse.otlp.values import dig

_FAILED = {
    **dict.fromkeys(("success", "succeeded", "ok", "completed"), False),
    **dict.fromkeys(("error", "failed", "failure", "timeout"), True),
}
_ROOT = b"\xff" * 8


def to_request(log: dict[str, Any], day_first: bool | None = None) -> ExportTraceServiceRequest:
    """Ids follow from the content, so importing a log again adds only the calls that are new.

    Raises `BadRequest`, naming the call and the field at fault.
    """
    session_id, calls = to_text(log.get("session_id")).strip(), log.get("tools")
    if not session_id:
        raise BadRequest("The session log has no session_id.")
    if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
        raise BadRequest("The session log's tools must be a list of objects.")
    if day_first is None:
        times = (part.get(key) for part in (log, *calls) for key in ("start_time", "end_time"))
        day_first = dates.day_comes_first(times)

    request = ExportTraceServiceRequest()
    sender = request.resource_spans.add()
    sender.resource.attributes.add(key="service.name").value.string_value = "agent"
    spans = sender.scope_spans.add().spans
    for number, call in enumerate(calls, 1):
        try:
            spans.append(_tool_span(number, call, day_first))
        except ValueError as error:
            raise BadRequest(f"In tool call {number}, {error}.") from None

    benchmark = to_text(log.get("benchmark_id")).strip()
    root = Span(span_id=_ROOT, name=benchmark or session_id)
    try:
        own = [_time(log, key, day_first) for key in ("start_time", "end_time") if log.get(key)]
    except ValueError as error:
        raise BadRequest(f"The session's {error}.") from None
    times_ns = own + [t for s in spans for t in (s.start_time_unix_nano, s.end_time_unix_nano)]
    if not times_ns:
        raise BadRequest("The session log has no tool calls and no start_time.")
    root.start_time_unix_nano, root.end_time_unix_nano = min(times_ns), max(times_ns)
    if _FAILED.get(to_text(log.get("status")).strip().lower()):
        root.status.code = Status.STATUS_CODE_ERROR
    _set(root, {"benchmark_id": benchmark or None})
    spans.append(root)

    trace_id = _digest(session_id)
    for span in spans:
        span.trace_id = trace_id
        _set(span, {Attr.SESSION: session_id})
    return request


def _tool_span(number: int, call: dict[str, Any], day_first: bool | None) -> Span:
    if not (name := to_text(call.get("tool_name")).strip()):
        raise ValueError("tool_name is missing")
    start = _time(call, "start_time", day_first)
    end = _time(call, "end_time", day_first) if call.get("end_time") else start
    if end < start:
        raise ValueError("end_time is before start_time")
    failed = _FAILED.get(status := to_text(call.get("status")).strip().lower())
    if failed is None:
        raise ValueError(f"status is {shorten(status, 40)!r}, and must be success or error")
    span = Span(
        # Its number comes first, which keeps calls that start together in order.
        span_id=number.to_bytes(4) + _digest(f"{name} {start}")[:4],
        parent_span_id=_ROOT,
        name=name,
        start_time_unix_nano=start,
        end_time_unix_nano=end,
    )
    if failed:
        span.status.code = Status.STATUS_CODE_ERROR
        span.status.message = to_text(call.get("error") or dig(call.get("result"), "error"))
    content = {Attr.TOOL_ARGUMENTS: call.get("params"), Attr.TOOL_RESULT: call.get("result")}
    _set(span, {Attr.KIND: SpanKind.TOOL.value, Attr.TOOL: name} | content)
    return span


def _time(source: dict[str, Any], key: str, day_first: bool | None) -> int:
    if (value := source.get(key)) is None:
        raise ValueError(f"{key} is missing")
    try:
        return dates.nanoseconds(value, day_first)
    except ValueError as error:
        raise ValueError(f"{key} {shorten(to_json(value), 60)} {error}") from None


def _set(span: Span, attributes: dict[str, Any]) -> None:
    for key, value in attributes.items():
        if value is None:
            continue
        slot = span.attributes.add(key=key).value
        if isinstance(value, bool):
            slot.bool_value = value
        elif isinstance(value, float):
            slot.double_value = value
        elif isinstance(value, int) and abs(value) < 2**63:
            slot.int_value = value
        else:
            slot.string_value = to_text(value)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16, person=b"session log").digest()
