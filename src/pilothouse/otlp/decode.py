"""An OTLP request's body in; masked, valid spans and the reasons for any others out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.otlp import jsonform, wire
from pilothouse.otlp.problems import (
    MAX_NESTING,
    MAX_ORIGIN_BYTES,
    MAX_ORIGINS_BYTES,
    BadRequest,
    Rejections,
    check_count,
    check_grain,
)
from pilothouse.otlp.reader import InvalidSpan, Reader
from pilothouse.otlp.repair import repaired
from pilothouse.otlp.rows import SpanRow
from pilothouse.otlp.wire import Origin

_DAMAGED = f"it is damaged, or its attributes nest more than {MAX_NESTING} deep"


@dataclass(slots=True)
class Decoded:
    rows: list[SpanRow] = field(default_factory=list)
    #: For each row, its origin and its masked, serialised `Span`. `wire.pack` makes a request.
    spans: list[tuple[Origin, bytes]] = field(default_factory=list)
    rejected: Rejections = field(default_factory=Rejections)
    #: The request itself, for as long as it holds exactly `spans`. It spares packing them again.
    packed: bytes | None = None

    def replace(self, index: int, span: bytes) -> None:
        self.spans[index], self.packed = (self.spans[index][0], span), None

    def gather_traces(self) -> None:
        """Bring each trace's spans together, keeping their order."""
        places: dict[bytes, list[int]] = {}
        for index, row in enumerate(self.rows):
            places.setdefault(row.trace_id, []).append(index)
        order = [index for some in places.values() for index in some]
        self.rows, self.spans = [self.rows[i] for i in order], [self.spans[i] for i in order]
        self.packed = None


def decode_traces(body: bytes, *, json: bool = False, masker: Masker, prices: Prices) -> Decoded:
    """Read an uncompressed `ExportTraceServiceRequest`. Raises `BadRequest` if it is not one."""
    decoded = Decoded()
    if json:
        body = jsonform.read_traces(body, decoded.rejected)
    groups, as_sent = records(body, ExportTraceServiceRequest, Span, masker, decoded.rejected)
    for origin, spans in groups:
        read = Reader(origin, prices).row
        for span in spans:
            try:
                decoded.rows.append(read(span))
            except InvalidSpan as problem:
                decoded.rejected.add(Span.FromString(span).name, str(problem))
            else:
                decoded.spans.append((origin, span))
    decoded.packed = body if as_sent and not decoded.rejected.count else None
    return decoded


def records(
    body: bytes, request: type[Message], record: type[Message], masker: Masker, rejected: Rejections
) -> tuple[list[tuple[Origin, list[bytes]]], bool]:
    """A request's spans or log records by origin, each well formed and masked.

    With them comes whether they needed neither repair nor masking.
    """
    check_grain(body, json=False)
    groups, count, repeated = [], 0, 0
    try:
        for origin, found in wire.groups(body):
            check_count(count := count + len(found))
            if (size := sum(map(len, origin))) > MAX_ORIGIN_BYTES:
                for _ in range(len(found)):
                    rejected.add("", "its resource and scope are over 256 KiB")
            elif (repeated := repeated + size) > MAX_ORIGINS_BYTES:
                raise BadRequest("The resources, counted once for each scope, are over 64 MiB.")
            else:
                groups.append((origin, found))
        if not (sound := _parses(request, body)):
            groups = [(_repair_origin(origin, request), found) for origin, found in groups]
    except DecodeError as error:
        raise BadRequest(f"The body is not an OTLP {request.__name__} in protobuf.") from error
    suspect, kept = masker.suspects(body), []
    for origin, found in groups:
        items = list(found[:] if sound else _salvage(found, request, record, rejected))
        if suspect:
            origin = origin._replace(
                resource=masker.mask_serialised(Resource, origin.resource),
                scope=masker.mask_serialised(InstrumentationScope, origin.scope),
            )
            items = [masker.mask_serialised(record, item) for item in items]
        kept.append((origin, items))
    return kept, sound and not suspect


def _parses(kind: type[Message], data: bytes) -> bool:
    try:
        kind.FromString(data)
    except DecodeError:
        return False
    return True


def _repair_origin(origin: Origin, request: type[Message]) -> Origin:
    origin = Origin(
        repaired(Resource, origin.resource), repaired(InstrumentationScope, origin.scope)
    )
    request.FromString(wire.pack([(origin, b"")]))
    return origin


def _salvage(
    items: Sequence[bytes], request: type[Message], record: type[Message], rejected: Rejections
) -> Iterator[bytes]:
    for item in items:
        try:
            if not _parses(record, item):
                item = repaired(record, item)
            # Nesting is counted from the request, where it must fit again when it is exported.
            request.FromString(wire.pack([(Origin(), item)]))
        except DecodeError:
            rejected.add("", _DAMAGED)
        else:
            yield item
