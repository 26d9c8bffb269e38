"""Deleting sessions, down to the bytes on disk.

Rows go at once. Blocks and the search index mix sessions, so they are rewritten afterwards,
from a list in the database that outlasts a crash.
"""

import asyncio
import threading
import time
from collections.abc import Collection
from functools import partial

from sqlalchemy import ColumnElement, Connection, Table, delete, exists, insert, select

from pilothouse.ingest.upkeep.indexing import Indexer
from pilothouse.store import schema
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among
from pilothouse.store.errors import Conflict, Unavailable
from pilothouse.store.queries import blocks, rollups, runs, sessions
from pilothouse.store.schema import blob_uses, blobs, erasures, traces
from pilothouse.store.search import shard_of
from pilothouse.store.store import WRITE_DEADLINE, Store
from pilothouse.store.writer import Write


def remove_session(write: Write, session_id: str) -> None:
    key = sessions.get(write.db, session_id).key
    if runs.live(write.db, key):
        raise Conflict("This session has a run in progress. Cancel it first.")
    remove_sessions(write, [key])


def remove_sessions(write: Write, keys: Collection[int]) -> None:
    """Every table with a `session`, `run` or `trace` key loses its rows for these sessions."""
    db = write.db
    remove_traces(write, among(traces.c.session, keys))
    run_keys = select(schema.runs.c.key).where(among(schema.runs.c.session, keys))
    rollups.retract(db, run_keys)
    for table in _tables_by("run"):
        db.execute(delete(table).where(table.c.run.in_(run_keys)))
    sent = select(schema.controls.c.key).where(among(schema.controls.c.session, keys))
    db.execute(delete(schema.receipts).where(schema.receipts.c.control.in_(sent)))  # the relay's
    for table in _tables_by("session"):
        db.execute(delete(table).where(among(table.c.session, keys)))
    db.execute(delete(schema.sessions).where(among(schema.sessions.c.key, keys)))
    write.set(Counter.REMOVED, write.version)
    write.set(Counter.APPROVALS, write.version)


def remove_traces(write: Write, which: ColumnElement[bool]) -> None:
    db, keys = write.db, select(traces.c.key).where(which)
    rollups.retract(db, keys)
    for table in _tables_by("trace"):
        if table is not erasures:
            db.execute(delete(table).where(table.c.trace.in_(keys)))
    db.execute(delete(blobs).where(~exists().where(blob_uses.c.digest == blobs.c.digest)))
    ranges = select(traces.c.key, traces.c.first_block, traces.c.last_block).where(which)
    db.execute(insert(erasures).from_select(list(erasures.c), ranges))
    db.execute(delete(traces).where(which))


def _tables_by(column: str) -> list[Table]:
    return [table for table in schema.metadata.tables.values() if column in table.c]


class Eraser:
    """Any replica may finish a deletion, and two may at once. `indexing` is the indexer's turn."""

    def __init__(self, store: Store, indexer: Indexer, indexing: threading.Lock) -> None:
        self._store, self._indexer, self._indexing = store, indexer, indexing
        self._lock = asyncio.Lock()

    async def delete(self, session_id: str) -> None:
        await self._store.write(partial(remove_session, session_id=session_id))
        await asyncio.shield(self.finish(compact=True))

    async def finish(self, *, compact: bool = False) -> None:
        """Take what is left of deleted traces off the disk."""
        async with self._lock:
            doomed, shards, keys = await self._store.read(_listed)
            for key in keys:
                await self._store.write(partial(blocks.erase, key=key, traces=doomed))
            if doomed:
                await asyncio.to_thread(self._reindex, shards)
            if doomed or compact:
                await asyncio.to_thread(self._compact)
                done = delete(erasures).where(among(erasures.c.trace, doomed))
                await self._store.write(lambda write: write.db.execute(done).rowcount)

    def _reindex(self, shards: set[int]) -> None:
        with self._indexing:
            for shard in sorted(shards):
                self._indexer.rebuild(shard)

    def _compact(self) -> None:
        deadline = time.monotonic() + WRITE_DEADLINE
        while not self._store.compact():
            if time.monotonic() > deadline:
                raise Unavailable("It is deleted, but a long read still holds a copy on disk.")
            time.sleep(0.05)
        with self._indexing:
            while not self._store.search.compact() and time.monotonic() < deadline:
                time.sleep(0.05)


def _listed(db: Connection) -> tuple[set[int], set[int], list[int]]:
    """The traces to erase, the shards that they may be in, and the blocks that they are in."""
    rows = db.execute(select(erasures)).all()
    if not rows:
        return set(), set(), []
    doomed = {row.trace for row in rows}
    shards = {
        shard
        for row in rows
        for shard in range(shard_of(row.first_block), shard_of(row.last_block) + 1)
    }
    first, last = min(row.first_block for row in rows), max(row.last_block for row in rows)
    return doomed, shards, blocks.owned_by(db, doomed, first, last)
