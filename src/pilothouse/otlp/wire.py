"""OTLP's bytes, read only as deep as the job needs.

The messages here have the same wire format as OTLP's own. They leave spans and attribute values
as bytes, so a span is stored as it came and a long prompt is never turned into a Python string.
Log requests have the same outer shape as trace requests, so `pack` and `unpack` serve both.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto

# Message -> field -> (number, type). A type in a list is repeated.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Request": {"resources": (1, ["Resource"])},
    "Resource": {"resource": (1, "bytes"), "scopes": (2, ["Scope"]), "schema": (3, "bytes")},
    "Scope": {"scope": (1, "bytes"), "records": (2, ["bytes"]), "schema": (3, "bytes")},
    "Status": {"code": (3, "int32")},
    "Span": {
        "trace_id": (1, "bytes"),
        "span_id": (2, "bytes"),
        "parent_id": (4, "bytes"),
        "name": (5, "string"),
        "kind": (6, "int32"),
        "start": (7, "fixed64"),
        "end": (8, "fixed64"),
        "attributes": (9, ["Span.AttributesEntry"]),
        "events": (11, ["bytes"]),
        "status": (15, "Status"),
        "flags": (16, "fixed32"),
    },
}


def _describe(message: descriptor_pb2.DescriptorProto, fields: dict[str, Any]) -> None:
    for name, (number, kind) in fields.items():
        field = message.field.add(name=name, number=number, label=_Field.LABEL_OPTIONAL)
        if isinstance(kind, list):
            field.label, kind = _Field.LABEL_REPEATED, kind[0]
        if kind.islower():
            field.type = getattr(_Field, f"TYPE_{kind.upper()}")
        else:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"


def _build(*names: str) -> list[Any]:
    file = descriptor_pb2.FileDescriptorProto(name="shallow.proto", syntax="proto3")
    for name, fields in _SCHEMA.items():
        _describe(message := file.message_type.add(name=name), fields)
        if name == "Span":  # A list of KeyValue is, on the wire, a map.
            entry = message.nested_type.add(name="AttributesEntry", options={"map_entry": True})
            _describe(entry, {"key": (1, "string"), "value": (2, "bytes")})
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(file.SerializeToString())
    return [message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in names]


ShallowRequest, ShallowSpan = _build("Request", "Span")


class Origin(NamedTuple):
    """Who sent a span or log record: its serialised `Resource` and `InstrumentationScope`."""

    resource: bytes = b""
    scope: bytes = b""
    resource_schema: bytes = b""
    scope_schema: bytes = b""


def groups(request: bytes) -> Iterator[tuple[Origin, Sequence[bytes]]]:
    """A request's serialised spans or log records, in order, by origin."""
    for resource in ShallowRequest.FromString(request).resources:
        sender, schema = resource.resource, resource.schema
        for scope in resource.scopes:
            if records := scope.records:
                yield Origin(sender, scope.scope, schema, scope.schema), records


def unpack(request: bytes) -> list[tuple[Origin, bytes]]:
    """A request's serialised spans or log records, in order."""
    return [(origin, record) for origin, records in groups(request) for record in records[:]]


def pack(records: Iterable[tuple[Origin, bytes]]) -> bytes:
    """The request that `unpack` would take apart into these, in the same order."""
    request, last = ShallowRequest(), None
    for origin, record in records:
        if origin != last:
            last = origin
            group = request.resources.add(resource=origin.resource, schema=origin.resource_schema)
            append = group.scopes.add(scope=origin.scope, schema=origin.scope_schema).records.append
        append(record)
    packed: bytes = request.SerializeToString()
    return packed
