"""The follower that runs the drift detectors over sessions that have no run of their own."""

import hashlib
import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, exists, or_, select, text

from pilothouse.drift import Monitor, Profile, Step
from pilothouse.drift.stall import stall
from pilothouse.ingest import findings
from pilothouse.ingest.findings import Change, Dated
from pilothouse.ingest.profiles import profile_for
from pilothouse.ingest.upkeep import steps
from pilothouse.model.session import SessionStatus
from pilothouse.model.spans import SpanKind
from pilothouse.store import counters, schema
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among, any_row
from pilothouse.store.queries import drift
from pilothouse.store.queries.blocks import Block, Signal
from pilothouse.store.queries.spans import LARGE
from pilothouse.store.schema import runs, spans, traces
from pilothouse.store.state import Sums, Tally
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: The monitors that are kept, for running and for finished traces, hold this many steps in all,
#: at about 2 KB each. Any other trace is read from its start when more of it comes.
_KEPT_STEPS = {True: 40_000, False: 4_000}
#: A monitor takes as much memory as a few steps, and stops growing after some hundreds.
_LEAST_STEPS, _MOST_STEPS = 5, 400
#: A trace that took fewer seconds than this to read is read again as soon as that is needed.
_QUICK = 0.01
#: Any other waits for this many times as long as it took.
_PATIENCE = 20

_UNGATED = select(traces).where(
    traces.c.session > 0, ~exists().where(runs.c.session == traces.c.session)
)
#: Any other trace has nothing for the detectors to read or take back.
_TELLING = or_(
    any_row(spans.c.trace == traces.c.key, spans.c.kind.in_(steps.KINDS)),
    any_row(schema.findings.c.trace == traces.c.key),
)


@dataclass(slots=True)
class _Watch:
    """A monitor, and how far into its trace it is."""

    monitor: Monitor
    profile: Profile | None
    record: int = 0
    version: int = 0
    end_ns: int = 0
    steps: int = _LEAST_STEPS
    seconds: float = 0.0
    running: bool = True
    #: The last version at which the trace was large, and all of it had been read.
    level_at: int = 0
    #: When to start again, because what it has seen was out of order or has been revised.
    reread_at: float | None = None
    #: By the monitor's id for each.
    open: dict[str, Dated] = field(default_factory=dict)


