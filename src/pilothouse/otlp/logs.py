"""The log records that carry a span's content, and how each finds its span.

They add to what a span shows and never to totals, so tokens that they repeat are not counted.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord

from pilothouse.model.masking import Masker
from pilothouse.model.text import to_text
from pilothouse.otlp import dialects, jsonform
from pilothouse.otlp.decode import records
from pilothouse.otlp.problems import Rejections
from pilothouse.otlp.values import as_dict, parsed, plain
from pilothouse.otlp.wire import Origin

_KEPT = frozenset({*dialects.MESSAGE_EVENTS, dialects.REPLY_EVENT, *dialects.ATTRIBUTE_EVENTS})


class Note(NamedTuple):
    """A span event or a log record: its name, and its attributes and body as one object."""

    name: str
    fields: dict[str, Any]
    time_ns: int


class JoinedLog(NamedTuple):
    trace_id: bytes
    #: Within the trace, the record belongs to the span whose `content.log_keys` include this.
    key: bytes
    origin: Origin
    #: The masked, serialised `LogRecord`. A resent one has the same bytes.
    raw: bytes


@dataclass(slots=True)
class DecodedLogs:
    records: list[JoinedLog] = field(default_factory=list)
    rejected: Rejections = field(default_factory=Rejections)
    #: Sound records that carry no content, or name no span.
    ignored: int = 0


def decode_logs(body: bytes, *, json: bool = False, masker: Masker) -> DecodedLogs:
    """Read an uncompressed `ExportLogsServiceRequest`. Raises `BadRequest` if it is not one."""
    decoded = DecodedLogs()
    if json:
        body = jsonform.read_logs(body, decoded.rejected)
    groups, _ = records(body, ExportLogsServiceRequest, LogRecord, masker, decoded.rejected)
    for origin, items in groups:
        for raw in items:
            record = LogRecord.FromString(raw)
            if len(record.trace_id) == 16 and any(record.trace_id) and (key := _key(record)):
                decoded.records.append(JoinedLog(record.trace_id, key, origin, raw))
            else:
                decoded.ignored += 1
    return decoded


def note(record: LogRecord) -> Note:
    fields = as_dict(record.attributes)
    if isinstance(body := parsed(plain(record.body)), dict):
        fields |= body
    name = record.event_name or to_text(fields.get("event.name"))
    time_ns = record.time_unix_nano or record.observed_time_unix_nano
    return Note(name.removeprefix("claude_code."), fields, time_ns)


def call_key(call_id: str) -> bytes:
    return b"call " + call_id[:128].encode()


def sibling_key(parent_id: bytes) -> bytes:
    return b"under " + parent_id


def _key(record: LogRecord) -> bytes:
    name, fields, _ = note(record)
    if name not in _KEPT:
        return b""
    if call_id := fields.get("tool_use_id"):
        return call_key(to_text(call_id))
    if len(record.span_id) != 8:
        return b""
    return sibling_key(record.span_id) if name in dialects.LOGS_UNDER_PARENT else record.span_id
