"""Keeps the dispatcher on exactly one replica: the one that holds a lock in the database.

Each dispatcher has a term, a number in the store, and its journal takes no write once a later term
has begun. So one that regains the lock in its own term has missed nothing, and carries on.
"""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from pilothouse.model.ids import new_id
from pilothouse.server.launches.dispatcher import Dispatcher
from pilothouse.server.launches.post import Post
from pilothouse.server.launches.record import Tenure
from pilothouse.server.launches.runs import Runs
from pilothouse.server.launches.seats import Seats
from pilothouse.store.counters import Counter
from pilothouse.store.queries import letters
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: Once the database is back, how long every replica has to regain its locks.
GRACE_SECONDS = 3
#: How often letters for the dead are deleted, and how old they must be.
_DEAD_LETTER_SECONDS = 30


class Election:
    """`runs_for` makes the runs of a term. `on_term` is told of each new one, here or elsewhere."""

    def __init__(
        self,
        store: Store,
        post: Post,
        seats: Seats,
        runs_for: Callable[[Tenure], Runs],
        on_term: Callable[[], None],
    ) -> None:
        #: This replica's, which is also the name of a lock that it holds while it lives.
        self.address = f"replica {new_id()}"
        #: The latest that this replica knows of.
        self.term = 0
        self._store, self._post, self._seats = store, post, seats
        self._runs_for, self._on_term = runs_for, on_term
        self._lock, self._alive = store.lease("launches"), store.lease(self.address)
        self._dispatcher: Dispatcher | None = None
        self._settled_at = self._swept_at = 0.0

    async def step(self) -> None:
        """Raises `Unavailable`."""
        before = self._alive.term
        if not await asyncio.to_thread(self._alive.acquire):
            return
        if before and before != self._alive.term:
            self._settled_at = time.monotonic() + GRACE_SECONDS
            self._seats.check()
        settled = time.monotonic() >= self._settled_at
        held = bool(self._dispatcher or settled) and await asyncio.to_thread(self._lock.acquire)
        term = self._store.writer.counters[Counter.DISPATCHER]
        if self._dispatcher and self._dispatcher.term < term:
            await self.resign(deposed=True)
        if held and not self._dispatcher:
            if not self._alive.held:  # The database has just come back, so its grace is to come.
                await asyncio.to_thread(self._lock.release)
                return
            term = await self._take_over()
        if term > self.term:
            self.term = term
            self._on_term()
        if held and settled and self._dispatcher:
            await self._bury(self._dispatcher)
        await self._post.discard_read()

    async def resign(self, *, deposed: bool = False) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher:
            await dispatcher.close(deposed=deposed)

    async def _take_over(self) -> int:
        def begin(write: Write) -> int:
            self._lock.check(write)
            return write.advance(Counter.DISPATCHER)

        term = await self._store.write(begin, urgent=True)
        runs = self._runs_for(Tenure(self._lock, term))
        await runs.open()
        self._dispatcher = Dispatcher(term, runs, self._post)
        self._dispatcher.open()
        return term

    async def _bury(self, dispatcher: Dispatcher) -> None:
        """Give up the workers of replicas that have died, and now and then their letters."""
        if others := dispatcher.replicas - {self.address}:
            dispatcher.give_up(await self._store.read(partial(self._dead, addresses=others)))
        if time.monotonic() - self._swept_at > _DEAD_LETTER_SECONDS:
            before_ns = time.time_ns() - _DEAD_LETTER_SECONDS * 10**9
            unread = await self._store.read(partial(letters.addressees, before_ns=before_ns))
            if unread := unread - dispatcher.replicas - {dispatcher.address}:
                for address in await self._store.read(partial(self._dead, addresses=unread)):
                    job = partial(letters.discard_old, addressee=address, before_ns=before_ns)
                    await self._store.write(job)
            self._swept_at = time.monotonic()

    def _dead(self, db: Connection, addresses: set[str]) -> set[str]:
        if not self._alive.taken(db):  # All locks have gone, and this replica has yet to notice.
            return set()
        return {address for address in addresses if not self._store.lease(address).taken(db)}
