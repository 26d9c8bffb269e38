"""Connected agents, over any transport: their batches in, their controls out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson
from google.protobuf.message import DecodeError

from pilothouse.ingest import controls, liveness
from pilothouse.ingest.intake import Intake
from pilothouse.model.errors import describe
from pilothouse.model.roles import Right
from pilothouse.model.v1.stream_pb2 import Ack, AgentFrame, Batch, Receipt, ServerFrame
from pilothouse.otlp.problems import BadRequest
from pilothouse.server.identity import Caller
from pilothouse.store import runs
from pilothouse.store.controls import unsettled
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

RETRY_SECONDS = 1
#: Frames of one connection that are being stored. Past it, the connection is not read.
_MAX_IN_FLIGHT = 64
#: Frames that wait to be sent. Past it, the agent is not reading, and is disconnected.
_MAX_OUTGOING = 4096


@dataclass(eq=False, slots=True)
class Connection:
    caller: Caller
    #: These three come from its Hello. A worker sends none.
    client_id: str = ""
    name: str = ""
    framework: str = ""
    connected_ns: int = field(default_factory=time.time_ns)
    #: The runs that it claims, and those of them that are known to be its own.
    claims: frozenset[str] = frozenset()
    run_ids: frozenset[str] = frozenset()
    #: The client's counts, by session id, as far as they are stored.
    dropped: dict[str, int] = field(default_factory=dict)
    #: By control key and run id.
    sent: set[tuple[int, str]] = field(default_factory=set)
    outgoing: asyncio.Queue[bytes] = field(default_factory=lambda: asyncio.Queue(_MAX_OUTGOING))
    slots: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_MAX_IN_FLIGHT))
    storing_events: asyncio.Task[None] | None = None

    def post(self, frame: ServerFrame) -> None:
        if not self.outgoing.full():
            self.outgoing.put_nowait(frame.SerializeToString())


class Agents:
    def __init__(self, store: Store, intake: Intake) -> None:
        #: Records that clients have dropped, by client id, as told to this process.
        self.dropped: dict[str, int] = {}
        #: Told of each frame from a worker, and of the end of every connection.
        self.on_work: Callable[[Connection, bytes], None] = lambda connection, data: None
        self.on_leave: Callable[[Connection], None] = lambda connection: None
        self._store, self._intake = store, intake
        self.connections: set[Connection] = set()
        self._claimed: tuple[set[str], set[str]] = set(), set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()

    def __len__(self) -> int:
        return len(self.connections)

    async def serve(
        self, frames: AsyncIterator[bytes], send: Callable[[bytes], Awaitable[None]], caller: Caller
    ) -> None:
        """Talk to one agent until `frames` ends. Raises `BadRequest` at a frame that is none."""
        connection = Connection(caller)

        async def write() -> None:
            while True:
                await send(await connection.outgoing.get())

        self.connections.add(connection)
        writer = asyncio.create_task(write())
        try:
            async for data in frames:
                if writer.done() or connection.outgoing.full():
                    break
                await self._receive(connection, AgentFrame.FromString(data))
        except DecodeError as error:
            raise BadRequest("A message was not a pilothouse.v1.AgentFrame.") from error
        finally:
            self.connections.remove(connection)
            self.on_leave(connection)
            writer.cancel()
            await asyncio.gather(writer, return_exceptions=True)

    def take_claims(self) -> tuple[set[str], set[str]]:
        """The runs and traces that have been claimed since the last call."""
        claimed, self._claimed = self._claimed, (set(), set())
        return claimed

    def claim_traces(self, trace_ids: Iterable[str]) -> None:
        """For open spans that the server itself records."""
        self._claimed[1].update(trace_ids)

    def wake(self) -> None:
        """A control may be waiting to be sent."""
        self._wake.set()

    async def dispatch(self) -> None:
        """Once woken, send each unsettled control to the connections that claim its run."""
        await self._wake.wait()
        self._wake.clear()
        if not any(connection.run_ids for connection in self.connections):
            return
        waiting = {(row.key, row.run_id): row.message for row in await self._store.read(unsettled)}
        for connection in self.connections:
            connection.sent.intersection_update(waiting)
            for (key, run_id), message in waiting.items():
                if run_id in connection.run_ids and (key, run_id) not in connection.sent:
                    connection.sent.add((key, run_id))
                    self._intake.give_way()
                    connection.post(_control_frame(message, run_id))

    def send_unrecorded(self, message: bytes, run_ids: list[str]) -> bool:
        """Send a control that could not be stored. Returns whether any agent was there."""
        pairs = [(c, run) for c in self.connections for run in c.run_ids.intersection(run_ids)]
        for connection, run_id in pairs:
            connection.post(_control_frame(message, run_id))
        return bool(pairs)

    async def _receive(self, connection: Connection, frame: AgentFrame) -> None:
        match frame.WhichOneof("body"):
            case "hello":
                connection.client_id = frame.hello.client_id[:256]
                connection.name, connection.framework = (
                    frame.hello.name[:256],
                    frame.hello.framework[:256],
                )
            case "work":
                connection.caller.require(Right.WORK)
                self.on_work(connection, frame.work)
            case "presence":
                connection.claims = frozenset(frame.presence.run_ids)
                self._claimed[1].update(trace_id.hex() for trace_id in frame.presence.trace_ids)
                await self._grant_claims(connection)
                if (dropped := dict(frame.presence.dropped)) != connection.dropped:
                    await self._start(connection, self._record_drops(connection, dropped))
            case "batch":
                task = await self._start(connection, self._store_batch(connection, frame.batch))
                if frame.batch.events:
                    connection.storing_events = task
            case "receipt":
                work = self._record(connection, frame.receipt, connection.storing_events)
                await self._start(connection, work)

    async def _start(
        self, connection: Connection, work: Coroutine[Any, Any, None]
    ) -> asyncio.Task[None]:
        """The work outlives the connection: an agent may leave straight after its last frame."""
        await connection.slots.acquire()
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: connection.slots.release())
        return task

    async def _grant_claims(self, connection: Connection) -> None:
        """With accounts, a claim holds once its run is stored, and only for who began that run."""
        run_ids, sender = connection.claims, connection.caller.sender
        if sender and (new := run_ids - connection.run_ids):
            senders = await self._store.read(partial(runs.senders, run_ids=new))
            own = connection.run_ids.union(run for run in senders if senders[run] == sender)
            run_ids = connection.claims & own
        if not run_ids <= connection.run_ids:
            self.wake()
        connection.run_ids = run_ids
        self._claimed[0].update(run_ids)

    async def _store_batch(self, connection: Connection, batch: Batch) -> None:
        ack, results = Ack(batch_id=batch.id), []
        try:
            if batch.events:
                sender = connection.caller.sender
                results.append(await self._intake.events(list(batch.events), sender=sender))
                if connection.claims != connection.run_ids:
                    await self._grant_claims(connection)
            if spans := batch.spans:
                with self._intake.holding() as hold:
                    hold(len(spans))
                    results.append(await self._intake.spans(spans, watched=True))
            ack.rejected = " ".join(r.rejected.message for r in results if r.rejected.count)
        except BadRequest as error:
            ack.rejected = str(error)
        except Unavailable:
            ack.retry_after = RETRY_SECONDS
        except Exception as error:  # Sent again, it would fail again and hold up all that follow.
            log.exception("A batch could not be stored.")
            ack.rejected = f"The server failed on it: {describe(error)}"
        connection.post(ServerFrame(ack=ack))

    async def _record(
        self, connection: Connection, receipt: Receipt, after: asyncio.Task[None] | None
    ) -> None:
        if after and not after.done():  # Whoever sees `applied` should see its effect too.
            await asyncio.wait([after])
        receipt.detail = self._intake.masker.text(receipt.detail)
        job = partial(controls.record, receipt=receipt, sender=connection.caller.sender)
        try:
            await self._store.write(job, urgent=True)
        except Unavailable:  # Sent its controls again, the agent repeats their receipts.
            await asyncio.sleep(RETRY_SECONDS)
            connection.sent.clear()
            self.wake()

    async def _record_drops(self, connection: Connection, dropped: dict[str, int]) -> None:
        self.dropped[connection.client_id] = sum(dropped.values())
        named = {session: count for session, count in dropped.items() if session and count}
        job = partial(liveness.record_drops, client_id=connection.client_id, by_session=named)
        try:
            await self._store.write(job, urgent=True)
        except Unavailable:  # The next presence frame has the counts again.
            return
        connection.dropped = dropped


def _control_frame(message: bytes, run_id: str) -> ServerFrame:
    frame = ServerFrame()
    frame.control.message = orjson.dumps(orjson.loads(message) | {"run_id": run_id})
    return frame
