"""Takes launched runs' records into the store, and brings their controls back."""

import asyncio
import threading
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from pilothouse.client.config import ClientConfig
from pilothouse.client.controls import ControlDesk
from pilothouse.client.encoding import Encoder
from pilothouse.client.link import PRESENCE_SECONDS
from pilothouse.ingest.intake import Intake
from pilothouse.model.events import RUN_BEGINS, RUN_ENDS
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, Presence, ServerFrame
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.server.agents import Agents
from pilothouse.server.identity import local_caller
from pilothouse.server.launches.history import Ended, History
from pilothouse.server.launches.pump import Pump
from pilothouse.sinks.base import SpanSink
from pilothouse.store.counters import Counter
from pilothouse.store.errors import LeaseLost
from pilothouse.store.leases import Lease
from pilothouse.store.queries import launches
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: With more records than this unstored, every call waits at the gate.
_MAX_BEHIND = 5000


class Tenure(NamedTuple):
    """A dispatcher's right to the journal."""

    lock: Lease
    term: int

    def check(self, write: Write) -> None:
        self.lock.check(write)
        if write.counters[Counter.DISPATCHER] != self.term:
            raise LeaseLost("Another server has owned the launched runs since this one did.")


class _Latest(NamedTuple):
    author: str
    session_id: str


_Item = Event | Ended | _Latest | bytes


class Record(SpanSink):
    """Each event goes exactly into the journal, and then, masked, where every agent's events go.

    To the rest of the server, the launched runs are one more connected agent.
    """

    def __init__(
        self, store: Store, intake: Intake, agents: Agents, tenure: Tenure, history: History
    ) -> None:
        self._history = history
        self.control = ControlChannel()
        #: The trace of each live run, by its id.
        self._traces: dict[str, bytes] = {}
        self._store, self._intake, self._agents, self._tenure = store, intake, agents, tenure
        self._encoder = Encoder(ClientConfig(), "pilothouse", "")
        #: Receipts queue with the events, so that whoever sees `applied` sees its effect too.
        self._events = Pump[_Item](self._store_events)
        self._spans = Pump(self._store_spans)
        self._desk = ControlDesk(self.control, self._queue_receipts)
        self._receipts_lock = threading.Lock()
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()

    def write(self, event: Event) -> None:
        self._events.add(event)

    def write_span(self, span: SpanRecord) -> None:
        self._spans.add(span)

    def note_turn(self, ended: Ended) -> None:
        """Straight after the run's last event, so that the two are stored together."""
        self._events.add(ended)

    def note_latest(self, author: str, session_id: str) -> None:
        self._events.add(_Latest(author, session_id))

    async def durable(self, wholly: bool) -> None:
        if self._events.closed:  # Nothing more is recorded, so nothing more may happen.
            await asyncio.Future()
        # Without the lock, the same task may be running again elsewhere.
        if wholly or len(self._events) > _MAX_BEHIND or not self._tenure.lock.held:
            await self._events.drained()
        if len(self._spans) > _MAX_BEHIND:
            await self._spans.drained()

    async def run(self) -> None:
        await asyncio.gather(self._events.run(), self._spans.run(), self._connect())

    async def close(self) -> None:
        """Take nothing more: the next dispatcher continues from here."""
        self._events.closed = self._spans.closed = True

    async def flush(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(self._events.drained(), self._spans.drained()), 3)

    def _queue_receipts(self) -> None:
        with self._receipts_lock:
            for frame in self._desk.frames(repeat=False):
                self._events.add(frame)

    async def _store_events(self, items: list[_Item]) -> None:
        events = [item for item in items if isinstance(item, Event)]
        rows = [(event.run_id, event.sequence, event.SerializeToString()) for event in events]
        kinds = [event.WhichOneof("payload") for event in events]
        ended = [e.run_id for e, kind in zip(events, kinds, strict=True) if kind in RUN_ENDS]
        spoken = [item for item in items if isinstance(item, Ended)]
        turns = await asyncio.to_thread(list, map(self._history.row, spoken)) if spoken else []
        if rows or turns:
            await self._store.write(partial(self._append, rows=rows, turns=turns), urgent=True)
        if rows:
            if ended or "approval_requested" in kinds:  # Whoever sees that should see the work too.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._spans.drained(), 1)
            await self._intake.events([Event.FromString(data) for _, _, data in rows])
        for event, kind in zip(events, kinds, strict=True):
            if kind in RUN_BEGINS:
                self._traces[event.run_id] = getattr(event, kind).trace_id
            elif kind in RUN_ENDS:
                self._traces.pop(event.run_id, None)
        if not RUN_BEGINS.isdisjoint(kinds):
            self._frames.put_nowait(self._presence())
        for item in items:
            if isinstance(item, bytes):
                self._frames.put_nowait(item)
        if (latest := [item for item in items if isinstance(item, _Latest)]) or ended:
            await self._store.write(partial(_tidy, latest=latest, ended=ended), urgent=True)

    def _append(
        self, write: Write, rows: list[tuple[str, int, bytes]], turns: list[launches.TurnRow]
    ) -> None:
        self._tenure.check(write)
        launches.append(write, rows)
        for turn in turns:
            launches.add_turn(write, turn)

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


def _tidy(write: Write, latest: list[_Latest], ended: list[str]) -> None:
    for each in latest:
        launches.note_latest(write, *each)
    if ended:
        launches.forget(write, ended)
