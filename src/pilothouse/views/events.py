"""Events as JSON."""

from typing import Any

from google.protobuf.json_format import MessageToDict

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.views.shape import Shape


class EventView(Shape):
    run_id: str
    sequence: int
    time_ms: float
    #: The payload's name, such as `task_started`.
    kind: str
    cause_id: str
    payload: dict[str, Any]


def event_view(event: Event) -> EventView:
    """An event from a later version, whose payload is not known here, has the kind `unknown`."""
    kind = event.WhichOneof("payload")
    return EventView(
        run_id=event.run_id,
        sequence=event.sequence,
        time_ms=event.time_unix_nano / 1e6,
        kind=kind or "unknown",
        cause_id=event.cause_id,
        payload=_plain(getattr(event, kind)) if kind else {},
    )


def _plain(message: Any) -> dict[str, Any]:
    """Protobuf's JSON, but with counts as numbers and ids as hex, like the rest of the API."""
    fields = MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    for name in fields:
        value = getattr(message, name)
        if isinstance(value, int | bytes):
            fields[name] = value.hex() if isinstance(value, bytes) else value
    return fields
