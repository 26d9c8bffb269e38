"""One span, with its payloads."""

from dataclasses import is_dataclass
from operator import setitem
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Row

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.model.text import shorten
from pilothouse.model.usage import Tokens
from pilothouse.otlp import blobs, content
from pilothouse.otlp.normal import Content
from pilothouse.otlp.values import as_dict
from pilothouse.store.queries.blocks import Record
from pilothouse.views.shape import Shape, millis

#: A preview cuts each text to this many characters.
PREVIEW_CHARS = 100_000


class SpanLink(Shape):
    trace_id: str
    span_id: str
    attributes: dict[str, Any]


class SpanEvent(Shape):
    name: str
    time_ms: float
    attributes: dict[str, Any]


class SpanDetail(Shape):
    span_id: str
    trace_id: str
    parent_id: str
    name: str
    kind: SpanKind
    agent: str
    status: SpanStatus
    run_id: str
    task_id: str
    start_ms: float
    end_ms: float | None
    #: Exact, as decimal strings.
    start_time_unix_nano: str
    end_time_unix_nano: str | None
    model: str
    provider: str
    tokens: Tokens
    cost_usd: float | None
    #: False where its tokens only repeat those of other spans.
    counted: bool
    content: Content
    attributes: dict[str, Any]
    resource: dict[str, Any]
    scope: str
    events: list[SpanEvent]
    links: list[SpanLink]
    #: This is a preview, and something large was left out of it.
    truncated: bool


def span_detail(
    row: Row[Any], record: Record, logs: list[bytes], wrapper: bytes | None, *, full: bool
) -> SpanDetail:
    origin, raw = record
    span = Span.FromString(raw)
    detail = SpanDetail(
        **row._asdict(),
        start_ms=row.start_ns / 1e6,
        end_ms=millis(row.end_ns),
        start_time_unix_nano=str(row.start_ns),
        end_time_unix_nano=str(row.end_ns) if row.end_ns else None,
        tokens=Tokens(
            row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens
        ),
        content=content.read(raw, SpanKind(row.own_kind), logs, wrapper),
        attributes=as_dict(span.attributes),
        resource=as_dict(Resource.FromString(origin.resource).attributes),
        scope=InstrumentationScope.FromString(origin.scope).name,
        events=[
            SpanEvent(name=e.name, time_ms=e.time_unix_nano / 1e6, attributes=as_dict(e.attributes))
            for e in span.events
        ],
        links=[
            SpanLink(
                trace_id=link.trace_id.hex(),
                span_id=link.span_id.hex(),
                attributes=as_dict(link.attributes),
            )
            for link in span.links
        ],
        truncated=False,
    )
    if row.cost_usd < 0:
        detail.cost_usd = None
    if not full:
        detail.truncated = _cut(detail) or blobs.SCHEME.encode() in raw
    return detail


def _cut(root: object) -> bool:
    """Shorten every long text in place, and say whether there was one."""
    cut, stack = False, list[Any]([root])
    while stack:
        holder = stack.pop()
        if isinstance(holder, dict | list):
            items = list(holder.items() if isinstance(holder, dict) else enumerate(holder))
        elif isinstance(holder, Shape) or is_dataclass(holder):
            items = [(name, getattr(holder, name)) for name in type(holder).__annotations__]
        else:
            continue
        for key, item in items:
            if not isinstance(item, str):
                stack.append(item)
            elif len(item) > PREVIEW_CHARS:
                put: Any = setitem if isinstance(holder, dict | list) else setattr
                put(holder, key, shorten(item, PREVIEW_CHARS))
                cut = True
    return cut
