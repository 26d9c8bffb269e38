"""Full-text search in a SQLite file of its own, with an FTS5 table for each shard.

The index keeps words, not text, so it can't take a document back out. A deletion builds the
shards that it touches again.
"""

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from pathlib import Path

import orjson
from sqlalchemy import Connection

from pilothouse.store.search import SHARD_RECORDS, SearchIndex, folded, words
from pilothouse.store.sqlite import files

FORMAT = 1

_TRACE_BITS = 40


class SqliteSearch(SearchIndex):
    def __init__(self, path: Path) -> None:
        self._engine = files.connect(path)
        with self._engine.begin() as db:
            if not db.exec_driver_sql("PRAGMA user_version").scalar():
                db.exec_driver_sql("CREATE TABLE progress AS SELECT 0 AS position")
                db.exec_driver_sql(f"PRAGMA user_version = {FORMAT}")
            self.position = db.exec_driver_sql("SELECT position FROM progress").scalar_one()

    def find(self, term: str, in_shard: Callable[[int], bool]) -> set[int]:
        phrase = '"{}"{}'.format(b" ".join(words(term)).decode(), "*" * term.endswith("*"))
        found: set[int] = set()
        with self._engine.begin() as db:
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
        with self._writing() as db:
            _insert(db, block, texts)
            db.exec_driver_sql("UPDATE progress SET position = ?", (block,))
        self.position = block

    def rebuild(self, shard: int, parts: Iterable[tuple[int, Mapping[int, str]]]) -> None:
        """Searches see the old shard until the new one is whole."""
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

    def used_bytes(self) -> int:
        return files.used_bytes(self._engine)

    def compact(self) -> bool:
        return files.compact(self._engine)

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _writing(self) -> Generator[Connection]:
        with self._engine.connect().execution_options(writes=True) as db, db.begin():
            yield db


def _tables(db: Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage = 0"
    return list(db.exec_driver_sql(query).scalars())


def _insert(db: Connection, block: int, texts: Mapping[int, str]) -> None:
    shard, offset = divmod(block, SHARD_RECORDS)
    rows = [(offset << _TRACE_BITS | trace, folded(texts[trace])) for trace in sorted(texts)]
    if rows:
        db.exec_driver_sql(
            f"CREATE VIRTUAL TABLE IF NOT EXISTS shard_{shard} "
            "USING fts5(words, content='', columnsize=0, tokenize='ascii')"
        )
        db.exec_driver_sql(f"INSERT INTO shard_{shard} (rowid, words) VALUES (?, ?)", rows)
