"""Takes launched runs' records into the store, and brings their controls back."""

import asyncio
import logging
import threading
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from pilothouse.client.config import ClientConfig
from pilothouse.client.controls import ControlDesk
from pilothouse.client.encoding import Encoder
from pilothouse.client.link import PRESENCE_SECONDS
from pilothouse.ingest.intake import Intake
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, Presence, ServerFrame
from pilothouse.runtime.channel import ControlChannel
from pilothouse.server.agents import RETRY_SECONDS, Agents
from pilothouse.server.identity import local_caller
from pilothouse.sinks.base import SpanSink
from pilothouse.store import launches
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

_BATCH = 1000
#: With more records than this unstored, every call waits at the gate.
_MAX_BEHIND = 5000
_ENDS = frozenset({"run_completed", "run_aborted"})
_BEGINS = frozenset({"run_started", "run_resumed"})


class Pump(Generic[T]):
    """Stores items in order, in batches, and tries again for as long as that fails."""

    def __init__(self, store: Callable[[list[T]], Awaitable[None]]) -> None:
        self._store, self._loop = store, asyncio.get_running_loop()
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
            if not self._added.is_set():
                self._loop.call_soon_threadsafe(self._added.set)

    async def drained(self) -> None:
        """Until all that has been added so far is stored."""
        goal = self._taken + len(self._items)
        while self._stored < goal:
            await self._moved.wait()

    async def run(self) -> None:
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


class Record(SpanSink):
    """Each event goes exactly into the journal, and then, masked, where every agent's events go.

    To the rest of the server, the launched runs are one more connected agent.
    """

    def __init__(self, store: Store, intake: Intake, agents: Agents) -> None:
        self.control = ControlChannel()
        #: The trace of each live run, by its id.
        self._traces: dict[str, bytes] = {}
        self._store, self._intake, self._agents = store, intake, agents
        self._encoder = Encoder(ClientConfig(), "pilothouse", "")
        #: Receipts queue with the events, so that whoever sees `applied` sees its effect too.
        self._events = Pump[Event | bytes](self._store_events)
        self._spans = Pump(self._store_spans)
        self._desk = ControlDesk(self.control, self._queue_receipts)
        self._receipts_lock = threading.Lock()
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()

    def write(self, event: Event) -> None:
        self._events.add(event)

    def write_span(self, span: SpanRecord) -> None:
        self._spans.add(span)

    async def durable(self, wholly: bool) -> None:
        if wholly or len(self._events) > _MAX_BEHIND:
            await self._events.drained()
        if len(self._spans) > _MAX_BEHIND:
            await self._spans.drained()

    async def run(self) -> None:
        await asyncio.gather(self._events.run(), self._spans.run(), self._connect())

    async def close(self) -> None:
        """Store what is held, and nothing after it: the next start continues from here."""
        self._events.closed = self._spans.closed = True
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(self._events.drained(), self._spans.drained()), 3)

    def _queue_receipts(self) -> None:
        with self._receipts_lock:
            for frame in self._desk.frames(repeat=False):
                self._events.add(frame)

    async def _store_events(self, items: list[Event | bytes]) -> None:
        events = [item for item in items if isinstance(item, Event)]
        rows = [(event.run_id, event.sequence, event.SerializeToString()) for event in events]
        kinds = [event.WhichOneof("payload") for event in events]
        ended = [event.run_id for event, kind in zip(events, kinds, strict=True) if kind in _ENDS]
        if rows:
            await self._store.write(partial(launches.append, rows=rows), urgent=True)
            if ended or "approval_requested" in kinds:  # Whoever sees that should see the work too.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._spans.drained(), 1)
            await self._intake.events([Event.FromString(data) for _, _, data in rows])
        for event, kind in zip(events, kinds, strict=True):
            if kind in _BEGINS:
                self._traces[event.run_id] = getattr(event, kind).trace_id
            elif kind in _ENDS:
                self._traces.pop(event.run_id, None)
        if not _BEGINS.isdisjoint(kinds):
            self._frames.put_nowait(self._presence())
        for item in items:
            if isinstance(item, bytes):
                self._frames.put_nowait(item)
        if ended:
            await self._store.write(partial(launches.forget, run_ids=ended), urgent=True)

    async def _store_spans(self, spans: list[SpanRecord]) -> None:
        latest = list({span.span_id: span for span in spans}.values())
        parcel = await self._intake.offload(lambda: self._encoder.spans([*latest]))
        await self._intake.spans(parcel.payload, watched=True)

    async def _connect(self) -> None:
        async def frames(first: bytes) -> AsyncIterator[bytes]:
            yield first
            while True:
                yield await self._frames.get()

        async def receive(data: bytes) -> None:
            self._desk.receive(ServerFrame.FromString(data).control.message)

        async def claim() -> None:
            while True:
                await asyncio.sleep(PRESENCE_SECONDS)
                self._frames.put_nowait(self._presence())

        first = await self._frames.get()  # A server that launches nothing has no such agent.
        await asyncio.gather(self._agents.serve(frames(first), receive, local_caller()), claim())

    def _presence(self) -> bytes:
        presence = Presence(run_ids=self.control.run_ids, trace_ids=self._traces.values())
        return AgentFrame(presence=presence).SerializeToString()
