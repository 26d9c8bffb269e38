"""Keeps the relay in step with the store: its peers, and which sessions are paused or cancelled.

On PostgreSQL each call reads it first, so a removal or a pause counts on every replica at once.
"""

import asyncio
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from pilothouse.ingest.folds import Folds
from pilothouse.model.errors import StopCause
from pilothouse.model.session import SessionStatus
from pilothouse.relay.peers import Peer
from pilothouse.relay.relay import Relay
from pilothouse.server.relay.cancelling import Cancelling
from pilothouse.server.relay.ownership import StoredTasks
from pilothouse.server.relay.turns import Turns
from pilothouse.store import counters
from pilothouse.store.counters import Counter, Counters
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import peers, relay_orders, sessions
from pilothouse.store.store import WRITE_DEADLINE, Store
from pilothouse.store.writer import Write

_STOPS = (StopCause.CANCELLED, StopCause.BUDGET, StopCause.DRIFT)
_PLAIN = (SessionStatus.RUNNING, SessionStatus.STALLED, SessionStatus.COMPLETED)
_FOLLOWED = (Counter.PEERS, Counter.RUNS, Counter.RELAY_ORDERS, Counter.REMOVED)
_REST_SECONDS = 0.05


class _Run(NamedTuple):
    key: int
    session_id: str
    live: bool
    paused: bool
    stopped: bool


class _News(NamedTuple):
    """One moment of the store. None stands for what has not changed."""

    counters: Counters
    peers: list[Peer] | None
    runs: list[_Run] | None
    held: set[str] | None
    cancelled: list[str]


class Steering:
    """It reads the store, so a change counts whichever replica made it, and outlasts a restart."""

    def __init__(self, relay: Relay, store: Store, tasks: StoredTasks) -> None:
        self.cancelling = Cancelling(relay, store, tasks)
        self._relay, self._store, self._tasks = relay, store, tasks
        self._folds, self._seen = Folds(keep_ended=False), Counters(dict.fromkeys(_FOLLOWED, -1))
        #: By key: whether the run's stop has been acted on.
        self._live: dict[int, bool] = {}
        #: The sessions whose runs are paused, and those that are paused at the relay itself.
        self._paused, self._held = set[str](), set[str]()
        self._reading, self._wake = Turns(self._refresh), asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._wake.set()
        store.writer.on_commit.append(self._changed)

    async def step(self) -> None:
        if not self._behind():
            await self._wake.wait()
        self._wake.clear()
        await self._reading.take()
        await asyncio.sleep(_REST_SECONDS)

    async def catch_up(self) -> None:
        """Take in all that was committed before now. Other replicas' news may not have come yet."""
        if self._store.shared or self._behind():
            try:
                async with asyncio.timeout(WRITE_DEADLINE):
                    await self._reading.take()
            except TimeoutError:
                raise Unavailable("The database is not answering.") from None

    def _behind(self) -> bool:
        latest, seen = self._store.writer.counters, self._seen
        return any(latest[name] > seen[name] for name in _FOLLOWED)

    def _changed(self) -> None:
        if self._behind() and not self._wake.is_set():
            self._loop.call_soon_threadsafe(self._wake.set)

    async def _refresh(self) -> None:
        news = await self._store.read(self._read)
        if news.peers is not None:
            self._relay.know_only(news.peers)
        if news.runs is not None:
            await self._follow(news.runs)
        if news.held is not None:
            self._held = news.held
            self.cancelling.wake.set()
        for session_id in news.cancelled:
            self.cancelling.end_calls(session_id)
        self._relay.traffic.pause_only(self._paused | self._held)
        self._seen = news.counters

    def _read(self, db: Connection) -> _News:
        now, seen = counters.read(db), self._seen
        moved = {name for name in _FOLLOWED if now[name] != seen[name]}
        news = _News(now, None, None, None, [])
        if Counter.PEERS in moved:
            news = news._replace(peers=[Peer._make(row) for row in peers.every_peer(db)])
        if Counter.RUNS in moved:
            rows = peers.live_runs(db, self._live)
            news = news._replace(runs=[self._standing(db, row) for row in rows])
        if Counter.RELAY_ORDERS in moved or Counter.REMOVED in moved:
            first = seen[Counter.RELAY_ORDERS] < 0  # No call has been let in yet.
            cancelled = [] if first else relay_orders.cancelled_after(db, seen[Counter.VERSION])
            news = news._replace(held=relay_orders.held(db), cancelled=cancelled)
        return news

    def _standing(self, db: Connection, row: Row[Any]) -> _Run:
        run = _Run(row.key, row.session_id, row.claimed_ns > 0, paused=False, stopped=False)
        if row.own_status in _PLAIN:
            return run
        with self._folds.of(db, row.key, row.event_count) as fold:
            state = fold.session
            return run._replace(paused=state.paused, stopped=state.stop_cause in _STOPS)

    async def _follow(self, runs: list[_Run]) -> None:
        """A session may have several runs. One that goes on keeps its traffic flowing."""
        by_session, paused, stopped = defaultdict(list), set(), {}
        for run in runs:
            by_session[run.session_id].append(run)
        for session_id, own in by_session.items():
            if going_on := [run for run in own if run.live and not run.stopped]:
                if all(run.paused for run in going_on):
                    paused.add(session_id)
            elif new := [run.key for run in own if run.stopped and not self._live.get(run.key)]:
                stopped[session_id] = max(new)
        if stopped:  # No message passes meanwhile, so the next run's tasks are not among them.
            await self._tasks.flush()
            await self._store.write(partial(_order_cancels, stopped=stopped), urgent=True)
        for session_id in stopped:
            self.cancelling.end_calls(session_id)
        self._live, self._paused = {run.key: run.stopped for run in runs if run.live}, paused


def _order_cancels(write: Write, stopped: dict[str, int]) -> None:
    for session_id, run in stopped.items():
        if session := sessions.find(write.db, session_id):
            relay_orders.order_cancel(write, session.key, session_id, run)
