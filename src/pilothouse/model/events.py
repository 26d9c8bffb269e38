"""Groups of events, by the names of their payloads, and reading an event from JSON."""

from typing import Any

lazy from google.protobuf.json_format import ParseDict

lazy from pilothouse.model.v1.events_pb2 import Event

#: Each has the `trace_id` of the spans that follow.
RUN_BEGINS = frozenset({"run_started", "run_resumed"})
RUN_ENDS = frozenset({"run_completed", "run_aborted"})


def event_from_json(fields: dict[str, Any]) -> Event:
    """Raises protobuf's `ParseError`. A later version's fields are passed over."""
    safe = {name: _url_safe(part) for name, part in fields.items()}
    return ParseDict(safe, Event(), ignore_unknown_fields=True)


def _url_safe(payload: Any) -> Any:
    """protobuf writes "+" and "/" in bytes, but reads them with a decoder that will drop both."""
    match payload:
        case {"traceId": str(trace_id)}:
            return payload | {"traceId": trace_id.replace("+", "-").replace("/", "_")}
    return payload
