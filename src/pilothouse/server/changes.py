"""Waiting for one of the store's counters to move, whichever replica moves it."""

import asyncio
from contextlib import suppress

from pilothouse.store.counters import Counter
from pilothouse.store.store import Store


class Changes:
    def __init__(self, store: Store) -> None:
        self._writer = store.writer
        self._waiting: dict[asyncio.Future[None], tuple[Counter, int]] = {}
        store.writer.on_commit.append(self._changed)

    async def after(self, counter: Counter, seen: int) -> int:
        """The counter's value, once that is past `seen`."""
        while (value := self._writer.counters[counter]) <= seen:
            future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiting[future] = counter, seen
            try:
                if self._writer.counters[counter] <= seen:  # It may have moved just now.
                    await future
            finally:
                self._waiting.pop(future, None)
        return value

    def _changed(self) -> None:
        for future, (counter, seen) in self._waiting.copy().items():
            if self._writer.counters[counter] > seen:
                self._waiting.pop(future, None)
                with suppress(RuntimeError):  # Its loop has closed.
                    future.get_loop().call_soon_threadsafe(_finish, future)


def _finish(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
