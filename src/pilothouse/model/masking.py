"""Takes secrets, and on request all content, out of telemetry before it is kept or sent."""

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import orjson
from google.protobuf.message import Message

from pilothouse.model.errors import UsageError
from pilothouse.model.secrets import CREDENTIAL_KEYS, find_secrets, may_hold_secrets
from pilothouse.model.text import to_json

MASK = "[masked]"
NOT_CAPTURED = "[not captured]"

# Records are joined and routed by these event fields and attributes, so they are never changed.
_STRUCTURE = re.compile(
    r"(.*_)?ids?|kind|cause|severity|level|decision|state|added|removed|changed|replaced"
)
_STRUCTURAL_KEY = re.compile(
    r"(.*[._])?(session|conversation|thread|run|task)[._]?[iI]d"
    r"|pilothouse\.kind|gen_ai\.operation\.name|openinference\.span\.kind"
)

# With content off, text survives only in attributes that name or classify something.
_DESCRIPTIVE_KEY = re.compile(
    r"(?!.*(messages|prompt|completion|documents|arguments|parameters|input|output)\.)(.*[._])?"
    r"(id|name|kind|type|model|provider|version|status|method|route|finish_reasons?|finishReason"
    r"|stop_reason|[a-z]+Id|tokens|cost_usd|handoff\.to)|(gen_ai|llm|db|rpc)\.system|source"
    r"|agent\.(role|specialization)|o2r\.(relay\.failure_class|task\.state|peer\.\w+)"
)
_MAX_DESCRIPTIVE_BYTES = 300
_MAX_KEY = 256
_is_structural = lru_cache(4096)(_STRUCTURAL_KEY.fullmatch)
_is_descriptive = lru_cache(4096)(_DESCRIPTIVE_KEY.fullmatch)
_DESCRIPTIVE_METADATA = ("lc_agent_name", "benchmark_id")
_CONTENT_FIELDS = {
    **dict.fromkeys(("input", "summary", "title", "prompt"), NOT_CAPTURED),
    **dict.fromkeys(("note", "reason", "waiting_for"), NOT_CAPTURED),
    **dict.fromkeys(("output", "description", "detail", "blocker", "needed"), ""),
    **dict.fromkeys(("answer", "comment", "artifacts", "metadata", "body"), ""),
    "arguments": "{}",
    "message": "",
}


class Masker:
    """Masks well-known secret formats and any `patterns`, which are regular expressions.

    With `capture_content=False` it also drops prompts, replies, arguments, results and error
    messages, leaving names, times and counts. JSON held in a string stays valid JSON.
    """

    def __init__(self, patterns: Iterable[str] = (), *, capture_content: bool = True) -> None:
        self._patterns = [
            _compile(p) for p in ([patterns] if isinstance(patterns, str) else patterns)
        ]
        self._capture_content = capture_content
        self._known = lru_cache(4096)(self.text)  # for attribute names, which repeat

    def text(self, text: str) -> str:
        data = text.encode(errors="replace")
        if (masked := _without_secrets(data)) is not data:
            text = masked.decode()
        for pattern in self._patterns:
            text = _without(pattern, text)
        return text

    def suspects(self, serialised: bytes) -> bool:
        """False only if `mask` would leave this serialised message as it is. Very quick."""
        return bool(self._patterns) or not self._capture_content or may_hold_secrets(serialised)

    def mask_serialised(self, kind: type[Message], serialised: bytes) -> bytes:
        if not self.suspects(serialised):
            return serialised
        message = kind.FromString(serialised)
        self.mask(message)
        return message.SerializeToString()

    def mask(self, message: Message) -> None:
        """Change an event, or any OTLP message, in place."""
        self._mask(message, self._capture_content)

    def _mask(self, message: Any, content: bool) -> None:
        kind = message.DESCRIPTOR.name
        if kind == "KeyValue":
            self._mask_attribute(message, content)
            return
        content = content or kind == "Resource"
        for field, value in message.ListFields():
            name = field.name
            if not content and name in _CONTENT_FIELDS:
                message.ClearField(name)
                if _CONTENT_FIELDS[name]:
                    setattr(message, name, _CONTENT_FIELDS[name])
            elif isinstance(value, Message):
                self._mask(value, content)
            elif field.message_type and field.message_type.GetOptions().map_entry:
                for key, item in list(value.items()):
                    del value[key]
                    if isinstance(item, str):
                        item = MASK if _names_credential(key) else self.text(item)
                    value[self.text(key)] = item
            elif field.message_type:
                for item in value:
                    self._mask(item, content)
            elif name == "bytes_value":
                message.bytes_value = _without_secrets(value)
            elif isinstance(value, str) and not _STRUCTURE.fullmatch(name):
                setattr(message, name, self.text(value))

    def _mask_attribute(self, attribute: Any, content: bool) -> None:
        key, value = attribute.key, attribute.value
        short = len(key) <= _MAX_KEY
        if short and _is_structural(key):
            return
        if (masked := self._known(key) if short else self.text(key)) != key:
            attribute.key = masked
        held = value.WhichOneof("value")
        if held in ("int_value", "double_value", "bool_value", None):
            return
        if _names_credential(key):
            value.string_value = MASK
        elif content or (
            short and _is_descriptive(key) and value.ByteSize() <= _MAX_DESCRIPTIVE_BYTES
        ):
            if held != "string_value":
                self._mask(value, True)
            elif (masked := self.text(text := value.string_value)) != text:
                value.string_value = masked
        elif key == "metadata" and isinstance(known := _parse(value.string_value), dict):
            kept = {name: known[name] for name in _DESCRIPTIVE_METADATA if name in known}
            value.string_value = self.text(to_json(kept))
        else:
            attribute.ClearField("value")


def _names_credential(key: str) -> bool:
    return key.lower().endswith(CREDENTIAL_KEYS)


def _without(pattern: re.Pattern[str], text: str) -> str:
    """A pattern could match across JSON's quotes, so JSON is masked value by value."""
    document = _parse(text)
    if document is None and not pattern.search(text):
        return text
    if document is not None:
        try:
            if (within := _without_in(pattern, document)) != document:
                separators = (", ", ": ") if '": ' in text else (",", ":")
                return json.dumps(within, separators=separators, ensure_ascii=False)
        except RecursionError:
            return to_json({MASK: MASK})
    masked = pattern.sub(lambda match: MASK if match[0] else "", text)
    if document is not None and masked != text and _parse(masked) is None:
        return to_json({MASK: masked})  # It was written to match a key together with its value.
    return masked


def _without_in(pattern: re.Pattern[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {_without(pattern, key): _without_in(pattern, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_in(pattern, item) for item in value]
    if value is None or isinstance(value, bool):
        return value
    masked = _without(pattern, str(value))
    return value if masked == str(value) else masked


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"Mask pattern {pattern!r} is not a regular expression: {error}."
        ) from error


def _parse(text: str) -> Any:
    try:
        return orjson.loads(text) if text.lstrip()[:1] in ("{", "[", '"') else None
    except orjson.JSONDecodeError:
        return None


def _without_secrets(data: bytes) -> bytes:
    """The same object if it holds none."""
    kept, position = [], 0
    for start, end in find_secrets(data):
        kept.append(data[position:start])
        position = end
    return MASK.encode().join([*kept, data[position:]]) if kept else data
