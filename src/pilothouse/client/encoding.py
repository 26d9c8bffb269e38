"""Records to masked, encoded parcels."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from google.protobuf.message import Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pilothouse.client.config import ClientConfig
from pilothouse.client.conventions import attributes_of, resource_of, storable
from pilothouse.client.oversize import MAX_RECORD_BYTES, fit
from pilothouse.client.records import Cargo, ForeignSpan, Parcel
from pilothouse.model.masking import Masker
from pilothouse.model.spans import SpanRecord, SpanStatus
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import Batch


class Encoder:
    def __init__(self, config: ClientConfig, name: str, framework: str) -> None:
        self._masker = Masker(config.mask_patterns, capture_content=config.capture_content)
        self._empty = ExportTraceServiceRequest()
        own = self._empty.resource_spans.add()
        for key, value in resource_of(name, framework).items():
            own.resource.attributes.add(key=key).value.string_value = value
        own.scope_spans.add().scope.name = "pilothouse"

    def events(self, events: list[Event]) -> Parcel:
        batch = Batch(events=events)
        return Parcel(Cargo.EVENTS, self._seal(batch, batch.events), _tally(events))

    def spans(self, spans: list[SpanRecord | ForeignSpan]) -> Parcel:
        request = ExportTraceServiceRequest()
        if own := [span for span in spans if isinstance(span, SpanRecord)]:
            request.CopyFrom(self._empty)
            encoded = request.resource_spans[0].scope_spans[0].spans
            for record in own:
                span = encoded.add()
                try:
                    _fill(span, record)
                except TypeError, ValueError:  # rare, so not worth checking each value for
                    span.Clear()
                    _fill(span, storable(record))
        foreign = [span for span in spans if not isinstance(span, SpanRecord)]
        for kind, records in groupby(foreign, lambda span: type(span)):
            request.MergeFromString(kind.to_otlp(list(records)))
        return Parcel(Cargo.SPANS, self._seal(request, _parts(request)), _tally(spans))

    def _seal(self, message: Message, parts: Iterable[Message]) -> bytes:
        """Serialise `message`, after masking and cutting those of its parts that need it."""
        payload = message.SerializeToString()
        if len(payload) <= MAX_RECORD_BYTES and not self._masker.suspects(payload):
            return payload
        for part in parts:
            if self._masker.suspects(part.SerializeToString()):
                self._masker.mask(part)
            fit(part)  # second, since half a secret would not be recognised
        return message.SerializeToString()


def _parts(request: ExportTraceServiceRequest) -> Iterator[Message]:
    for of_resource in request.resource_spans:
        yield of_resource.resource
        for of_scope in of_resource.scope_spans:
            yield of_scope.scope
            yield from of_scope.spans


def _tally(records: Iterable[Event | SpanRecord | ForeignSpan]) -> Counter[str]:
    return Counter([str(record.session_id) for record in records])


def _fill(span: Span, record: SpanRecord) -> None:
    span.trace_id = record.trace_id
    span.span_id = record.span_id
    span.parent_span_id = record.parent_id
    span.name = record.name
    span.kind = Span.SPAN_KIND_INTERNAL
    span.start_time_unix_nano = record.start_ns
    span.end_time_unix_nano = record.end_ns
    if record.status is SpanStatus.OK:
        span.status.code = Status.STATUS_CODE_OK
    elif record.status is SpanStatus.ERROR:
        span.status.code = Status.STATUS_CODE_ERROR
        span.status.message = record.error
    add = span.attributes.add
    for key, value in attributes_of(record).items():
        if isinstance(value, str):
            add(key=key).value.string_value = value
        elif isinstance(value, bool):
            add(key=key).value.bool_value = value
        elif isinstance(value, int):
            add(key=key).value.int_value = value
        else:
            add(key=key).value.double_value = value
