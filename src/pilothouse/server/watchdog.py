"""Once a second: renew what agents claim, and give up on what has gone silent."""

import time
from functools import partial

from pilothouse.ingest import liveness
from pilothouse.server.agents import Agents
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store

#: Seconds to wait for a receipt after its run has ended, since the two travel apart.
RECEIPT_GRACE = 2
#: A longer gap between steps means that the machine slept or the server stalled.
_GAP_SECONDS = 5


class Watchdog:
    def __init__(self, store: Store, agents: Agents) -> None:
        self._store, self._agents = store, agents
        self._last_step = 0.0
        self._listening_since = 0.0
        self._outlived: dict[tuple[int, int], float] = {}

    async def step(self) -> None:
        now = time.time()
        if not 0 <= now - self._last_step < _GAP_SECONDS:
            self._listening_since = now
        self._last_step = now
        try:
            await self._sweep(now)
        except Unavailable:
            self._last_step = 0
            raise

    async def _sweep(self, now: float) -> None:
        run_ids, trace_ids = self._agents.take_claims()
        if run_ids or trace_ids:
            job = partial(liveness.claim, run_ids=run_ids, trace_ids=trace_ids)
            await self._store.write(job, urgent=True)
        # Silence says nothing about an agent unless the server was there to hear it.
        judge = now - self._listening_since > liveness.LOST_AFTER
        due = await self._store.read(partial(liveness.due, now_ns=time.time_ns(), judge=judge))
        keys = [(receipt.control, receipt.run) for receipt in due.receipts]
        self._outlived = {key: self._outlived.get(key, now) for key in keys}
        if due:
            overdue = {key for key, since in self._outlived.items() if now - since >= RECEIPT_GRACE}
            sweep = partial(liveness.sweep, judge=judge, overdue=overdue)
            await self._store.write(sweep, urgent=True)
