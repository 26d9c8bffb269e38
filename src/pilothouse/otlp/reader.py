"""Applies the dialects to a serialised span, giving its narrow row."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pilothouse.model.prices import Prices
from pilothouse.model.spans import Attr, SpanKind, SpanStatus
from pilothouse.model.text import shorten, to_text
from pilothouse.model.usage import Tokens
from pilothouse.otlp import dialects
from pilothouse.otlp.dialects import Source
from pilothouse.otlp.rows import CONSTRUCTS, FAILS_PARENT, REMOTE, SpanRow
from pilothouse.otlp.values import as_dict, dig, plain
from pilothouse.otlp.wire import Origin, ShallowSpan

MAX_NAME = 256
MAX_SESSION_ID = 2048
#: Far above any real call, and low enough that sums of them fit 64 bits.
MAX_COUNT = 10**11
_MAX_TIME = 2**63 - 1
_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_ERROR, _CLIENT = Status.STATUS_CODE_ERROR, Span.SPAN_KIND_CLIENT
_OK = SpanStatus.OK


class InvalidSpan(ValueError):
    """One span can't be stored. The rest of its request can."""


class Facts(NamedTuple):
    """The part of a `SpanRow` that many spans share, in the row's order."""

    name: str
    kind: SpanKind
    agent: str
    service: str
    delegate: str
    handoff_to: str
    model: str
    provider: str
    run_id: str
    task_id: str
    benchmark_id: str
    flags: int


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


def labels(origin: Origin) -> dict[str, str]:
    """The sender's resource attributes, as a session's labels."""
    attributes = as_dict(Resource.FromString(origin.resource).attributes)
    return {label(key): label(value) for key, value in attributes.items()}


_RULES = [
    (rule, [(key, re.compile(pattern, re.DOTALL)) for key, pattern in rule.when.items()])
    for rule in dialects.KINDS
]
_FACT_KEYS = frozenset(
    {s if isinstance(s, str) else s[0] for sources in dialects.TEXT.values() for s in sources}
    | {key for rule in dialects.KINDS for key in rule.when} - {dialects.NAME}
)
_WANTED = _FACT_KEYS.union(dialects.SESSION, *dialects.USAGE, [Attr.CANCELLED])


def classify(name: str, attributes: Mapping[str, Any], service: str = "") -> Facts:
    found = {field: label(first(attributes, sources)) for field, sources in dialects.TEXT.items()}
    kind, flags = SpanKind.OTHER, 0
    for rule, conditions in _RULES:
        groups: dict[str, str] = {}
        for key, pattern in conditions:
            text = name if key == dialects.NAME else to_text(attributes.get(key))
            if pattern.pattern == "{agent}":
                if text != found["agent"]:
                    break
            elif match := pattern.fullmatch(text):
                groups |= match.groupdict()
            else:
                break
        else:
            kind, flags = rule.kind, rule.fails_parent * FAILS_PARENT | rule.constructs * CONSTRUCTS
            found |= {field: label(text) for field, text in groups.items() if not found[field]}
            break
    tool = found.pop("tool")
    name = tool if kind is SpanKind.TOOL and tool else label(name)
    return Facts(name=name, kind=kind, service=service, flags=flags, **found)


def failure(span: Span) -> tuple[str, str, str]:
    """A failed span's error type, message and stack trace, each empty if it has none."""
    found = as_dict(span.attributes)
    for event in span.events:
        if event.name == "exception":
            found |= as_dict(event.attributes)
    message = first(found, ("exception.message", "error.message")) or span.status.message
    kind = first(found, ("exception.type", Attr.ERROR_TYPE))
    return to_text(kind), to_text(message), to_text(found.get(Attr.STACKTRACE))


def _status_of_failed(raw: bytes) -> SpanStatus:
    signs = failure(Span.FromString(raw))[:2]
    if any(dialects.NOT_FAILURES.match(sign[:MAX_NAME]) for sign in signs):
        return SpanStatus.OK
    if any(dialects.CANCELLATIONS.match(sign[:MAX_NAME]) for sign in signs):
        return SpanStatus.CANCELLED
    return SpanStatus.ERROR


