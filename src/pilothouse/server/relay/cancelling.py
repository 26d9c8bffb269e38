"""Carries out the cancels that the store lists. One replica takes each, or another if it dies."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from pilothouse.ingest.relayed import settle_cancel
from pilothouse.model.a2a import FINAL_STATES
from pilothouse.relay.cancel import cancel_calls, cancel_task
from pilothouse.relay.relay import Relay
from pilothouse.relay.tasks import RemoteTask
from pilothouse.relay.traffic import GRACE_SECONDS
from pilothouse.runtime.background import Background
from pilothouse.server.relay.ownership import StoredTasks, latest
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import relay_orders
from pilothouse.store.queries.relay_orders import Cancel
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: Seconds for peers to answer a cancel, and for the replica that took it to say how it went.
_ANSWER_SECONDS, _CLAIM_SECONDS = 10, 15


class Cancelling:
    def __init__(self, relay: Relay, store: Store, tasks: StoredTasks) -> None:
        #: Set it when a cancel may have been ordered.
        self.wake = asyncio.Event()
        self._relay, self._store, self._tasks = relay, store, tasks
        self._work = Background()

    def end_calls(self, session_id: str) -> None:
        self._work.start(cancel_calls(self._relay, session_id))

    async def step(self) -> None:
        self.wake.clear()
        due_ns = await self._store.read(relay_orders.next_due)
        wait = due_ns and (due_ns - time.time_ns()) / 1e9
        if wait is None or wait > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.wake.wait(), wait)
            return
        await self._relay.catch_up()
        claim = partial(relay_orders.claim, seconds=_CLAIM_SECONDS)
        for cancel in await self._store.write(claim, urgent=True):
            self._work.start(self._carry_out(cancel))

    async def close(self) -> None:
        await self._work.close()

    async def _carry_out(self, cancel: Cancel) -> None:
        tasks = [RemoteTask._make(row) for row in cancel.tasks]
        with suppress(Unavailable):  # It falls due again.
            current = await self._store.read(partial(latest, seen=tasks))
            calls = [self._work.start(cancel_task(self._relay, task)) for task in current]
            # By then, every replica has ended the calls that it carried.
            grace = self._work.start(asyncio.sleep(GRACE_SECONDS + 0.2))
            await asyncio.wait([grace, *calls], timeout=_ANSWER_SECONDS)
            await self._tasks.flush()
            await self._store.write(partial(_finish, cancel=cancel, tasks=tasks), urgent=True)


def _finish(write: Write, cancel: Cancel, tasks: list[RemoteTask]) -> None:
    if relay_orders.finish(write, cancel):
        left = {task.peer for task in latest(write.db, tasks) if task.state not in FINAL_STATES}
        settle_cancel(write, cancel.session, sorted(left))
