"""Full-text search, in a SQLite file of its own that can be rebuilt from the blocks.

The index keeps words, not text, so it can't take a document back out. It is cut into shards by
record number instead, and a deletion builds the shards that it touches again.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import orjson
from sqlalchemy import Connection

from pilothouse.model.errors import UsageError
from pilothouse.store import database

FORMAT = 1
SHARD_RECORDS = 32_768
MAX_TERMS = 32

# These scripts put no spaces between words, so each character is indexed as one.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])")
_TERM = re.compile(r'"([^"]*)"(\*?)|(\S+)')
_TRACE_BITS = 40


def shard_of(block: int) -> int:
    return block // SHARD_RECORDS


def terms(query: str) -> list[str]:
    """A user's query as its words and quoted phrases."""
    found = [term for parts in _TERM.findall(query.replace("\0", " ")) if (term := "".join(parts))]
    if len(found) > MAX_TERMS:
        raise UsageError(f"The search has {len(found)} words; the limit is {MAX_TERMS}.")
    # The index holds no punctuation, so a dash between words would rule out every session.
    words = [term for term in found if any(map(str.isalnum, term))]
    return words or [term for term in found if term.strip()]


class SearchIndex:
    def __init__(self, path: Path) -> None:
        self.engine = database.connect(path)
        with self.engine.begin() as db:
            if not db.exec_driver_sql("PRAGMA user_version").scalar():
                db.exec_driver_sql("CREATE TABLE progress AS SELECT 0 AS position")
                db.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")
            #: The last block that is indexed.
            self.position: int = db.exec_driver_sql("SELECT position FROM progress").scalar_one()

    def find(self, term: str, in_shard: Callable[[int], bool]) -> set[int]:
        """The keys of the traces that hold the term: whole words, unless it ends in `*`."""
        phrase = '"{}"{}'.format(_spaced(term).replace('"', " "), "*" * term.endswith("*"))
        found: set[int] = set()
        with self.engine.begin() as db:
            for table in _tables(db):
                if not in_shard(int(table.removeprefix("shard_"))):
                    continue
                keys = db.exec_driver_sql(
                    f"SELECT json_group_array(rowid & {2**_TRACE_BITS - 1}) "
                    f"FROM {table} WHERE {table} MATCH ?",
                    (phrase,),
                )
                found.update(orjson.loads(keys.scalar_one()))
        return found

    def add(self, block: int, texts: Mapping[int, str]) -> None:
        """Index the text, by trace key, of the records up to `block`, all in its shard."""
        with self._writing() as db:
            _insert(db, block, texts)
            db.exec_driver_sql("UPDATE progress SET position = ?", (block,))
        self.position = block

    def rebuild(self, shard: int, parts: Iterable[tuple[int, Mapping[int, str]]]) -> None:
        """Replace a shard by these arguments to `add`. Searches see the old one until then."""
        with self._writing() as db:
            db.exec_driver_sql(f"DROP TABLE IF EXISTS shard_{shard}")
            for block, texts in parts:
                _insert(db, block, texts)

    def clear(self) -> None:
        with self._writing() as db:
            for table in _tables(db):
                db.exec_driver_sql(f"DROP TABLE {table}")
            db.exec_driver_sql("UPDATE progress SET position = 0")
        self.position = 0

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with self.engine.connect().execution_options(writes=True) as db, db.begin():
            yield db


def _tables(db: Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
    return list(db.exec_driver_sql(query).scalars())


def _insert(db: Connection, block: int, texts: Mapping[int, str]) -> None:
    shard, offset = divmod(block, SHARD_RECORDS)
    rows = [(offset << _TRACE_BITS | trace, _spaced(texts[trace])) for trace in sorted(texts)]
    if rows:
        db.exec_driver_sql(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS shard_{shard} "
            "USING fts5(words, content='', columnsize=0, tokenize='unicode61 remove_diacritics 2')"
        )
        db.exec_driver_sql(f"INSERT INTO shard_{shard} (rowid, words) VALUES (?, ?)", rows)


def _spaced(text: str) -> str:
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)
