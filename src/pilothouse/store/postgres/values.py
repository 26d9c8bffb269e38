"""Values as PostgreSQL takes them.

Its text can't hold NUL, which ours may. So NUL is stored as two noncharacters, and the first of
those is escaped in turn. This is part of the stored format.
"""

import struct
from collections.abc import Sequence
from typing import Any

import orjson

_ESCAPE = "\uffff"
NUL, _ESCAPED = f"{_ESCAPE}\ufffe", f"{_ESCAPE}\ufdd0"
_BYTEA = 17
_LENGTH = struct.Struct("!i").pack


class Listed(str):
    """A JSON array, which reaches PostgreSQL as an array of its own."""

    __slots__ = ()


def escape(text: str) -> str:
    return text.replace(_ESCAPE, _ESCAPED).replace("\0", NUL)


def unescape(text: str) -> str:
    return text.replace(NUL, "\0").replace(_ESCAPED, _ESCAPE) if _ESCAPE in text else text


def array(values: Sequence[Any]) -> bytes:
    """The text form of an array of numbers or strings."""
    listed = orjson.dumps(values)
    # Unless something is escaped, only the brackets differ from JSON.
    if b"\\" in listed or _ESCAPE.encode() in listed:
        return f"{{{','.join(map(_quoted, values))}}}".encode()
    return b"{%b}" % listed[1:-1]


def bytea_array(values: Sequence[bytes | None]) -> bytes:
    """The binary form of an array of byte strings."""
    parts = [struct.pack("!5i", 1, None in values, _BYTEA, len(values), 1)]
    for value in values:
        parts += (_LENGTH(-1),) if value is None else (_LENGTH(len(value)), value)
    return b"".join(parts)


def _quoted(text: str | None) -> str:
    if text is None:
        return "NULL"
    return '"' + escape(text).replace("\\", "\\\\").replace('"', '\\"') + '"'
