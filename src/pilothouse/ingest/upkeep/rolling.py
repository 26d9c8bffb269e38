"""Keeps the roll-ups, behind ingest.

Each trace and run has a stored share of them, with a stamp of all that it was counted from. When
the stamp no longer matches, it is counted afresh and the new share replaces the old. So spans
that come twice, late or under another session need no handling of their own.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import islice
from operator import attrgetter

from sqlalchemy import Connection, select, union_all

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.upkeep import shares as counting
from pilothouse.ingest.upkeep.pace import Pace
from pilothouse.ingest.upkeep.stale import Part, StaleFinder
from pilothouse.model.drift import Severity
from pilothouse.model.v1.events_pb2 import DriftDetected
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among, upsert
from pilothouse.store.queries import rollups, scores, sightings
from pilothouse.store.queries.changes import changed_sessions
from pilothouse.store.queries.rollups import Bucket, Cell, Share
from pilothouse.store.schema import findings, runs, shares, traces
from pilothouse.store.state import SessionState, Tally
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: One write takes about this many spans, or a share of that if anything may wait behind it.
_STEP_SPANS, _STEP_PARTS = 2000, 250
_IDLE_SECONDS = 0.5
#: Once it has caught up, it rests this many times as long as it worked, which keeps a huge trace
#: that is still growing from taking a core. During a burst of ingest it rests for the most.
_PATIENCE, _MAX_REST = 8, 5

_SAVE = upsert(shares, update=["stamp", "data"])


class Roller:
    def __init__(self, store: Store, pace: Pace) -> None:
        self._store, self._pace = store, pace
        self._folds, self._records = Folds(keep_ended=False), counting.Records()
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
            self._advance()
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
            self._goal, self._finder = self.position, StaleFinder()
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
            room -= Tally.load(tallies[part.key]).sums[3] if part.key in tallies else 0
            if room <= 0:
                return parts[:taken]
        return parts

    def _count(self, db: Connection, parts: list[Part]) -> Callable[[Write], bool]:
        new = {part.key: Share(part.labels) for part in parts}
        by_trace = {part.key: part for part in parts if part.table is traces and part.stamp}
        ended = counting.ended_spans(db, by_trace)
        self._records.learn(db, ended.values())
        for key, part in by_trace.items():
            counting.count_spans(new[key], ended[key], self._records, as_task=not part.first_run_ns)
        warnings = select(findings).where(findings.c.severity != Severity.INFO.value)
        for row in db.execute(warnings.where(among(findings.c.trace, by_trace))):
            if not 0 < by_trace[row.trace].first_run_ns <= row.raised_ns:
                agent = DriftDetected.FromString(row.finding).agent
                counting.count_drift(new[row.trace], agent, row.raised_ns)
        for run in db.execute(select(runs).where(among(runs.c.key, new))).all():
            with self._folds.of(db, run.key, run.event_count) as fold:
                counting.count_run(new[run.key], fold, scores.of_run(db, run.key))
        changes = rollups.difference(rollups.shares_of(db, new).values(), new.values())
        rows = [(part.key, part.stamp, new[part.key].dump()) for part in parts]
        return partial(_replace, _stamps(db, list(new)), rows, new, changes, self.position)


def _replace(
    before: dict[int, str | None],
    rows: list[tuple[int, str, bytes]],
    new: dict[int, Share],
    changes: dict[Bucket, Cell],
    position: int,
    write: Write,
) -> bool:
    """False, with nothing done, if the changes were worked out from what no longer holds."""
    keys = [key for key, _, _ in rows]
    if len(before) < len(keys) or _stamps(write.db, keys) != before:
        return False
    _SAVE.run_many(write.db, rows)
    sightings.replace(write.db, new)
    rollups.add(write.db, changes)
    write.set(Counter.ROLLED_UP, position)
    return True


def _stamps(db: Connection, keys: list[int]) -> dict[int, str | None]:
    """For those of these traces and runs that exist."""
    each = (
        select(table.c.key, shares.c.stamp)
        .outerjoin_from(table, shares, shares.c.owner == table.c.key)
        .where(among(table.c.key, keys))
        for table in (traces, runs)
    )
    return {row.key: row.stamp for row in db.execute(union_all(*each))}
