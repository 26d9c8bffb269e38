"""Full-text search in a table that all replicas share.

PostgreSQL's own parser and phrases would find other things than SQLite's. So a row holds our
words in order, the index says which rows have them all, and a phrase is matched as a substring.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

from sqlalchemy import Connection

from pilothouse.store import counters
from pilothouse.store.counters import Counter, Counters
from pilothouse.store.location import PostgresUrl
from pilothouse.store.postgres.bulk import TextForm
from pilothouse.store.postgres.connections import SILENCE_SECONDS, Pool
from pilothouse.store.postgres.names import Names
from pilothouse.store.postgres.sizes import live_bytes
from pilothouse.store.postgres.values import array
from pilothouse.store.search import MAX_PHRASE_WORDS, SearchIndex, shard_of, words

#: Its name ends in the number of its format.
TABLE = "search_1"

#: Only this much of a word is in the index, which has a limit for each and for a row's total.
_WORD_CHARACTERS, _ROW_WORDS = 24, 8000
_LEXEMES = f"array_to_tsvector(string_to_array(trim(words), ' ')::varchar({_WORD_CHARACTERS})[])"
_CREATE = f"""
    CREATE TABLE {TABLE} (shard bigint NOT NULL, trace bigint NOT NULL, words text NOT NULL);
    CREATE INDEX {TABLE}_by_shard ON {TABLE} (shard, trace);
    CREATE INDEX {TABLE}_by_word ON {TABLE} USING gin (({_LEXEMES}));
"""
_FIND = f"""
    SELECT DISTINCT trace FROM {TABLE}
    WHERE shard = ANY(%s::bigint[]) AND {_LEXEMES} @@ %s::tsquery AND strpos(words, %s) > 0
"""
_TRACE_EXISTS = "EXISTS (SELECT FROM traces WHERE key = trace)"
# Another replica may have deleted a trace, and swept its shard, since its text was read.
_ADD = f"""
    INSERT INTO {TABLE}
    SELECT %s, * FROM unnest(%s::bigint[], %s::text[]) AS new (trace, words) WHERE {_TRACE_EXISTS}
"""


def create(db: Connection) -> None:
    if not db.exec_driver_sql(f"SELECT to_regclass('{TABLE}')").scalar():
        db.exec_driver_sql(_CREATE)


class PostgresSearch(SearchIndex):
    """It has a lock of its own, so that indexing holds up no other write."""

    def __init__(self, url: PostgresUrl, names: Names) -> None:
        self._channel = names.channel
        self._reads = Pool(url, 2, "BEGIN READ ONLY")
        self._writes = Pool(
            url,
            1,
            f"BEGIN; SELECT pg_advisory_xact_lock({names.indexing})",
            f"SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';",
        )
        with self._reads.transaction() as db:
            self.position = counters.read(db)[Counter.INDEXED]

    def heard(self, committed: Counters) -> None:
        self.position = max(self.position, committed[Counter.INDEXED])

    def find(self, term: str, in_shard: Callable[[int], bool]) -> set[int]:
        # Another replica may have started a shard that is not known here yet.
        shards = list(filter(in_shard, range(shard_of(self.position) + 2)))
        if not (shards and (wanted := [word.decode() for word in words(term)])):
            return set()
        prefix = term.endswith("*")
        query = " & ".join(f"'{word[:_WORD_CHARACTERS]}'" for word in wanted) + ":*" * prefix
        phrase = f" {' '.join(wanted)}{'' if prefix else ' '}"
        with self._reads.transaction() as db:
            return set(db.exec_driver_sql(_FIND, (shards, query, phrase)).scalars())

    def add(self, block: int, texts: Mapping[int, str]) -> None:
        rows = [(trace, part) for trace, text in texts.items() for part in _parts(text)]
        columns = [TextForm(array(column)) for column in zip(*rows, strict=True)]
        with self._writes.transaction() as db:
            if (position := counters.read(db)[Counter.INDEXED]) < block:
                if rows:
                    db.exec_driver_sql(_ADD, (shard_of(block), *columns))
                self._move(db, block)
        self.position = max(position, block)

    def rebuild(self, shard: int, parts: Iterable[tuple[int, Mapping[int, str]]]) -> None:
        """Rows can be deleted here, so `parts` is not read."""
        with self._writes.transaction() as db:
            sweep = f"DELETE FROM {TABLE} WHERE shard = %s AND NOT {_TRACE_EXISTS}"
            db.exec_driver_sql(sweep, (shard,))

    def clear(self) -> None:
        with self._writes.transaction() as db:
            db.exec_driver_sql(f"TRUNCATE {TABLE}")
            self._move(db, 0)
        self.position = 0

    def used_bytes(self) -> int:
        with self._reads.transaction() as db:
            return live_bytes(db, TABLE)

    def compact(self) -> bool:
        return True

    def close(self) -> None:
        self._reads.close()
        self._writes.close()

    def _move(self, db: Connection, position: int) -> None:
        counters.save(db, {Counter.INDEXED: position})
        db.exec_driver_sql(f"NOTIFY {self._channel}")


def _parts(text: str) -> Iterator[str]:
    """Its words between spaces, in parts that overlap so that each phrase is whole in one."""
    found = words(text)
    if found:
        for start in range(0, max(1, len(found) - MAX_PHRASE_WORDS), _ROW_WORDS - MAX_PHRASE_WORDS):
            yield f" {b' '.join(found[start : start + _ROW_WORDS]).decode()} "