class _Layout:
    """Where to look in spans that have a given set of attributes."""

    def __init__(self, present: frozenset[str]) -> None:
        self.keys = tuple(present & _FACT_KEYS - dialects.PRESENCE_ONLY)
        self.values: Callable[[Any], object] = itemgetter(*self.keys) if self.keys else type
        self.also = dict.fromkeys(present & dialects.PRESENCE_ONLY, "present")
        self.sessions = [key for key in dialects.SESSION if key in present]
        usage = [next((key for key in keys if key in present), "") for keys in dialects.USAGE]
        self.usage = usage if any(usage) else None
        self.cancellable = Attr.CANCELLED in present


_layout = lru_cache(maxsize=4096)(_Layout)


def _value(raw: bytes) -> Any:
    return plain(AnyValue.FromString(raw))


def _amount(raw: bytes) -> float | None:
    try:
        amount = float(_value(raw))
    except (TypeError, ValueError):
        return None
    return amount if 0 <= amount <= MAX_COUNT else None


class _Memo(dict[bytes, Any]):
    def __init__(self, compute: Callable[[bytes], Any]) -> None:
        self._compute = compute

    def __missing__(self, raw: bytes) -> Any:
        value = self[raw] = self._compute(raw)
        return value


class Reader:
    """Reads the spans of one resource in one request, working out only once what they share."""

    def __init__(self, origin: Origin, prices: Prices) -> None:
        resource = as_dict(Resource.FromString(origin.resource).attributes)
        self._service = label(resource.get("service.name")) or "unknown_service"
        self._session = label(first(resource, dialects.SESSION), MAX_SESSION_ID)
        self._prices = prices
        self._facts: dict[object, Facts] = {}
        self._sessions = _Memo(lambda raw: label(_value(raw), MAX_SESSION_ID))
        self._amounts = _Memo(_amount)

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
        layout = _layout(_WANTED.intersection(attributes))
        key = (layout, span.name, layout.values(attributes))
        facts = self._facts.get(key)
        if facts is None:
            known = {name: _value(attributes[name]) for name in layout.keys} | layout.also
            facts = self._facts[key] = classify(span.name, known, self._service)

        session = self._session
        for source in layout.sessions:
            if named := self._sessions[attributes[source]]:
                session = named
                break

        status = _OK
        if not end:
            status = SpanStatus.WAITING if facts.kind is SpanKind.HUMAN else SpanStatus.RUNNING
        elif layout.cancellable and _value(attributes[Attr.CANCELLED]):
            status = SpanStatus.CANCELLED
        elif span.status.code == _ERROR:
            status = _status_of_failed(raw)
        if 0 < end < start:
            end = start

        row = SpanRow(trace_id, span_id, parent_id, start, end, status, session, *facts)
        if layout.usage:
            amounts = self._amounts
            usage = [amounts[attributes[k]] if k else None for k in layout.usage]
            self._charge(row, usage, layout.usage[-1] == Attr.COST_USD)
            if span.kind == _CLIENT:
                row.flags |= REMOTE
        return row

    def _charge(self, row: SpanRow, usage: list[float | None], ours: bool) -> None:
        given, made, read, written, stated = usage
        tokens = Tokens(int(given or 0), int(made or 0), int(read or 0), int(written or 0))
        if (cached := tokens.cache_read + tokens.cache_write) > tokens.input:
            tokens.input += cached  # Anthropic's own counts leave the cache out.
        row.input_tokens, row.output_tokens = tokens.input, tokens.output
        row.cache_read_tokens, row.cache_write_tokens = tokens.cache_read, tokens.cache_write
        if not stated and not ours:
            stated = None  # Others write 0 for a price that they do not know.
        if tokens.input or tokens.output:
            row.cost_usd = self._prices.cost(
                row.model, tokens, row.provider, stated=stated, at_ns=row.start_ns
            )
        else:
            row.cost_usd = stated
