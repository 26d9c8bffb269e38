"""Sends a run's spans to any OTLP backend, through the stock exporters."""

import asyncio
import os
import threading
from collections.abc import Sequence
from importlib import import_module

from opentelemetry.proto.trace.v1 import trace_pb2
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

from pilothouse.client.conventions import attributes_of, storable
from pilothouse.client.process import process
from pilothouse.model.errors import MissingExtra, UsageError
from pilothouse.model.masking import Masker
from pilothouse.model.spans import AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import SpanSink

#: The stock queue of 2,048 overflows in an ordinary burst.
QUEUE_SPANS = 131_072

_PROTOCOLS = {"http/protobuf": "http", "grpc": "grpc"}
_SCOPE = InstrumentationScope("pilothouse")
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
# Phoenix, and others that follow OpenInference, go by this instead of the GenAI operation.
_OPENINFERENCE_KINDS = {SpanKind.AGENT: "AGENT", SpanKind.LLM: "LLM", SpanKind.TOOL: "TOOL"}


class OTLPSink(SpanSink):
    """Exports each finished span, masked, as the `OTEL_EXPORTER_OTLP_*` variables say.

    `name` replaces `OTEL_SERVICE_NAME`. Events are not exported: OTLP has no form for them.
    """

    def __init__(
        self,
        *,
        name: str | None = None,
        mask_patterns: Sequence[str] = (),
        capture_content: bool = True,
    ) -> None:
        self._masker = Masker(mask_patterns, capture_content=capture_content)
        self._resource = Resource.create({"service.name": name} if name else {})
        self._exporter_class = _exporter_class()
        self._lock = threading.RLock()
        self._processor: BatchSpanProcessor | None = None
        self._open()

    def write(self, event: Event) -> None:
        pass

    def write_span(self, span: SpanRecord) -> None:
        if span.end_ns:
            (self._processor or self._open()).on_end(_Finished(span))

    async def close(self) -> None:
        """Export what is queued, for at most 30 s. A later span opens the exporter again."""
        await asyncio.to_thread(self._exiting)

    def _open(self) -> BatchSpanProcessor:
        with self._lock:
            if self._processor is None:
                process.residents.add(self)
                process.hook_worker_exit()
                self._processor = BatchSpanProcessor(
                    _Translator(self._exporter_class(), self._masker, self._resource),
                    max_queue_size=None if "OTEL_BSP_MAX_QUEUE_SIZE" in os.environ else QUEUE_SPANS,
                )
            return self._processor

    def _exiting(self) -> None:
        with self._lock:
            processor, self._processor = self._processor, None
        if processor:
            processor.shutdown()  # type: ignore[no-untyped-call]

    def _forked(self) -> None:
        self._lock, self._processor = threading.RLock(), None


class _Finished(ReadableSpan):
    """Carries a record through the stock queue, so that its caller does not pay to convert it."""

    def __init__(self, record: SpanRecord) -> None:
        self.record = record

    @property
    def context(self) -> SpanContext:
        return _context(self.record.trace_id, self.record.span_id)


class _Translator(SpanExporter):
    def __init__(self, exporter: SpanExporter, masker: Masker, resource: Resource) -> None:
        self._exporter = exporter
        self._masker = masker
        self._resource = resource

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        records = [storable(span.record) for span in spans if isinstance(span, _Finished)]
        return self._exporter.export([self._readable(record) for record in records])

    def shutdown(self) -> None:
        self._exporter.shutdown()

    def _readable(self, record: SpanRecord) -> ReadableSpan:
        attributes = attributes_of(record)
        attributes["openinference.span.kind"] = _OPENINFERENCE_KINDS.get(record.kind, "CHAIN")
        name, error = self._mask(record, attributes)
        status = Status(StatusCode.OK if record.status is SpanStatus.OK else StatusCode.UNSET)
        return ReadableSpan(
            name,
            _context(record.trace_id, record.span_id),
            _context(record.trace_id, record.parent_id) if record.parent_id else None,
            self._resource,
            attributes,
            status=Status(StatusCode.ERROR, error) if record.status is SpanStatus.ERROR else status,
            start_time=record.start_ns,
            end_time=record.end_ns,
            instrumentation_scope=_SCOPE,
        )

    def _mask(self, record: SpanRecord, attributes: dict[str, AttributeValue]) -> tuple[str, str]:
        """Mask `attributes` in place, and return the masked name and error."""
        texts = trace_pb2.Span(name=record.name, status=trace_pb2.Status(message=record.error))
        worded = {key: value for key, value in attributes.items() if isinstance(value, str)}
        add = texts.attributes.add
        for key, value in worded.items():
            add(key=key).value.string_value = value
        if not self._masker.suspects(texts.SerializeToString()):
            return record.name, record.error
        self._masker.mask(texts)
        for key in worded:
            del attributes[key]
        for attribute in texts.attributes:
            if attribute.value.HasField("string_value"):
                attributes[attribute.key] = attribute.value.string_value
        return texts.name, texts.status.message


def _context(trace_id: bytes, span_id: bytes) -> SpanContext:
    return SpanContext(int.from_bytes(trace_id), int.from_bytes(span_id), False, _SAMPLED)


def _exporter_class() -> type[SpanExporter]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL")
    given = ((name, os.environ.get(name, "").strip().lower()) for name in names)
    name, protocol = next((pair for pair in given if pair[1]), ("", "http/protobuf"))
    if protocol not in _PROTOCOLS:
        raise UsageError(f"{name} is {protocol!r}. Choose from: {', '.join(_PROTOCOLS)}.")
    try:
        module = f"opentelemetry.exporter.otlp.proto.{_PROTOCOLS[protocol]}.trace_exporter"
        exporter: type[SpanExporter] = import_module(module).OTLPSpanExporter
    except ModuleNotFoundError as error:
        extra = "grpc" if protocol == "grpc" else "otel"
        raise MissingExtra(f"Exporting over {protocol}", extra) from error
    return exporter
