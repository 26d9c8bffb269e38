"""Work that goes on beside its caller, and still has an owner."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context
from typing import Any

from pilothouse.runtime.waiting import promise


class Background:
    """The asyncio tasks that one owner has started, for as long as they run."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start[T](
        self, work: Coroutine[Any, Any, T], context: Context | None = None
    ) -> asyncio.Task[T]:
        self._tasks.add(task := asyncio.create_task(work, context=context))
        task.add_done_callback(self._tasks.discard)
        return task

    async def wait(self, seconds: float) -> None:
        """Until those that run now have ended, or for at most this long."""
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)

    def cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def close(self) -> None:
        """Cancel them, and wait until they have ended."""
        self.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)


def in_thread[T](work: Callable[[], T], name: str) -> Future[T]:
    """Unlike `asyncio.to_thread`, it holds neither a shared thread nor the process's exit."""
    outcome = promise()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name=f"pilothouse-{name}", daemon=True).start()
    return outcome
