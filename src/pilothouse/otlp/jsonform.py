"""OTLP's JSON encoding, to and from protobuf.

It differs from protobuf's usual JSON in that ids are hex and enums are numbers. Protobuf's own
parser is also several times slower, and gives up on a request for one bad value.
"""

import base64
import json
import math
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

import orjson
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.text import clean, to_text
from pilothouse.otlp.problems import MAX_NESTING, BadRequest, Rejections, check_count, check_grain
from pilothouse.otlp.values import name_of

_IDS = frozenset({"trace_id", "span_id", "parent_span_id"})
#: Lists whose items are rejected one by one.
_RECORDS = frozenset({"spans", "log_records"})
#: A body past this size is parsed in the way that takes least memory, not least time.
_LARGE_BYTES = 16 * 2**20
_BAD_VALUE = (TypeError, ValueError, ArithmeticError, AttributeError)

_Setter = Callable[[Any, Any, Rejections], None]


class _Unreadable(Exception):
    """Says which field is wrong, and how."""


def read_traces(body: bytes, rejected: Rejections) -> bytes:
    """A JSON trace request as protobuf, without the spans that can't be read."""
    check_grain(body, json=True)
    document = _load_slowly(body, _shrunk) if len(body) > _LARGE_BYTES else load(body)
    return convert(document, ExportTraceServiceRequest(), rejected)


def read_logs(body: bytes, rejected: Rejections) -> bytes:
    check_grain(body, json=True)
    return convert(load(body), ExportLogsServiceRequest(), rejected)


def load(body: bytes) -> Any:
    try:
        return orjson.loads(body or b"{}")
    except orjson.JSONDecodeError:  # Real senders write NaN and half emoji, which it refuses.
        return _load_slowly(body)


def _load_slowly(body: bytes, on_object: Callable[[dict[str, Any]], Any] | None = None) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig", errors="replace"), object_hook=on_object)
    except ValueError as error:
        raise BadRequest(f"The body is not JSON: {error}.") from error
    except RecursionError as error:
        raise BadRequest(f"Attributes may nest at most {MAX_NESTING} deep.") from error


class _ReadSpan:
    """A span that was converted as soon as it was parsed."""

    __slots__ = ("serialised",)

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised


def _shrunk(source: dict[str, Any]) -> Any:
    """Parsed JSON takes several times the memory of the protobuf that it stands for."""
    if "startTimeUnixNano" not in source or "spanId" not in source:
        return source
    try:
        _fill(span := Span(), source, Rejections())
    except _Unreadable:
        return source  # It fails again in its place, where it is counted.
    return _ReadSpan(span.SerializeToString())


def convert(document: Any, request: Message, rejected: Rejections) -> bytes:
    """Fill `request` from parsed JSON, and serialise it."""
    try:
        _fill(request, document, rejected)
    except _Unreadable as error:
        raise BadRequest(f"The body is not an OTLP {type(request).__name__}: {error}.") from error
    return request.SerializeToString()


def write(message: Message) -> dict[str, Any]:
    """Any OTLP message in OTLP's JSON form."""
    return {
        field.json_name: (
            _written(field, value)
            if isinstance(value, Message | str | bytes | int | float)
            else [_written(field, item) for item in value]
        )
        for field, value in message.ListFields()
    }


def _written(field: FieldDescriptor, value: Any) -> Any:
    if isinstance(value, Message):
        return write(value)
    if isinstance(value, bytes):
        return value.hex() if field.name in _IDS else base64.b64encode(value).decode()
    if isinstance(value, float) and not math.isfinite(value):
        return name_of(value)
    return str(value) if field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64) else value


def _fill(message: Any, source: Any, rejected: Rejections) -> None:
    if not isinstance(source, dict):
        raise _Unreadable(f"a {message.DESCRIPTOR.name} must be a JSON object")
    if not source:
        message.SetInParent()
    setters = _setters(message.DESCRIPTOR)
    for key, value in source.items():
        if value is not None and (setter := setters.get(key)):
            try:
                setter(message, value, rejected)
            except BadRequest:
                raise
            except _BAD_VALUE as error:
                expected = "hex digits" if key.endswith(("Id", "_id")) else "of the right type"
                raise _Unreadable(f"{key} is not {expected}") from error


