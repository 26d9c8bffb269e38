"""Feeds a user's sink from a queue, so that it can neither stall nor fail a run."""

import asyncio
import atexit
import contextvars
import inspect
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import EventSink, InlineSink

logger = logging.getLogger("pilothouse")

#: Events that may wait for one sink. Past this, new ones are dropped and counted.
MAX_QUEUED = 100_000
#: How long a close, or the program's exit, waits for what is queued.
CLOSE_SECONDS = 5.0

_busy: set[QueuedSink] = set()


def in_background(work: Coroutine[Any, Any, None], loop: asyncio.AbstractEventLoop | None) -> None:
    """Run on `loop` or, if that is not running, in a thread; either way outside any run."""
    if loop and loop.is_running():
        contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, loop)
    else:
        threading.Thread(target=asyncio.run, args=(work,), daemon=True).start()


class QueuedSink(InlineSink):
    """An async `emit` runs on the run's event loop, while that lasts; any other in a thread."""

    def __init__(self, sink: EventSink) -> None:
        self.sink = sink
        self.loop: asyncio.AbstractEventLoop | None = None
        self.dropped = 0
        self._queue: deque[Event] = deque()
        self._lock = threading.Lock()
        self._failed = False

    def write(self, event: Event) -> None:
        with self._lock:
            if len(self._queue) >= MAX_QUEUED:
                self.dropped += 1
                if self.dropped == 1:
                    logger.warning("%r can't keep up, so events are being dropped.", self.sink)
                return
            self._queue.append(event)
            if self not in _busy:
                _busy.add(self)
                is_async = inspect.iscoroutinefunction(self.sink.emit)
                in_background(self._drain(), self.loop if is_async else None)

    async def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self in _busy and time.monotonic() < deadline:
            await asyncio.sleep(0.001)

    def flush_sync(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self in _busy and time.monotonic() < deadline:
            time.sleep(0.001)

    async def close(self) -> None:
        await self.flush(CLOSE_SECONDS)
        self._give_up()
        if hasattr(self.sink, "close"):
            await self._guarded(self.sink.close)

    def _give_up(self) -> None:
        with self._lock:
            self.dropped += len(self._queue)
            self._queue.clear()
        if self.dropped:
            logger.warning("%r was too slow for %d events.", self.sink, self.dropped)

    async def _drain(self) -> None:
        while event := self._next():
            try:
                await self._guarded(self.sink.emit, event)
            except asyncio.CancelledError:
                if (task := asyncio.current_task()) and task.cancelling():  # its loop is closing
                    self._queue.appendleft(event)
                    in_background(self._drain(), None)
                    raise

    def _next(self) -> Event | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            _busy.discard(self)
            return None

    async def _guarded(self, method: Callable[..., Awaitable[None] | None], *event: Event) -> None:
        try:
            if inspect.isawaitable(result := method(*event)):
                await result
        except Exception:
            if not self._failed:
                logger.exception("%r raised. Its later errors are not logged.", self.sink)
            self._failed = True


@atexit.register
def _flush_at_exit() -> None:
    deadline = time.monotonic() + CLOSE_SECONDS
    for queue in list(_busy):
        queue.flush_sync(deadline - time.monotonic())
        queue._give_up()
