"""Keeps the roll-ups, behind ingest.

Each trace and run has a stored share of them, with a stamp of all that it was counted from. When
the stamp no longer matches, the share is brought up to date. So spans that come twice, late or
under another session need no handling of their own.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from operator import attrgetter

from sqlalchemy import Connection, delete, select, union_all

from pilothouse.ingest.upkeep.counting import ShareCounter
from pilothouse.ingest.upkeep.pace import Pace
from pilothouse.ingest.upkeep.stale import Part, StaleFinder
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among, upsert
from pilothouse.store.queries import rollups, sightings
from pilothouse.store.queries.changes import changed_sessions
from pilothouse.store.schema import runs, share_changes, shares, traces
from pilothouse.store.state import SessionState, Sums, Tally
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: One write takes about this many spans, or a share of that if anything may wait behind it.
_STEP_SPANS, _STEP_PARTS = 2000, 250
_IDLE_SECONDS = 0.5
#: Once it has caught up, it rests this many times as long as it worked, so that each step takes
#: in many changes. During a burst of ingest it rests for the most.
_PATIENCE, _MAX_REST = 8, 5

_SAVE, _RESTAMP = upsert(shares, update=["stamp", "data"]), upsert(shares, update=["stamp"])
_ADD = upsert(share_changes)


class Roller:
    def __init__(self, store: Store, pace: Pace) -> None:
        self._store, self._pace = store, pace
        self._counter = ShareCounter()
        self._stale: deque[Part] = deque()
        self._finder, self._reached_end = StaleFinder(), True
        #: CPU seconds since it last caught up.
        self._worked = 0.0
        with store.snapshot() as db:
            #: Every write up to this version is counted.
            self.position = self._goal = counters.read(db)[Counter.ROLLED_UP]

    @property
    def behind(self) -> bool:
        return self.position < self._store.writer.version

    async def step(self) -> None:
        """Do a little, then rest."""
        seconds = await asyncio.to_thread(self.advance) if self.behind else 0
        until = time.monotonic() + _MAX_REST
        self._worked += seconds
        if not self.behind or (self._reached_end and not self._stale):
            worked, self._worked = self._worked, 0.0
            await asyncio.sleep(min(max(worked * _PATIENCE, _IDLE_SECONDS), _MAX_REST))
        while self._pace.busy() and time.monotonic() < until:
            await asyncio.sleep(0.1)

    def advance(self) -> float:
        """Count the next few traces and runs. Returns the CPU seconds that it took."""
        with self._pace.turn():
            started = time.thread_time()
            try:
                self._advance()
            except BaseException:
                self._counter = ShareCounter()  # It is ahead of what may have been stored.
                raise
            return time.thread_time() - started

    def _advance(self) -> None:
        with self._store.snapshot() as db:
            if not self._stale:
                self._look(db)
            parts = self._next_parts(db)
            job = self._count(db, parts) if parts else None
        if job is None or self._store.writer.submit(job).result():
            for _ in parts:
                self._stale.popleft()
        else:  # Something was deleted or counted meanwhile.
            self._stale.clear()
            self._goal, self._finder, self._counter = self.position, StaleFinder(), ShareCounter()
        if not self._stale:
            self.position = self._goal

    def _look(self, db: Connection) -> None:
        changed, goal = changed_sessions(db, self.position)
        states = {row.key: SessionState.load(row.state) for row in changed}
        # In order of arrival, so that a step's records lie in a few blocks.
        self._stale.extend(
            sorted(self._finder.parts(db, states, self.position), key=attrgetter("key"))
        )
        self._goal, self._reached_end = goal, goal == counters.read(db)[Counter.VERSION]

    def _next_parts(self, db: Connection) -> list[Part]:
        share = 8 if self._pace.busy() else 4 if self._pace.steerable() else 1
        parts, room = list(islice(self._stale, _STEP_PARTS // share)), _STEP_SPANS // share
        query = select(traces.c.key, traces.c.tally).where(
            among(traces.c.key, (part.key for part in parts))
        )
        tallies = {row.key: row.tally for row in db.execute(query)} if parts else {}
        for taken, part in enumerate(parts, 1):
            if part.key in tallies:
                room -= Sums(*Tally.load(tallies[part.key]).sums).span_count
            if room <= 0:
                return parts[:taken]
        return parts

    def _count(self, db: Connection, parts: list[Part]) -> Callable[[Write], bool]:
        stamps = {part.key: part.stamp for part in parts}
        before = _stamps(db, list(stamps))
        new = self._counter.count(db, parts, before)
        stamps |= new.provisional
        both = new.whole | new.further
        changes = rollups.difference(rollups.shares_of(db, new.whole).values(), both.values())
        packed, position = {key: share.dump() for key, share in both.items()}, self.position

        def save(write: Write) -> bool:
            """False, with nothing done, if it was worked out from what no longer holds."""
            db = write.db
            if len(before) < len(stamps) or _stamps(db, list(stamps)) != before:
                return False
            _SAVE.run_many(db, [(key, stamps[key], packed[key]) for key in new.whole])
            db.execute(delete(share_changes).where(among(share_changes.c.trace, new.whole)))
            sightings.replace(db, new.whole)
            _RESTAMP.run_many(db, [(key, stamps[key], b"") for key in new.further])
            grown = [key for key, share in new.further.items() if share.cells]
            _ADD.run_many(db, [(write.new_key(), key, packed[key]) for key in grown])
            sightings.add(db, new.further)
            rollups.add(db, changes)
            write.set(Counter.ROLLED_UP, position)
            return True

        return save


def _stamps(db: Connection, keys: list[int]) -> dict[int, str | None]:
    """For those of these traces and runs that exist."""
    each = (
        select(table.c.key, shares.c.stamp)
        .outerjoin_from(table, shares, shares.c.owner == table.c.key)
        .where(among(table.c.key, keys))
        for table in (traces, runs)
    )
    return {row.key: row.stamp for row in db.execute(union_all(*each))}
