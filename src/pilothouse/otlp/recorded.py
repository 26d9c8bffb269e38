"""All that was recorded about one span, in its attributes, its events and its log records."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.otlp import dialects
from pilothouse.otlp.dialects import Source
from pilothouse.otlp.logs import Note, note
from pilothouse.otlp.values import as_dict, dig, unpacked
from pilothouse.otlp.wire import ShallowSpan

_MS = 1_000_000
_MAX_PATH = 12
#: The attribute that begins each flattened list, whichever way it is spelt.
_FIRST_FIELDS = {
    name: frozenset(
        f"{name}.0.{end}" for end in ("message.role", "message.content", "role", "content")
    )
    for name in dialects.FLATTENED
}


@cache
def _signs(sources: tuple[Source, ...]) -> frozenset[str]:
    """A span with none of these attributes has none of the sources."""
    names = {source if isinstance(source, str) else source[0] for source in sources}
    return frozenset(names.union(*(_FIRST_FIELDS.get(name, ()) for name in names)))


class Recorded:
    """Reads a value only when it is asked for, since most spans hold their content twice."""

    __slots__ = ("_extra", "_keys", "_values", "notes", "span")

    def __init__(self, raw: bytes, logs: Iterable[bytes] = ()) -> None:
        self.span = span = ShallowSpan.FromString(raw)
        self._values = span.attributes
        self._keys = set(self._values)
        self._extra: dict[str, Any] = {}
        self.notes: list[Note] = []
        if span.events or logs:
            self._take_notes(logs)

    def _take_notes(self, logs: Iterable[bytes]) -> None:
        for event in map(Span.Event.FromString, self.span.events):
            self.notes.append(Note(event.name, as_dict(event.attributes), event.time_unix_nano))
        logged = (note(LogRecord.FromString(raw)) for raw in dict.fromkeys(logs))
        self.notes += sorted(filter(self._concerns, logged), key=lambda item: item.time_ns)
        for name, fields, _ in self.notes:
            if (renames := dialects.ATTRIBUTE_EVENTS.get(name)) is not None:
                mapped = {to: fields[key] for key, to in renames.items() if key in fields}
                self._extra |= mapped if renames else fields
        self._keys.update(self._extra)

    def _concerns(self, logged: Note) -> bool:
        """A record under the span's parent is this span's if it was written as this one ended."""
        if logged.name not in dialects.LOGS_UNDER_PARENT or not self.span.span_id:
            return True
        slack = min(max(2 * _MS, (self.span.end - self.span.start) // 2), 250 * _MS)
        return bool(abs(logged.time_ns - self.span.end) <= slack)

    def first(self, sources: tuple[Source, ...]) -> Any:
        """The value of the first source that has one, else None."""
        keys = self._keys
        if keys.isdisjoint(_signs(sources)):
            return None
        for source in sources:
            if source in keys:
                value = self._get(source)
            elif isinstance(source, tuple):
                value = dig(self._get(source[0]), *source[1:]) if source[0] in keys else None
            elif source in _FIRST_FIELDS and not keys.isdisjoint(_FIRST_FIELDS[source]):
                value = self._unflatten(source + ".")
            else:
                continue
            if value is not None:
                return value
        return None

    def _get(self, key: Any) -> Any:
        value = unpacked(self._values[key]) if key in self._values else None
        if value is None or value == dialects.REDACTED:
            value = self._extra.get(key)
        return None if value == dialects.REDACTED else value

    def _unflatten(self, prefix: str) -> Any:
        tree: dict[str, Any] = {}
        for key in sorted(key for key in self._keys if key.startswith(prefix)):
            if (value := self._get(key)) is None:
                continue
            *path, last = key[len(prefix) :].split(".", _MAX_PATH)
            branch = tree
            for step in path:
                if not isinstance(branch.get(step), dict):
                    branch[step] = {}
                branch = branch[step]
            branch[last] = value
        return _with_lists(tree) if tree else None


def _with_lists(tree: Any) -> Any:
    if not isinstance(tree, dict):
        return tree
    if all(key.isdecimal() for key in tree):
        return [_with_lists(tree[key]) for key in sorted(tree, key=lambda key: (len(key), key))]
    return {key: _with_lists(value) for key, value in tree.items()}
