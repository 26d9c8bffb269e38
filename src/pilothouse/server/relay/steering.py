"""Makes the relay follow its sessions' runs: a pause holds messages, and a stop cancels tasks."""

import asyncio
from collections import defaultdict
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.intake import Intake
from pilothouse.model.errors import StopCause
from pilothouse.model.session import SessionStatus
from pilothouse.relay.cancel import cancel_session
from pilothouse.relay.relay import Relay
from pilothouse.store import peers
from pilothouse.store.store import Store

_STOPS = (StopCause.CANCELLED, StopCause.BUDGET, StopCause.DRIFT)
_PLAIN = (SessionStatus.RUNNING, SessionStatus.STALLED, SessionStatus.COMPLETED)
_REST_SECONDS = 0.05


class _Run(NamedTuple):
    key: int
    session_id: str
    live: bool
    paused: bool
    stopped: bool


class Steering:
    """It reads the store, so a pause counts whoever made it, and outlasts a restart."""

    def __init__(self, relay: Relay, store: Store, intake: Intake) -> None:
        self._relay, self._store, self._intake = relay, store, intake
        self._folds, self._seen = Folds(keep_ended=False), -1
        #: By key: whether the run's stop has been acted on.
        self._live: dict[int, bool] = {}
        self._reading, self._wake = asyncio.Lock(), asyncio.Event()
        self._cancels: set[asyncio.Task[None]] = set()
        self._loop = asyncio.get_running_loop()
        self._wake.set()
        store.writer.on_change.append(self._changed)
        relay.traffic.catch_up = self.catch_up

    async def step(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        async with self._reading:
            await self._refresh()
        await asyncio.sleep(_REST_SECONDS)

    async def catch_up(self) -> None:
        """Once a pause has its receipt, no message passes."""
        if (wanted := self._intake.event_writes) > self._seen:
            async with self._reading:
                if wanted > self._seen:
                    await self._refresh()

    async def _refresh(self) -> None:
        seen = self._intake.event_writes
        self._follow(await self._store.read(self._read))
        self._seen = seen

    def _changed(self) -> None:
        if not self._wake.is_set():
            self._loop.call_soon_threadsafe(self._wake.set)

    def _read(self, db: Connection) -> list[_Run]:
        return [self._standing(db, row) for row in peers.live_runs(db, self._live)]

    def _standing(self, db: Connection, row: Row[Any]) -> _Run:
        run = _Run(row.key, row.session_id, row.claimed_ns > 0, paused=False, stopped=False)
        if row.own_status in _PLAIN:
            return run
        with self._folds.of(db, row.key, row.event_count) as fold:
            state = fold.session
            return run._replace(paused=state.paused, stopped=state.stop_cause in _STOPS)

    def _follow(self, runs: list[_Run]) -> None:
        """A session may have several runs. One that goes on keeps its traffic flowing."""
        by_session, paused = defaultdict(list), set()
        for run in runs:
            by_session[run.session_id].append(run)
        for session_id, own in by_session.items():
            if going_on := [run for run in own if run.live and not run.stopped]:
                if all(run.paused for run in going_on):
                    paused.add(session_id)
            elif any(run.stopped and not self._live.get(run.key) for run in own):
                self._cancels.add(work := cancel_session(self._relay, session_id))
                work.add_done_callback(self._cancels.discard)
        self._live = {run.key: run.stopped for run in runs if run.live}
        self._relay.traffic.pause_only(paused)