@cache
def _setters(descriptor: Descriptor) -> dict[str, _Setter]:
    return {key: _setter(f) for f in descriptor.fields for key in (f.name, f.json_name)}


def _setter(field: FieldDescriptor) -> _Setter:
    name = field.name
    if name == "attributes":
        return lambda message, items, _: _attributes(message.attributes, items, 1)
    if name == "body":
        return lambda message, value, _: _any_value(message.body, value, 1)
    if field.message_type and field.has_presence:
        return lambda message, value, rejected: _fill(getattr(message, name), value, rejected)
    if field.message_type:
        return lambda message, items, rejected: _list(message, name, items, rejected)
    read = _scalar(field)
    return lambda message, value, _: setattr(message, name, read(value))


def _scalar(field: FieldDescriptor) -> Callable[[Any], Any]:
    if field.name in _IDS:
        return _id
    if field.enum_type:
        names = {value.name: value.number for value in field.enum_type.values}
        return lambda value: names[value] if value in names else _integer(value)
    return to_text if field.type == field.TYPE_STRING else _integer


def _id(text: str) -> bytes:
    # Protobuf's own printer writes ids in base64, whose padding hex never has.
    return base64.b64decode(text, validate=True) if text.endswith("=") else bytes.fromhex(text)


def _integer(value: Any) -> int:
    try:
        return value if type(value) is int else int(str(value))
    except ValueError:
        number = Decimal(str(value))  # such as "1e3" or 25.0
        if number.adjusted() > 20 or number != number.to_integral_value():
            raise
        return int(number)


def _list(message: Any, name: str, items: Any, rejected: Rejections) -> None:
    if not isinstance(items, list):
        raise TypeError(name)
    if name in _RECORDS:
        check_count(rejected.count + len(items))
    target = getattr(message, name)
    for item in items:
        try:
            if type(item) is _ReadSpan and name == "spans":
                target.add().MergeFromString(item.serialised)
                item.serialised = b""
            else:
                _fill(target.add(), item, rejected)
        except _Unreadable as error:
            if name not in _RECORDS:
                raise
            del target[-1]
            rejected.add("", str(error))


def _attributes(target: Any, items: Any, depth: int) -> None:
    add = target.add
    for item in items:
        try:  # Nearly every attribute is well-formed text.
            key, text = item["key"], item["value"].get("stringValue")
            slot = add(key=key if key.isascii() else clean(key)).value
        except (KeyError, *_BAD_VALUE):
            text, slot = None, add(key=to_text(item.get("key"))).value
        if text is None:
            _any_value(slot, item.get("value"), depth)
        else:
            try:
                slot.string_value = text
            except _BAD_VALUE:
                slot.string_value = to_text(text)


def _any_value(slot: Any, source: Any, depth: int) -> None:
    """A value that is not what its key says is kept as text."""
    if depth > MAX_NESTING:
        raise _Unreadable(f"its attributes nest more than {MAX_NESTING} deep")
    if not isinstance(source, dict):
        source = {"stringValue": source}
    for key, value in source.items():
        if value is None:
            continue
        try:
            match key:
                case "intValue" | "int_value":
                    slot.int_value = _integer(value)
                case "stringValue" | "string_value":
                    slot.string_value = to_text(value)
                case "doubleValue" | "double_value":
                    slot.double_value = float(value)
                case "boolValue" | "bool_value":
                    slot.bool_value = value
                case "arrayValue" | "array_value":
                    slot.array_value.SetInParent()
                    for item in value.get("values") or ():
                        _any_value(slot.array_value.values.add(), item, depth + 1)
                case "kvlistValue" | "kvlist_value":
                    slot.kvlist_value.SetInParent()
                    _attributes(slot.kvlist_value.values, value.get("values") or (), depth + 1)
                case "bytesValue" | "bytes_value":
                    standard = value.replace("-", "+").replace("_", "/")
                    slot.bytes_value = base64.b64decode(standard + "==")
        except _BAD_VALUE:
            slot.string_value = to_text(value)
