"""OTLP attribute values as plain Python."""

import base64
import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

import orjson
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from pilothouse.model.text import shorten, to_text
from pilothouse.otlp.dialects import Source

MAX_NAME = 256
_OPENS = re.compile(r"\s*[\[{]")
_MAX_JSON_DEPTH = 150


def plain(value: AnyValue) -> Any:
    """A value that strict JSON can hold: bytes as base64, NaN and infinities by name."""
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value
        case "int_value":
            return value.int_value
        case "bool_value":
            return value.bool_value
        case "double_value":
            number = value.double_value
            return number if math.isfinite(number) else name_of(number)
        case "array_value":
            return [plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return as_dict(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return None


def name_of(number: float) -> str:
    """How protobuf's JSON spells a number that is not finite."""
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def as_dict(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    return {attribute.key: plain(attribute.value) for attribute in attributes}


def parsed(value: Any) -> Any:
    """The object or array that a string spells in JSON. Anything else, as it is."""
    if isinstance(value, str) and _OPENS.match(value):
        try:
            document = orjson.loads(value)
            if value.count("[") + value.count("{") > _MAX_JSON_DEPTH:
                _check_depth(document)
        except orjson.JSONDecodeError, orjson.JSONEncodeError:
            return value
        return document
    return value


def _check_depth(document: Any) -> None:
    """Serialisers give up at 255 levels, some of which the reply around a document takes."""
    for _ in range(255 - _MAX_JSON_DEPTH):
        document = [document]
    orjson.dumps(document)


def dig(value: Any, *path: str) -> Any:
    """What lies at `path`, looking inside JSON held in strings; None if nothing does."""
    for key in path:
        value = parsed(value)
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(attributes: Mapping[str, Any], sources: Iterable[Source]) -> Any:
    """The value of the first source that has one."""
    for source in sources:
        if isinstance(source, str):
            value = attributes.get(source)
        else:
            value = dig(attributes.get(source[0]), *source[1:])
        if value is not None and value != "":
            return value
    return None


def label(value: object, limit: int = MAX_NAME) -> str:
    """Any value as short text that every database can hold."""
    return shorten(to_text(value), limit).replace("\0", "\ufffd")


def unpacked(raw: bytes) -> Any:
    """A serialised `AnyValue` as plain Python."""
    value = AnyValue.FromString(raw)
    return value.string_value or plain(value)
