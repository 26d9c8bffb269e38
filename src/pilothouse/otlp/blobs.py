"""Lifts large data URIs out of spans, so that an image repeated on every turn is kept once."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

MIN_BYTES = 64 * 1024
SCHEME = "pilothouse-blob:"
_DATA_URI = re.compile(
    rf"data:[\w.+-]{{1,64}}/[\w.+-]{{1,64}};base64,[A-Za-z0-9+/=]{{{MIN_BYTES},}}", re.ASCII
)
_REFERENCE = re.compile(rf"{SCHEME}([0-9a-f]{{64}})")


def split(raw: bytes) -> tuple[bytes, dict[str, bytes]]:
    """The span with `pilothouse-blob:DIGEST` for each large data URI, and those URIs by digest."""
    blobs: dict[str, bytes] = {}

    def lift(match: re.Match[str]) -> str:
        uri = match[0].encode()
        blobs[digest := hashlib.sha256(uri).hexdigest()] = uri
        return SCHEME + digest

    if len(raw) >= MIN_BYTES and b";base64," in raw:
        raw = _substituted(raw, _DATA_URI, lift)
    return raw, blobs


def join(raw: bytes, lookup: Callable[[str], bytes | None]) -> bytes:
    """The span as it was before `split`. A reference that `lookup` does not know is left."""

    def restore(match: re.Match[str]) -> str:
        uri = lookup(match[1])
        return uri.decode() if uri else match[0]

    return _substituted(raw, _REFERENCE, restore) if SCHEME.encode() in raw else raw


def media(blob: bytes) -> tuple[str, bytes]:
    """The media type that its sender claimed for a blob, and its decoded bytes."""
    head, _, data = blob.partition(b";base64,")
    data = data.replace(b"=", b"")
    whole = data[:-1] if len(data) % 4 == 1 else data  # An exporter may have cut it short.
    return head.removeprefix(b"data:").decode(), base64.b64decode(whole + b"==")


def _substituted(raw: bytes, pattern: re.Pattern[str], by: Callable[[re.Match[str]], str]) -> bytes:
    span = Span.FromString(raw)
    holders: Iterable[Iterable[KeyValue]] = [span.attributes, *(e.attributes for e in span.events)]
    values = [attribute.value for attributes in holders for attribute in attributes]
    for value in values:
        if text := value.string_value:
            value.string_value = pattern.sub(by, text)
        values += value.array_value.values
        values += (attribute.value for attribute in value.kvlist_value.values)
    return span.SerializeToString()
