"""A queue in front of the store, for what must be stored in order and can't be refused."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable

from pilothouse.server.agents import RETRY_SECONDS
from pilothouse.store.errors import Unavailable

log = logging.getLogger(__name__)


_BATCH = 1000


class Pump[T]:
    """Stores items in order, in batches, and tries again for as long as that fails."""

    def __init__(self, store: Callable[[list[T]], Awaitable[None]]) -> None:
        self._store = store
        self._loop: asyncio.AbstractEventLoop | None = None
        self._items: deque[T] = deque()
        self._taken = self._stored = 0
        self._added, self._moved = asyncio.Event(), asyncio.Event()
        self.closed = False

    def __len__(self) -> int:
        return len(self._items)

    def add(self, item: T) -> None:
        """From any thread."""
        if not self.closed:
            self._items.append(item)
            if self._loop and not self._added.is_set():
                self._loop.call_soon_threadsafe(self._added.set)

    async def drained(self) -> None:
        """Until all that has been added so far is stored."""
        goal = self._taken + len(self._items)
        while self._stored < goal:
            await self._moved.wait()

    async def run(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._added.set()
        while True:
            await self._added.wait()
            self._added.clear()
            while batch := [self._items.popleft() for _ in range(min(len(self), _BATCH))]:
                self._taken += len(batch)
                while not await self._tried(batch):
                    await asyncio.sleep(RETRY_SECONDS)
                self._stored = self._taken
                self._moved.set()
                self._moved.clear()

    async def _tried(self, batch: list[T]) -> bool:
        try:
            await self._store(batch)
        except Unavailable:  # The writer has logged why.
            return False
        except Exception:  # Another try would fail too, and hold up every run.
            log.exception("Records of launched runs could not be stored.")
        return True
