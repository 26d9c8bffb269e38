"""Once a second: renew what agents claim, and give up on what has gone silent.

Every replica does both. Claims are in the store, so one replica sees who is alive on another.
"""

import time
from contextlib import suppress
from functools import partial

from pilothouse.ingest import liveness
from pilothouse.server.agents import Agents
from pilothouse.store import counters
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: Seconds to wait for a receipt after its run has ended, since the two travel apart.
RECEIPT_GRACE = 2
#: A longer gap between steps means that the machine slept, or the server or its store stalled.
_GAP_SECONDS = 5


class Watchdog:
    """Silence says nothing about an agent unless its claims could have been stored.

    So nothing is lost until this replica has had the store in working order for `LOST_AFTER`.
    """

    def __init__(self, store: Store, agents: Agents) -> None:
        self._store, self._agents = store, agents
        self._last_step = 0.0
        self._listening_since = 0.0
        self._outlived: dict[tuple[int, int], float] = {}

    async def step(self) -> None:
        now = time.time()
        if not self._unbroken(now):
            self._listening_since = now
        self._last_step = now
        try:
            await self._watch(now)
        except Exception:
            self._last_step = 0
            self._agents.cut_off = self._store.shared and not await self._can_read()
            raise
        self._agents.cut_off = False

    async def _can_read(self) -> bool:
        """If only writes fail, agents stay: they can still be stopped."""
        with suppress(Unavailable):
            await self._store.read(counters.read)
            return True
        return False

    def _unbroken(self, now: float) -> bool:
        return 0 <= now - self._last_step < _GAP_SECONDS

    async def _watch(self, now: float) -> None:
        run_ids, trace_ids = self._agents.take_claims()
        if run_ids or trace_ids:
            job = partial(liveness.claim, run_ids=run_ids, trace_ids=trace_ids)
            await self._store.write(job, urgent=True)
        # A store can be read while nobody can write to it. Sweeping from halfway through a
        # silence, when there is nothing to do yet, finds that out.
        early = partial(liveness.due, now_ns=time.time_ns(), silence=liveness.LOST_AFTER / 2)
        due = await self._store.read(early)
        keys = [(receipt.control, receipt.run) for receipt in due.receipts]
        self._outlived = {key: self._outlived.get(key, now) for key in keys}
        if due:
            overdue = {key for key, since in self._outlived.items() if now - since >= RECEIPT_GRACE}
            await self._store.write(partial(self._sweep, overdue=overdue), urgent=True)

    def _sweep(self, write: Write, overdue: set[tuple[int, int]]) -> None:
        listened = self._last_step - self._listening_since > liveness.LOST_AFTER
        # A sweep that was held up may have gone ahead of another replica's claims.
        prompt = time.time() - self._last_step < _GAP_SECONDS / 2
        liveness.sweep(write, judge=listened and prompt, overdue=overdue)
