"""Full-text search: what counts as a word, and what each database's index must do.

An index can be rebuilt from the blocks. It is cut into shards by record number.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping

from pilothouse.model.errors import UsageError

SHARD_RECORDS = 32_768
MAX_TERMS = 32
MAX_PHRASE_WORDS = 1000

_TERM = re.compile(r'"([^"]*)"(\*?)|(\S+)')
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]+")
# These scripts put no spaces between words, so each character is indexed as one.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_ACCENTS = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_ASCII_WORDS = bytes(
    byte if byte > 127 else ord(chr(byte).lower() if chr(byte).isalnum() else " ")
    for byte in range(256)
)


class SearchIndex(ABC):
    #: The last block that is indexed.
    position: int

    @abstractmethod
    def find(self, term: str, in_shard: Callable[[int], bool]) -> set[int]:
        """The keys of the traces that hold the term: whole words, unless it ends in `*`."""

    @abstractmethod
    def add(self, block: int, texts: Mapping[int, str]) -> None:
        """Index the text, by trace key, of the records up to `block`, all in its shard."""

    @abstractmethod
    def rebuild(self, shard: int, parts: Iterable[tuple[int, Mapping[int, str]]]) -> None:
        """Rid a shard of deleted traces. `parts` are the arguments to `add` for what remains."""

    @abstractmethod
    def used_bytes(self) -> int: ...

    @abstractmethod
    def compact(self) -> bool:
        """As `Database.compact`."""

    @abstractmethod
    def close(self) -> None: ...


def shard_of(block: int) -> int:
    return block // SHARD_RECORDS


def terms(query: str) -> list[str]:
    """A user's query as its words and quoted phrases."""
    found = [term for parts in _TERM.findall(query.replace("\0", " ")) if (term := "".join(parts))]
    if len(found) > MAX_TERMS:
        raise UsageError(f"The search has {len(found)} words; the limit is {MAX_TERMS}.")
    if any(len(words(term)) > MAX_PHRASE_WORDS for term in found):
        raise UsageError(f"A phrase in a search can have at most {MAX_PHRASE_WORDS} words.")
    # The index holds no punctuation, so a dash between words would rule out every session.
    kept = [term for term in found if any(map(str.isalnum, term))]
    return kept or [term for term in found if term.strip()]


def folded(text: str) -> str:
    """Beyond ASCII, only words are left, without case or accents. ASCII is as it was."""
    if text.isascii():
        return text
    composed = unicodedata.normalize("NFC", text)
    return _BEYOND_ASCII.sub(lambda run: run[0].translate(_FOLDS), composed)


def words(text: str) -> list[bytes]:
    """In UTF-8. This is what SQLite's `ascii` tokenizer makes of the `folded` text."""
    return folded(text).encode().translate(_ASCII_WORDS).split()


class _Folds(dict[int, str]):
    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character)[0] not in "LMN":
            return " "
        if _UNSPACED.match(character):
            self[code] = f" {character} "
        else:
            lower = character.casefold()
            bare = _ACCENTS.sub("", unicodedata.normalize("NFD", lower))
            # Outside the Latin alphabet, a mark can make another letter, as in й.
            self[code] = bare if bare.isascii() else lower
        return self[code]


_FOLDS = _Folds()
