"""Applies the dialects' rules: what a span is, whose it is, and whether it really failed."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.spans import WORKER_LOST, Attr, SpanKind, SpanStatus
from pilothouse.model.text import to_text
from pilothouse.otlp import dialects
from pilothouse.otlp.dialects import NAME, Source
from pilothouse.otlp.rows import CONSTRUCTS, ENTRY, FACETED, FAILS_PARENT
from pilothouse.otlp.values import MAX_NAME, as_dict, first, label


def _key(source: Source) -> str:
    return source if isinstance(source, str) else source[0]


#: The attributes that a `Classifier` may look at.
KEYS = frozenset(
    {_key(source) for sources in dialects.TEXT.values() for source in sources}
    | {key for rule in dialects.KINDS for key in rule.when if key != NAME}
    | {*dialects.FACETS.values()}
)
_RULES = [
    (rule, [(key, re.compile(pattern, re.DOTALL)) for key, pattern in rule.when.items()])
    for rule in dialects.KINDS
]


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
    agent_kind: str


class Classifier:
    """For spans with the given attributes. It drops every rule that they could not meet."""

    def __init__(self, present: Collection[str]) -> None:
        self._sources = [
            (field, usable)
            for field, sources in dialects.TEXT.items()
            if (usable := [source for source in sources if _key(source) in present])
        ]
        self._rules = [
            (rule, conditions)
            for rule, conditions in _RULES
            if all(key == NAME or key in present or p.fullmatch("") for key, p in conditions)
        ]

    def facts(self, name: str, attributes: Mapping[str, Any], service: str) -> Facts:
        found = dict.fromkeys(dialects.TEXT, "")
        for field, sources in self._sources:
            found[field] = label(first(attributes, sources))
        kind, flags = SpanKind.OTHER, 0
        for rule, conditions in self._rules:
            groups: dict[str, str] = {}
            for key, pattern in conditions:
                text = name if key == NAME else to_text(attributes.get(key))
                if pattern.pattern == "{agent}":
                    if text != found["agent"]:
                        break
                elif match := pattern.fullmatch(text):
                    groups |= match.groupdict()
                else:
                    break
            else:
                kind = rule.kind
                flags = rule.fails_parent * FAILS_PARENT | rule.constructs * CONSTRUCTS
                found |= {field: label(text) for field, text in groups.items() if not found[field]}
                break
        flags |= FACETED * any(key in attributes for key in dialects.FACETS.values())
        flags |= ENTRY * (name in dialects.ENTRIES)
        tool = found.pop("tool")
        name = tool if kind is SpanKind.TOOL and tool else label(name)
        return Facts(name=name, kind=kind, service=service, flags=flags, **found)


def failure(span: Span) -> tuple[str, str, str]:
    """A failed span's error type, message and stack trace, each empty if it has none."""
    found = as_dict(a for a in span.attributes if a.key.startswith(("error.", "exception.")))
    for event in span.events:
        if event.name == "exception":
            found |= as_dict(event.attributes)
    message = first(found, ("exception.message", "error.message")) or span.status.message
    kind = first(found, ("exception.type", Attr.ERROR_TYPE))
    return to_text(kind), to_text(message), to_text(found.get(Attr.STACKTRACE))


def status_of_failed(raw: bytes) -> SpanStatus:
    """The status of a serialised span that OTLP marks as an error."""
    signs = failure(Span.FromString(raw))[:2]
    if signs[0] == WORKER_LOST:
        return SpanStatus.LOST
    if any(dialects.NOT_FAILURES.match(sign[:MAX_NAME]) for sign in signs):
        return SpanStatus.OK
    if any(dialects.CANCELLATIONS.match(sign[:MAX_NAME]) for sign in signs):
        return SpanStatus.CANCELLED
    return SpanStatus.ERROR
