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

#: The index has a limit for the length of a key, and for the total of a row's keys.
_KEY_CHARACTERS, _ROW_WORDS = 32, 8000
# A key is a word after its shard's number, so that adding to a shard touches few pages.
_KEYS = f"""array_to_tsvector(
    string_to_array(ltrim(replace(rtrim(words), ' ', ' ' || shard::text || '-')), ' ')
    ::varchar({_KEY_CHARACTERS})[]
)"""
#: The index of words adds about half to the size of the rows.
_WITH_INDEX = 1.5
_CREATE = f"""
    CREATE TABLE {TABLE} (shard bigint NOT NULL, trace bigint NOT NULL, words text NOT NULL);
    CREATE INDEX {TABLE}_by_shard ON {TABLE} (shard, trace);
    CREATE INDEX {TABLE}_by_word ON {TABLE} USING gin (({_KEYS}))
        WITH (gin_pending_list_limit = 1024);
"""
_FIND = f"SELECT array_agg(trace) FROM {TABLE} WHERE {_KEYS} @@ ANY(%s::tsquery[])"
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
        self._reads = Pool(url, 2, "BEGIN READ ONLY", "SET work_mem = '32MB';")
        self._writes = Pool(
            url,
            1,
            f"BEGIN; SELECT pg_advisory_xact_lock({names.indexing})",
            f"SET idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';",
        )
        with self._reads.transaction() as db:
            self.position = counters.read(db)[Counter.INDEXED]

    def heard(self, committed: Counters) -> None:
        self.position = committed[Counter.INDEXED]

    def find(self, term: str, in_shard: Callable[[int], bool]) -> set[int]:
        # Another replica may have started a shard that is not known here yet.
        shards = list(filter(in_shard, range(shard_of(self.position) + 2)))
        if not (shards and (wanted := [word.decode() for word in words(term)])):
            return set()
        prefix = term.endswith("*")
        keys = [[f"{shard}-{word}"[:_KEY_CHARACTERS] for word in wanted] for shard in shards]
        queries = [" & ".join(f"'{key}'" for key in each) + ":*" * prefix for each in keys]
        query, parameters = _FIND, list[object]([queries])
        if len(wanted) > 1 or len(keys[-1][0]) == _KEY_CHARACTERS:
            query += " AND strpos(words, %s) > 0"
            parameters.append(f" {' '.join(wanted)}{'' if prefix else ' '}")
        with self._reads.transaction() as db:
            return set(db.exec_driver_sql(query, tuple(parameters)).scalar() or ())

    def add(self, block: int, texts: Mapping[int, str]) -> None:
        rows = [(trace, part) for trace, text in texts.items() for part in _parts(text)]
        columns = [TextForm(array(column)) for column in zip(*rows, strict=True)]
        with self._writes.transaction() as db:
            if (position := counters.read(db)[Counter.INDEXED]) < block:
                if rows:
                    db.exec_driver_sql(_ADD, (shard_of(block), *columns))
                counters.save(db, {Counter.INDEXED: block})
                db.exec_driver_sql(f"NOTIFY {self._channel}")
        self.position = max(position, block)

    def rebuild(self, shard: int, parts: Iterable[tuple[int, Mapping[int, str]]]) -> None:
        """Rows can be deleted here, so `parts` is not read."""
        with self._writes.transaction() as db:
            sweep = f"DELETE FROM {TABLE} WHERE shard = %s AND NOT {_TRACE_EXISTS}"
            db.exec_driver_sql(sweep, (shard,))

    def used_bytes(self) -> int:
        with self._reads.transaction() as db:
            return int(live_bytes(db, [TABLE]) * _WITH_INDEX)

    def compact(self) -> bool:
        return True

    def close(self) -> None:
        self._reads.close()
        self._writes.close()


def _parts(text: str) -> Iterator[str]:
    """Its words between spaces, in parts that overlap so that each phrase is whole in one."""
    found = words(text)
    if found:
        for start in range(0, max(1, len(found) - MAX_PHRASE_WORDS), _ROW_WORDS - MAX_PHRASE_WORDS):
            yield f" {b' '.join(found[start : start + _ROW_WORDS]).decode()} "
