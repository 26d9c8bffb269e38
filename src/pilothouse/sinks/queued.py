"""Feeds a user's sink from a queue, so that it can neither stall nor fail a run."""

import asyncio
import contextvars
import inspect
import logging
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import EventSink, InlineSink

logger = logging.getLogger("pilothouse")

#: Events that may wait for one sink. Past this, new ones are dropped and counted.
MAX_QUEUED = 100_000
CLOSE_SECONDS = 5.0


class QueuedSink(InlineSink):
    """An async `emit` runs on the run's event loop, if it has one; any other in a thread."""

    def __init__(self, sink: EventSink, only: str | None = None) -> None:
        self.sink = sink
        self._only = only
        self.loop: asyncio.AbstractEventLoop | None = None
        self.dropped = 0
        self._queue: deque[Event] = deque()
        self._lock = threading.Lock()
        self._pump: object = None
        self._failed = False

    def write(self, event: Event) -> None:
        if self._only and event.WhichOneof("payload") != self._only:
            return
        with self._lock:
            if len(self._queue) >= MAX_QUEUED:
                self.dropped += 1
                if self.dropped == 1:
                    logger.warning("%r can't keep up, so events are being dropped.", self.sink)
                return
            self._queue.append(event)
            if self._pump is None:
                self._pump = contextvars.Context().run(self._start)

    async def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._pump and time.monotonic() < deadline:
            await asyncio.sleep(0.001)

    def flush_sync(self, seconds: float) -> None:
        if isinstance(pump := self._pump, threading.Thread):
            pump.join(seconds)

    async def close(self) -> None:
        await self.flush(CLOSE_SECONDS)
        with self._lock:
            self.dropped += len(self._queue)
            self._queue.clear()
        if self.dropped:
            logger.warning("%r was too slow for %d events.", self.sink, self.dropped)
        if hasattr(self.sink, "close"):
            await self._guarded(lambda: self.sink.close())

    def _start(self) -> object:
        if self.loop and self.loop.is_running() and inspect.iscoroutinefunction(self.sink.emit):
            return asyncio.run_coroutine_threadsafe(self._drain(), self.loop)
        thread = threading.Thread(target=lambda: asyncio.run(self._drain()), daemon=True)
        thread.start()
        return thread

    async def _drain(self) -> None:
        try:
            while event := self._next():
                await self._guarded(lambda: self.sink.emit(event))
        except asyncio.CancelledError:
            self._pump = None  # its loop is closing; the next write starts another
            raise

    def _next(self) -> Event | None:
        with self._lock:
            if self._queue:
                return self._queue.popleft()
            self._pump = None
            return None

    async def _guarded(self, call: Callable[[], Awaitable[None] | None]) -> None:
        try:
            if inspect.isawaitable(result := call()):
                await result
        except Exception:
            if not self._failed:
                logger.exception("%r raised. Its later errors are not logged.", self.sink)
            self._failed = True
