"""Spans and log records as they arrived, compressed in blocks and numbered in order."""

from collections.abc import Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, delete, select, update

from pilothouse.otlp import wire
from pilothouse.otlp.wire import Origin
from pilothouse.store.compression import compress, decompress
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import upsert
from pilothouse.store.errors import NotFound
from pilothouse.store.schema import blocks
from pilothouse.store.writer import Write

type Record = tuple[Origin, bytes]

_INSERT = upsert(blocks)
_HOLDING = select(blocks).where(blocks.c.key >= bindparam("record")).order_by(blocks.c.key).limit(1)
_PAGE = (
    select(blocks)
    .where(blocks.c.key > bindparam("a"), blocks.c.key <= bindparam("z"))
    .order_by(blocks.c.key)
    .limit(bindparam("n"))
)
_LAST_KEY = 2**63 - 1
_BLANK = Origin(), b""
_helper = ThreadPoolExecutor(1, "pilothouse-compress")


class Signal(StrEnum):
    TRACES = "traces"
    LOGS = "logs"


@dataclass(frozen=True, slots=True)
class Block:
    #: The number of its last record.
    key: int
    signal: Signal
    #: Each record's trace key, or 0 where the record was erased, or was a repeat.
    owners: list[int]
    data: bytes

    @property
    def first(self) -> int:
        return self.key - len(self.owners) + 1

    def records(self) -> list[Record]:
        return wire.unpack(decompress(self.data))

    def __iter__(self) -> Iterator[tuple[int, Record]]:
        """Each record that is not erased, after its trace key."""
        return (pair for pair in zip(self.owners, self.records(), strict=True) if pair[0])


@contextmanager
def appending(
    write: Write,
    signal: Signal,
    owners: list[int],
    records: Sequence[Record],
    packed: bytes | None = None,
) -> Generator[int]:
    """Store the records as the next block, and give its key. One whose owner is 0 is left blank.

    A large block is compressed on another core while the caller writes its rows.
    """
    key = write.advance(Counter.RECORDS, len(records))
    packed = packed if packed and all(owners) else _pack(owners, records)
    compressing = _helper.submit(compress, packed) if len(packed) > 2**16 else None
    yield key
    data = compressing.result() if compressing else compress(packed)
    _INSERT.run_many(write.db, [(key, signal.value, orjson.dumps(owners), data)])


def after(db: Connection, key: int, *, until: int | None = None) -> Iterator[Block]:
    """Blocks in order, read as they are asked for."""
    last, limit = _LAST_KEY if until is None else until, 1
    # In pages, since PostgreSQL's driver fetches a result whole.
    while found := [_block(row) for row in db.execute(_PAGE, {"a": key, "z": last, "n": limit})]:
        yield from found
        small = sum(len(block.data) for block in found) < 2**17
        key, limit = found[-1].key, min(8 * limit, 64) if small else limit


def holding(db: Connection, record: int) -> Block:
    row = db.execute(_HOLDING, {"record": record}).first()
    if row is None or (block := _block(row)).first > record:
        raise NotFound(f"Record {record} is no longer stored.")
    return block


def fetch(db: Connection, numbers: Collection[int]) -> Iterator[tuple[int, Record]]:
    """These records in order, each after its number. Each block is opened once."""
    first, records = 0, list[Record]()
    for number in sorted(numbers):
        if number >= first + len(records):
            block = holding(db, number)
            first, records = block.first, block.records()
        yield number, records[number - first]


def owned_by(db: Connection, traces: set[int], first: int, last: int) -> list[int]:
    """The keys, from `first` to `last`, of the blocks that hold records of these traces."""
    query = select(blocks.c.key, blocks.c.owners).where(blocks.c.key.between(first, last))
    return [key for key, owners in db.execute(query) if not traces.isdisjoint(orjson.loads(owners))]


def erase(write: Write, key: int, traces: set[int]) -> None:
    """Blank these traces' records in one block. The others keep their numbers."""
    block = holding(write.db, key)
    owners = [0 if owner in traces else owner for owner in block.owners]
    if not any(owners):
        write.db.execute(delete(blocks).where(blocks.c.key == key))
        return
    data = compress(_pack(owners, block.records()))
    changes = {"owners": orjson.dumps(owners), "data": data}
    write.db.execute(update(blocks).where(blocks.c.key == key).values(changes))


def _pack(owners: list[int], records: Sequence[Record]) -> bytes:
    pairs = zip(owners, records, strict=True)
    return wire.pack(record if owner else _BLANK for owner, record in pairs)


def _block(row: Any) -> Block:
    return Block(row.key, Signal(row.signal), orjson.loads(row.owners), row.data)
