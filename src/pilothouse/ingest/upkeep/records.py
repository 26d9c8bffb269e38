"""What only a span's record says: why it failed, and its facets."""

import re
from collections.abc import Collection
from functools import lru_cache

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Connection

from pilothouse.ingest.upkeep.ended import Change
from pilothouse.otlp.classify import failure
from pilothouse.otlp.dialects import FACETS
from pilothouse.otlp.rows import FACETED
from pilothouse.otlp.values import label, unpacked
from pilothouse.otlp.wire import ShallowSpan
from pilothouse.store.queries import blocks

_MAX_CAUSE = 160
_REMEMBERED = 50_000
#: What differs between two errors of one cause: addresses, quoted values other than plain
#: names, ids, and numbers other than HTTP's error codes.
_VARYING = re.compile(
    r"""\w+://\S+|(?<!\w)(['"])(?![A-Za-z_]+\1)[^'"]{1,80}\1"""
    r"|(?<![\w.-])(?![45]\d\d\b(?![.-]\w| ?ms))[\w.-]*\d[\w-]*"
)


def error_text(span: Span) -> str:
    """A failed span's error type and the first line of its message."""
    kind, message, _ = failure(span)
    line = message.strip()[:1000].partition("\n")[0]
    return label(line if line.startswith(kind) else f"{kind}: {line}" if line else kind, 1000)


class Records:
    """By number. They are kept, since a small trace is counted again each time that it grows."""

    def __init__(self) -> None:
        self.causes: dict[int, str] = {}
        self.facets: dict[int, tuple[tuple[str, str], ...]] = {}

    def learn(self, db: Connection, changes: Collection[Change]) -> None:
        if len(self.causes) + len(self.facets) > _REMEMBERED:
            self.causes, self.facets = {}, {}
        failed = {span.record for change in changes for span in change.failures}
        faceted = {
            span.record for change in changes for span in change.added if span.flags & FACETED
        }
        wanted = failed.difference(self.causes) | faceted.difference(self.facets)
        for number, (_, raw) in blocks.fetch(db, wanted):
            if number in faceted:
                found = ShallowSpan.FromString(raw).attributes
                values = [found.get(key, b"") for key in FACETS.values()]
                read = _facets if sum(map(len, values)) < 1024 else _facets.__wrapped__
                self.facets[number] = read(*values)
            if number in failed:
                try:
                    span = Span.FromString(raw)
                except DecodeError:  # Ingest reads only part of a span.
                    span = Span()
                self.causes[number] = _cause(error_text(span))


@lru_cache(1024)
def _facets(*values: bytes) -> tuple[tuple[str, str], ...]:
    pairs = zip(FACETS, values, strict=True)
    return tuple((facet, name) for facet, raw in pairs if (name := _name(raw)))


def _name(raw: bytes) -> str:
    try:
        return label(unpacked(raw) or "")
    except DecodeError:
        return ""


def _cause(error: str) -> str:
    kind, colon, message = error[: 2 * _MAX_CAUSE].partition(": ")
    if not colon or " " in kind:
        kind, colon, message = "", "", kind + colon + message
    return (kind + colon + _VARYING.sub("…", message))[:_MAX_CAUSE]
