"""One trip to the database for all the calls that need it at once."""

import asyncio
from collections.abc import Awaitable, Callable


class Turns:
    """Runs `work` one turn at a time, and only while someone wants a turn."""

    def __init__(self, work: Callable[[], Awaitable[None]]) -> None:
        self._work, self._running = work, asyncio.Lock()
        self._next: asyncio.Task[None] | None = None

    async def take(self) -> None:
        """Wait for a turn that begins after this call, and raise what it raises."""
        if not self._next:
            self._next = asyncio.create_task(self._run())
            # Its callers may all have stopped waiting.
            self._next.add_done_callback(lambda turn: turn.cancelled() or turn.exception())
        await asyncio.shield(self._next)

    async def _run(self) -> None:
        async with self._running:
            self._next = None
            await self._work()
