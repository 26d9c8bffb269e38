"""A serialised span in, its narrow row out. This runs for every span, so it remembers a lot."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any

from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK, Span, Status

from pilothouse.model.prices import Prices
from pilothouse.model.session_ids import stored_id
from pilothouse.model.spans import Attr, SpanKind, SpanStatus
from pilothouse.model.text import to_text
from pilothouse.model.usage import Tokens
from pilothouse.otlp import classify, dialects
from pilothouse.otlp.rows import ENTRY, REMOTE, SpanRow
from pilothouse.otlp.values import as_dict, first, label, unpacked
from pilothouse.otlp.wire import Origin, ShallowSpan

#: Far above any real call, and low enough that sums of them fit 64 bits.
MAX_COUNT = 10**11
_MAX_TIME = 2**63 - 1
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_ERROR, _CLIENT, _OK = Status.STATUS_CODE_ERROR, Span.SPAN_KIND_CLIENT, SpanStatus.OK
_WANTED = classify.KEYS.union(dialects.SESSION, *dialects.USAGE, [Attr.CANCELLED])


class InvalidSpan(ValueError):
    """One span can't be stored. The rest of its request can."""


def labels(origin: Origin) -> dict[str, str]:
    """The sender's resource attributes, as a session's labels."""
    attributes = as_dict(Resource.FromString(origin.resource).attributes)
    return {label(key): label(value) for key, value in attributes.items()}


class _Memo[K, V](dict[K, V]):
    """Computes what it lacks. It keeps only small keys, and starts again when it is full."""

    def __init__(self, compute: Callable[[K], V], size: Callable[[Any], int] = len) -> None:
        self._compute, self._size = compute, size

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if self._size(key) <= 1024:
            if len(self) >= 8192:
                self.clear()
            self[key] = value
        return value


@lru_cache(maxsize=1024)
class _Layout:
    """Where to look in spans that have a given set of attributes."""

    def __init__(self, present: frozenset[str]) -> None:
        self.keys = tuple(present & classify.KEYS - dialects.PRESENCE_ONLY)
        self.values: Callable[[Any], tuple[bytes, ...]] = (
            itemgetter(*self.keys)
            if len(self.keys) > 1
            else lambda attributes: tuple(attributes[key] for key in self.keys)
        )
        self.also = dict.fromkeys(present & dialects.PRESENCE_ONLY, "present")
        self.classifier = classify.Classifier(present)
        self.sessions = [key for key in dialects.SESSION if key in present]
        *counts, self.cost = [
            next((k for k in keys if k in present), "") for keys in dialects.USAGE
        ]
        #: Each count of tokens that is there: its place in `Tokens`, and its attribute.
        self.counts = [(place, key) for place, key in enumerate(counts) if key]
        self.charged = bool(self.counts or self.cost)
        self.cancellable = Attr.CANCELLED in present


def _classified(key: tuple[Any, str, str, tuple[bytes, ...]]) -> classify.Facts:
    layout, service, name, values = key
    known = dict(zip(layout.keys, map(_VALUES.__getitem__, values), strict=True)) | layout.also
    facts: classify.Facts = layout.classifier.facts(name, known, service)
    return facts


def _amount(raw: bytes) -> float | None:
    try:
        amount = float(unpacked(raw))
    except TypeError, ValueError:
        return None
    return amount if 0 <= amount <= MAX_COUNT else None


def _sender(resource: bytes) -> tuple[str, str]:
    """A resource's service, and the session that it names."""
    attributes = as_dict(Resource.FromString(resource).attributes)
    service = label(attributes.get("service.name")) or "unknown_service"
    return service, stored_id(to_text(first(attributes, dialects.SESSION)))


_LAYOUTS = _Memo[tuple[str, ...], _Layout](
    lambda keys: _Layout(_WANTED.intersection(keys)), lambda keys: len("".join(keys))
)
_VALUES = _Memo(unpacked, lambda raw: 8 * len(raw))  # Only short ones repeat.
_FACTS = _Memo(_classified, lambda key: 2 * (len(key[2]) + sum(map(len, key[3]))))
_SESSIONS = _Memo[bytes, str](lambda raw: stored_id(to_text(unpacked(raw))))
_COUNTS = _Memo[bytes, int](lambda raw: int(_amount(raw) or 0))
_SENDERS = _Memo(_sender)


def facts_of(span: Any, origin: Origin) -> classify.Facts:
    """Those of a `ShallowSpan`, for a caller that needs no whole row."""
    layout = _LAYOUTS[tuple(attributes := span.attributes)]
    return _FACTS[layout, _SENDERS[origin.resource][0], span.name, layout.values(attributes)]


class Reader:
    """Reads the spans of one origin."""

    def __init__(self, origin: Origin, prices: Prices) -> None:
        self._service, self._session = _SENDERS[origin.resource]
        self._prices = prices

    def row(self, raw: bytes) -> SpanRow:
        span = ShallowSpan.FromString(raw)
        trace_id, span_id, parent_id = span.trace_id, span.span_id, span.parent_id
        if len(trace_id) != 16 or trace_id == _NO_TRACE:
            raise InvalidSpan("its trace id must be 16 bytes (32 hex digits), not all zero")
        if len(span_id) != 8 or span_id == _NO_SPAN:
            raise InvalidSpan("its span id must be 8 bytes (16 hex digits), not all zero")
        if len(parent_id) != 8 or parent_id in (_NO_SPAN, span_id):
            parent_id = b""
        end = span.end
        start = span.start or end
        if not 0 < start <= _MAX_TIME or end > _MAX_TIME:
            raise InvalidSpan("its times must be nanoseconds since 1970")

        attributes = span.attributes
        layout = _LAYOUTS[tuple(attributes)]
        facts = _FACTS[layout, self._service, span.name, layout.values(attributes)]

        session = self._session
        for source in layout.sessions:
            if named := _SESSIONS[attributes[source]]:
                session = named
                break

        status = _OK
        if not end:
            status = SpanStatus.WAITING if facts.kind is SpanKind.HUMAN else SpanStatus.RUNNING
        elif layout.cancellable and unpacked(attributes[Attr.CANCELLED]):
            status = SpanStatus.CANCELLED
        elif span.status.code == _ERROR:
            status = classify.status_of_failed(raw)
        if 0 < end < start:
            end = start

        row = SpanRow(trace_id, span_id, parent_id, start, end, status, session, *facts)
        if span.flags & SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK:
            row.flags |= ENTRY
        if layout.charged:
            self._charge(row, layout, attributes)
            if span.kind == _CLIENT:
                row.flags |= REMOTE
        return row

    def _charge(self, row: SpanRow, layout: Any, attributes: Mapping[str, bytes]) -> None:
        counts = [0, 0, 0, 0]
        for place, key in layout.counts:
            counts[place] = _COUNTS[attributes[key]]
        if (cached := counts[2] + counts[3]) > counts[0]:
            counts[0] += cached  # Anthropic's own counts leave the cache out.
        row.input_tokens, row.output_tokens, row.cache_read_tokens, row.cache_write_tokens = counts
        tokens, stated = Tokens(*counts), _amount(attributes[layout.cost]) if layout.cost else None
        if stated == 0 and layout.cost != Attr.COST_USD:
            stated = None  # Others write 0 for a price that they do not know.
        if tokens.input or tokens.output:
            row.cost_usd = self._prices.cost(
                row.model, tokens, row.provider, stated=stated, at_ns=row.start_ns
            )
        else:
            row.cost_usd = stated