class Watcher:
    """Steps are fed as they come. Spans come in any order, and a child learns its agent only from
    its parent, so a trace may have to be read again. A finding's id is made from its evidence,
    so it is then the same finding.
    """

    def __init__(self, store: Store, stall_after: float) -> None:
        self._store, self._stall_after = store, stall_after
        self._lock = threading.Lock()
        self._watches: dict[int, _Watch] = {}
        #: For each trace with an open span: its version, and since when it has had it.
        self._silences: dict[int, tuple[int, float]] = {}
        with store.snapshot() as db:
            self.position = self._saved = counters.read(db)[Counter.WATCHED]

    def follow(self, found: list[Block]) -> None:
        with self._lock, self._store.snapshot() as db:
            rows = _ungated(db, {trace for block in found for trace in block.owners}, _TELLING)
            wanted = {row.key for row in rows}
            blocks = [block for block in found if not wanted.isdisjoint(block.owners)]
            logged = {trace for b in blocks if b.signal is Signal.LOGS for trace in b.owners}
            at_hand = {
                number: raw
                for block in blocks
                for number, (_, raw) in enumerate(block.records(), block.first)
            }
            self._read(db, rows, found[-1].key, logged, at_hand)

    def tick(self) -> None:
        """Do what follows from time passing. Call it every second or so, off the event loop."""
        with self._lock, self._store.snapshot() as db:
            now = time.monotonic()
            due = [key for key, w in self._watches.items() if w.reread_at and w.reread_at <= now]
            for key in due:
                del self._watches[key]
            if due:
                self._read(db, _ungated(db, due), self.position, (), {})
            if (stalls := self._stalls(db, now)) or self._saved != self.position:
                self._save(stalls, self.position)

    def _read(
        self,
        db: Connection,
        rows: Iterable[Row[Any]],
        until: int,
        logged: Collection[int],
        at_hand: Mapping[int, bytes],
    ) -> None:
        profiles, changes, kept = drift.all_profiles(db), [], {}
        for row in rows:
            tally, started = Tally.load(row.tally), time.thread_time()
            profile = profile_for(profiles, tally)
            watch, new = self._take(db, row.key, until, profile, relogged=row.key in logged)
            change = Change(row.key, whole=not watch.record)
            made = steps.steps(db, row.key, new, at_hand)
            _feed(watch, zip(new, made, strict=True), row.id, change)
            watch.record, watch.version = until, row.version
            if row.last_block <= until and Sums(*tally.sums).span_count >= LARGE:
                watch.level_at = row.version
            watch.seconds += time.thread_time() - started
            if tally.stalled and not _has(db, row.key, _stall_name(row)):
                change.resumed_ns = time.time_ns()
            changes.append(change)
            watch.steps = min(watch.steps + len(new), _MOST_STEPS)
            watch.running = tally.status == SessionStatus.RUNNING or row.last_block > until
            if watch.running or watch.seconds >= _QUICK:
                kept[row.key] = watch
        had = _with_findings(db, [change.trace for change in changes if change.whole])
        if changes := [c for c in changes if c.found or c.resumed_ns or c.trace in had]:
            self._save(changes, until)
        self.position = until
        self._watches |= kept
        self._forget_oldest()

    def _forget_oldest(self) -> None:
        room = dict(_KEPT_STEPS)
        for key, watch in reversed(list(self._watches.items())):
            room[watch.running] -= watch.steps
            if room[watch.running] < 0 and not watch.reread_at:
                del self._watches[key]

    def _take(
        self, db: Connection, trace: int, until: int, profile: Profile | None, *, relogged: bool
    ) -> tuple[_Watch, list[steps.StepRow]]:
        """A watch and the steps to feed it. It is put back only once its findings are stored."""
        if watch := self._watches.pop(trace, None):
            new = steps.ended(
                db, trace, until, record=watch.record, version=watch.version, since=watch.level_at
            )
            following = [s for s in new if s.record > watch.record and s.end_ns >= watch.end_ns]
            if len(following) == len(new) and watch.profile == profile and not relogged:
                return watch, new
            if watch.seconds >= _QUICK:
                watch.reread_at = watch.reread_at or time.monotonic() + _PATIENCE * watch.seconds
                return watch, following
        return _Watch(Monitor(profile=profile), profile), steps.ended(db, trace, until)

    def _stalls(self, db: Connection, now: float) -> list[Change]:
        """Traces whose sender is alive and has a span open, but has sent nothing for too long."""
        silences, stalls = {}, []
        # Spelled as in the index, which a bound parameter would not match.
        for row in db.execute(_UNGATED.where(text("traces.claimed_ns > 0"))).all():
            version, since = self._silences.get(row.key, (0, now))
            silences[row.key] = row.version, (since := since if version == row.version else now)
            if now - since >= self._stall_after:
                stalls += self._stall(db, row)
        self._silences = silences
        return stalls

    def _stall(self, db: Connection, trace: Any) -> list[Change]:
        tally, name = Tally.load(trace.tally), _stall_name(trace)
        if tally.stalled or tally.waiting or _has(db, trace.key, name):
            return []
        running = select(spans).where(spans.c.trace == trace.key, spans.c.end_ns == 0)
        span = db.execute(running.order_by(spans.c.start_ns.desc()).limit(1)).one()
        call = span.name if span.kind in (SpanKind.LLM, SpanKind.TOOL) else ""
        found = stall(self._stall_after, agent=span.agent, waiting_on=call, span_id=span.span_id)
        return [Change(trace.key, {name: Dated(replace(found, id=name), time.time_ns())})]

    def _save(self, changes: list[Change], position: int) -> None:
        def job(write: Write) -> None:
            if changes:
                findings.save(write, changes)
            write.set(Counter.WATCHED, position)

        self._store.writer.submit(job).result()
        self._saved = position


def _ungated(db: Connection, keys: Iterable[int], *only: ColumnElement[bool]) -> list[Row[Any]]:
    return list(db.execute(_UNGATED.where(among(traces.c.key, keys), *only)))


def _with_findings(db: Connection, keys: list[int]) -> set[int]:
    column = schema.findings.c.trace
    return set(db.scalars(select(column).where(among(column, keys)).distinct()))


def _has(db: Connection, trace: int, name: str) -> bool:
    table = schema.findings
    return bool(db.scalar(select(exists().where(table.c.trace == trace, table.c.id == name))))


def _stall_name(trace: Any) -> str:
    """It changes with the trace, so each silence has its own."""
    return _name(trace.id, "stall", str(trace.version))


def _feed(
    watch: _Watch, new: Iterable[tuple[steps.StepRow, Step]], trace_id: str, change: Change
) -> None:
    for ended, step in new:
        watch.end_ns = ended.end_ns
        for finding in watch.monitor.observe(step):
            earlier = watch.open.pop(finding.id, None)
            name = earlier.finding.id if earlier else _name(trace_id, finding.kind, step.span_id)
            raised_ns = earlier.raised_ns if earlier else ended.end_ns
            dated = Dated(replace(finding, id=name), raised_ns, ended.end_ns * finding.cleared)
            change.found[name] = dated
            if not finding.cleared:
                watch.open[finding.id] = dated


def _name(*evidence: str) -> str:
    return hashlib.blake2b(" ".join(evidence).encode(), digest_size=12).hexdigest()
