"""Comparing texts, at a cost that doesn't grow with their length."""

from collections import deque
from collections.abc import Hashable, Iterable

import orjson

#: A long text's words are read from this many characters at each end.
_EDGE = 256
#: Past this many characters, a text is neither hashed nor parsed.
_LONG = 8192
#: Such a number may be read as a float, which would make it equal to its neighbours.
_LONG_NUMBER = b"0" * 19
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)

_WORD_BYTES = bytes(
    ord(chr(byte).lower()) if byte < 128 and chr(byte).isalnum() else byte if byte > 127 else 32
    for byte in range(256)
)


def words(text: str) -> list[bytes]:
    """The words at the two ends of `text`, in lower case."""
    if len(text) > 2 * _EDGE:
        return _split(text[:_EDGE])[:-1] + last_words(text)
    return _split(text)


def last_words(text: str) -> list[bytes]:
    # Where the text is cut, the first word may be only part of one.
    return _split(text[-_EDGE:])[len(text) > _EDGE :]


def _split(text: str) -> list[bytes]:
    return text.encode(errors="replace").translate(_WORD_BYTES).split()


def alike(these: set[bytes], those: Iterable[bytes]) -> bool:
    """Whether two texts share most of their words."""
    others = set(those)
    shared = len(these & others)
    return shared >= 0.7 * (len(these) + len(others) - shared)


def canonical(arguments: str) -> str | bytes | None:
    """JSON with its spacing and key order made regular. None if it is not JSON."""
    if not arguments or len(arguments) > _LONG:
        return arguments
    try:
        regular = orjson.dumps(orjson.loads(arguments), option=orjson.OPT_SORT_KEYS)
    except orjson.JSONDecodeError, orjson.JSONEncodeError:
        return None
    given = arguments.encode()
    inexact = given != regular and _LONG_NUMBER in given.translate(_DIGITS_TO_ZERO)
    return arguments if inexact else regular


class Fingerprints:
    """Small stand-ins for texts, equal only if the texts are."""

    def __init__(self) -> None:
        self._long: deque[tuple[str | bytes, object]] = deque(maxlen=4)

    def of(self, text: str | bytes) -> Hashable:
        if len(text) <= _LONG:
            return hash(text)
        # A hash reads every character. A comparison stops at the first that differs.
        for known, fingerprint in self._long:
            if known == text:
                return fingerprint
        self._long.append((text, object()))
        return self._long[-1][1]


class Vocabulary:
    """The words used lately. When it is full, the older half is forgotten."""

    _HALF = 4096

    def __init__(self) -> None:
        self._newer: set[bytes] = set()
        self._older: set[bytes] = set()

    def learn(self, used: list[bytes]) -> bool:
        """Whether any of these words is new."""
        new = set(used) - self._newer
        self._newer |= new
        novel = not new <= self._older
        if len(self._newer) > self._HALF:
            self._older, self._newer = self._newer, set()
        return novel
