"""Connected agents, over any transport: their batches in, their controls out."""

import asyncio
import logging
import time
from collections import defaultdict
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
from pilothouse.runtime.background import Background
from pilothouse.server.beat import Beat
from pilothouse.server.identity import Caller
from pilothouse.store.counters import Counter
from pilothouse.store.errors import Unavailable
from pilothouse.store.paging import Rows
from pilothouse.store.queries import runs
from pilothouse.store.queries.controls import unsettled
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

log = logging.getLogger(__name__)


RETRY_SECONDS = 1
#: Frames of one connection that are being stored. Past it, the connection is not read.
_MAX_IN_FLIGHT = 64
#: Frames that wait to be sent. Past it, the agent is not reading, and is disconnected.
_MAX_OUTGOING = 4096
#: So many receipts count as one frame.
_MAX_RECEIPTS = 64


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
    #: Set once the latest events that it sent have been dealt with.
    events_stored: asyncio.Event | None = None
    #: Those that wait for a write that has not begun.
    receipts: list[Receipt] = field(default_factory=list)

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
        #: While the store is out of reach, clients are sent away, to find another replica.
        self.cut_off = False
        self._store, self._intake = store, intake
        self.connections: set[Connection] = set()
        self._claimed: tuple[set[str], set[str]] = set(), set()
        self._storing, self._beat = Background(), Beat()
        self._wake = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        #: Controls queued up to this version have been sent, unless some may be `_unsent`.
        self._dispatched, self._unsent = 0, False
        store.writer.on_change.append(self._changed)

    def __len__(self) -> int:
        return len(self.connections)

    async def serve(
        self, frames: AsyncIterator[bytes], send: Callable[[bytes], Awaitable[None]], caller: Caller
    ) -> None:
        """Talk to one agent until `frames` ends. Raises `BadRequest`, `Denied` or `Unavailable`."""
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
                if self.cut_off and connection.client_id:
                    raise Unavailable("This server can't reach its database.")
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

    async def queue[T](self, job: Callable[[Write], T]) -> T:
        """Run a job that queues a control. An agent on this replica gets it at once."""

        def queue_and_list(write: Write) -> tuple[T, int, Rows]:
            return job(write), write.counters[Counter.CONTROLS], unsettled(write.db)

        self._intake.give_way()
        result, queued, waiting = await self._store.write(queue_and_list, urgent=True)
        self._send(waiting)
        self._dispatched = max(self._dispatched, queued)
        return result

    async def dispatch(self) -> None:
        """Send the controls that were queued elsewhere, or before their run was claimed here."""
        self._loop = asyncio.get_running_loop()
        queued = self._store.writer.counters[Counter.CONTROLS]
        if queued <= self._dispatched and not self._unsent:
            await self._wake.wait()
            self._wake.clear()
            return
        self._unsent = False
        try:
            if any(connection.run_ids for connection in self.connections):
                self._send(await self._store.read(unsettled))
        except Exception:
            self._unsent = True
            raise
        self._dispatched = max(self._dispatched, queued)

    def _look_again(self) -> None:
        self._unsent = True
        self._wake.set()

    def _changed(self) -> None:
        if self._loop and self._store.writer.counters[Counter.CONTROLS] > self._dispatched:
            self._loop.call_soon_threadsafe(self._wake.set)

    def _send(self, waiting: Rows) -> None:
        """`waiting` is every unsettled control, in order, so that none overtakes another."""
        by_run: defaultdict[str, dict[tuple[int, str], bytes]] = defaultdict(dict)
        for row in waiting:
            by_run[row.run_id][row.key, row.run_id] = row.message
        for connection in self.connections:
            if connection.sent or not connection.run_ids.isdisjoint(by_run):
                own = {k: m for run in connection.run_ids for k, m in by_run.get(run, {}).items()}
                for key, run_id in sorted(own.keys() - connection.sent):
                    self._intake.give_way()
                    connection.post(_control_frame(own[key, run_id], run_id))
                connection.sent = set(own)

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
                connection.name = frame.hello.name[:256]
                connection.framework = frame.hello.framework[:256]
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
                stored = asyncio.Event()
                if frame.batch.events:
                    connection.events_stored = stored
                await self._start(connection, self._store_batch(connection, frame.batch, stored))
            case "receipt":
                frame.receipt.detail = self._intake.masker.text(frame.receipt.detail)
                connection.receipts.append(frame.receipt)
                if len(connection.receipts) % _MAX_RECEIPTS == 1:
                    await self._start(connection, self._record(connection))

    async def _start(self, connection: Connection, work: Coroutine[Any, Any, None]) -> None:
        """The work outlives the connection: an agent may leave straight after its last frame."""
        await connection.slots.acquire()
        self._storing.start(work).add_done_callback(lambda _: connection.slots.release())

    async def _grant_claims(self, connection: Connection) -> None:
        """With accounts, a claim holds once its run is stored, and only for who began that run."""
        run_ids, sender = connection.claims, connection.caller.sender
        if sender and (new := run_ids - connection.run_ids):
            try:
                senders = await self._store.read(partial(runs.senders, run_ids=new))
            except Unavailable:  # It will claim them again.
                senders = {}
            own = connection.run_ids.union(run for run in senders if senders[run] == sender)
            run_ids = connection.claims & own
        if not run_ids <= connection.run_ids:
            self._look_again()
        connection.run_ids = run_ids
        self._claimed[0].update(run_ids)

    async def _store_batch(
        self, connection: Connection, batch: Batch, events_stored: asyncio.Event
    ) -> None:
        ack, results = Ack(batch_id=batch.id), []
        await self._beat.wait(connection, len(self), urgent=bool(connection.sent))
        try:
            if batch.events:
                sender = connection.caller.sender
                try:
                    results.append(await self._intake.events(list(batch.events), sender=sender))
                finally:
                    events_stored.set()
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

    async def _record(self, connection: Connection) -> None:
        """Receipts that come together, as `delivered` and `applied` mostly do, take one write."""
        if connection.sent:  # No bulk write is to slip in between its events and this.
            self._intake.give_way()
        if connection.events_stored:  # Whoever sees `applied` should see its effect too.
            await connection.events_stored.wait()
        said, connection.receipts = connection.receipts, []
        job = partial(controls.record, said=said, sender=connection.caller.sender)
        try:
            await self._store.write(job, urgent=True)
        except Unavailable:  # Sent its controls again, the agent repeats their receipts.
            await asyncio.sleep(RETRY_SECONDS)
            connection.sent.clear()
            self._look_again()

    async def _record_drops(self, connection: Connection, dropped: dict[str, int]) -> None:
        self.dropped[connection.client_id] = min(sum(dropped.values()), 2**48)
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
