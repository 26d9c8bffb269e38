"""Turning whatever an agent hands over into text that can be stored."""

import json
import os
import reprlib
import string
from collections.abc import Iterable, Mapping
from numbers import Number
lazy from difflib import get_close_matches

import orjson

_REPR = reprlib.Repr()
_REPR.maxdict = _REPR.maxlist = _REPR.maxstring = _REPR.maxother = 1000
_WORD = string.ascii_letters + string.digits + "_-.+/="


def clean(text: str) -> str:
    """`text` with any lone surrogate replaced, since UTF-8 can't hold one."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def to_json(value: object, *, by_field: bool = True) -> str:
    """Strict JSON for any value. What JSON has no form for is given by its `repr`."""
    try:
        return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS).decode()
    except TypeError:  # a lone surrogate, an integer past 64 bits, an odd key or a cycle
        if not (by_field and isinstance(value, dict | frozendict)):
            return _to_json_slowly(value)
    # One odd field must not spoil the others.
    fields = (f"{to_json(str(k))}:{to_json(v, by_field=False)}" for k, v in value.items())
    return f"{{{','.join(fields)}}}"


def to_text(value: object) -> str:
    """A string as it is, nothing for None, and anything else as JSON."""
    if isinstance(value, str):
        return clean(value)
    return "" if value is None else to_json(value)


def shorten(text: str, limit: int) -> str:
    """At most `limit` characters, cut between words and ending in an ellipsis."""
    if len(text) <= limit:
        return text
    # Half of a key would no longer be known for a secret, and so would not be masked.
    kept = text[: limit - 1]
    whole = kept.rstrip(_WORD) if text[limit - 1] in _WORD else kept
    return (whole if whole and len(kept) - len(whole) <= 100 else kept) + "…"


def duration(ms: float) -> str:
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 60_000:
        return f"{ms / 1000:.1f} s"
    hours, seconds = divmod(round(ms / 1000), 3600)
    return f"{hours}h {seconds // 60:02}m" if hours else f"{seconds // 60}m {seconds % 60:02}s"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A " Did you mean …?" for the end of an error message, if something known is close."""
    close = get_close_matches(word, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def _plain(value: object) -> object:
    if not isinstance(value, type) and hasattr(value, "model_dump"):
        return value.model_dump(exclude_none=True)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike | Number):
        return str(value)
    return list(value) if isinstance(value, set | frozenset | tuple) else repr(value)


def _to_json_slowly(value: object) -> str:
    try:
        return clean(json.dumps(value, default=_plain, allow_nan=False, ensure_ascii=False))
    except Exception:
        return json.dumps(clean(_REPR.repr(value)))
