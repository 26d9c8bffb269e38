"""Shows an OpenTelemetry SDK's spans from the moment they start."""

from collections.abc import Sequence
from typing import Self

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.trace import Status

from pilothouse.client import Client, ClientConfig
from pilothouse.client.span import SPAN_BYTES
from pilothouse.model.spans import Attr
from pilothouse.model.text import clean


class LiveSpanProcessor(SpanProcessor):
    """Add it to a `TracerProvider`, in place of an exporter to Pilothouse or beside others.

    Spans are masked, spooled and resent like the client's own. Give a `client`, whose session
    they then join, or the arguments for a new one.
    """

    def __init__(
        self,
        client: Client | None = None,
        *,
        server_addr: str | None = None,
        token: str | None = None,
        config: ClientConfig | None = None,
    ) -> None:
        self._owns_client = client is None
        self.client = client or Client(server_addr=server_addr, token=token, config=config)

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if span.context.trace_flags.sampled:
            self.client.write_sized(_Record(span, self.client.session_id, 0), 2 * SPAN_BYTES)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            texts = (value for value in (span.attributes or {}).values() if type(value) is str)
            record = _Record(span, self.client.session_id, span.end_time or 1)
            self.client.write_sized(record, 2 * SPAN_BYTES + sum(map(len, texts)))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self.client.flush(timeout_millis / 1000)

    def shutdown(self) -> None:
        if self._owns_client:
            self.client.close()
        else:
            self.client.flush()


class _Record:
    """A span's start or end.

    A running span is read only when it is sent. By then it has the attributes that most
    instrumentation sets just after starting it, which say what kind it is and whose.
    """

    __slots__ = ("_session_id", "_span", "end_ns", "parent_id", "span_id", "trace_id")

    def __init__(self, span: ReadableSpan, session_id: str | None, end_ns: int) -> None:
        self._span = span
        self._session_id = session_id
        self.trace_id: bytes = span.context.trace_id.to_bytes(16)
        self.span_id: bytes = span.context.span_id.to_bytes(8)
        local_parent = span.parent and not span.parent.is_remote
        self.parent_id = span.parent.span_id.to_bytes(8) if span.parent and local_parent else b""
        self.end_ns = end_ns

    @property
    def session_id(self) -> str:
        return str((self._span.attributes or {}).get(Attr.SESSION) or self._session_id or "")

    @classmethod
    def to_otlp(cls, records: Sequence[Self]) -> bytes:
        return encode_spans([record._snapshot() for record in records]).SerializeToString()

    def _snapshot(self) -> ReadableSpan:
        span = self._span
        attributes = {Attr.SESSION: self._session_id} if self._session_id else {}
        given = span.attributes.copy() if span.attributes else {}  # type: ignore[attr-defined]
        for key, value in given.items():
            attributes[clean(key)] = clean(value) if isinstance(value, str) else value
        description = span.status.description
        return ReadableSpan(
            clean(span.name),
            span.context,
            span.parent,
            span.resource,
            attributes,
            span.events,
            span.links,
            span.kind,
            status=Status(span.status.status_code, description and clean(description)),
            start_time=span.start_time,
            end_time=self.end_ns or None,
            instrumentation_scope=span.instrumentation_scope,
        )
