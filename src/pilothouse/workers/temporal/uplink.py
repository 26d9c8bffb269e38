"""A task's end of its line. If the run's owner changes, the task goes on under the new one."""

import asyncio
from collections import deque
from contextlib import suppress
from queue import Empty, SimpleQueue

from pilothouse.client.transport import Disconnected
from pilothouse.model.ids import new_id
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from pilothouse.runtime.owner import Call
from pilothouse.workers import protocol
from pilothouse.workers.protocol import Assignment, Done, Offer, Reply, Request
from pilothouse.workers.temporal.protocol import Answer, Claim, Turn, Underway
from pilothouse.workers.temporal.stream import CHUNK_BYTES, Inbox, Outbox
from pilothouse.workers.temporal.switchboard import Closed, Switchboard
from pilothouse.workers.temporal.workflows import Ticket

#: How long a task is left to work before it listens for a stop, which costs a call.
_QUIET_SECONDS = 0.25


class Uplink:
    """A `Transport` for a `Shift` of one task. `run` needs a loop that the agent can't block."""

    def __init__(self, switchboard: Switchboard, ticket: Ticket, offer: Offer) -> None:
        self._switchboard, self._timeout = switchboard, ticket.lost_after / 2
        self._claim = Claim(task_id=ticket.task_id, assignee=ticket.assignee, offer=offer)
        self._loop, self._news = asyncio.get_running_loop(), asyncio.Event()
        self._frames: SimpleQueue[bytes | None] = SimpleQueue()
        self._epoch: int | None
        self._attempt = 0
        self._assignment: Assignment | None = None
        #: The agent has given its last word, which the owner may not have yet.
        self.done = asyncio.Event()
        #: What no owner has stored yet, each with where it ends in the stream.
        self._unkept: deque[tuple[int, protocol.FromWorker]] = deque()
        #: What a new owner must be told of, besides that.
        self._requests: dict[int, Request] = {}
        self._calls: dict[str, Call] = {}
        self._spans: dict[bytes, protocol.Record] = {}
        self._restart()

    def send(self, frame: bytes) -> None:
        with suppress(RuntimeError):  # The worker is closing.
            self._loop.call_soon_threadsafe(self._post, AgentFrame.FromString(frame).work)

    def receive(self, timeout: float) -> bytes | None:
        try:
            frame = self._frames.get(timeout=timeout)
        except Empty:
            return None
        if frame is None:
            raise Disconnected("the attempt is over")
        return frame

    def close(self) -> None:
        self._frames.put(None)

    async def run(self) -> None:
        """Until the owner ends the attempt. If it is cancelled, the owner is told so."""
        try:
            while not await self._take_turn():
                pass
        except Closed:
            pass
        except asyncio.CancelledError:
            self.close()
            with suppress(Closed):
                await self._switchboard.call(self._turn(over=True), b"", timeout=2)
            raise
        finally:
            self.close()

    async def _take_turn(self) -> bool:
        """True when the attempt is over."""
        self._news.clear()
        expects = bool(self._requests or self.done.is_set() or not self._assignment)
        if not (self._outbox or expects):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), _QUIET_SECONDS)
                return False
        chunk = self._outbox.chunk()
        waits = (expects or not chunk) and len(self._outbox) <= CHUNK_BYTES
        call = asyncio.create_task(
            self._switchboard.call(self._turn(waits=waits), chunk, timeout=self._timeout)
        )
        try:
            if waits:  # An answer may be long in coming, so more to say cuts the wait short.
                await asyncio.wait([call], timeout=_QUIET_SECONDS if chunk else 0)
                news = asyncio.create_task(self._news.wait())
                call.add_done_callback(lambda _: news.cancel())
                await asyncio.wait([call, news], return_when=asyncio.FIRST_COMPLETED)
                if not call.done():
                    return False
            parts = await call
        finally:
            call.cancel()
        return parts is not None and self._take(Answer.model_validate_json(parts[0]), parts[1])

    def _turn(self, *, waits: bool = False, over: bool = False) -> bytes:
        place = {"offset": self._outbox.offset, "received": self._inbox.received}
        return Turn(line=self._id, epoch=self._epoch, waits=waits, over=over, **place).encode()

    def _take(self, answer: Answer, chunk: bytes) -> bool:
        known, epoch = self._epoch, answer.epoch or 0
        if known is not None and epoch != known:
            if epoch > known:
                self._restart()
            return False
        self._epoch, self._attempt = epoch, answer.attempt or self._attempt
        self._outbox.confirm(answer.received)
        while self._unkept and self._unkept[0][0] <= answer.kept:
            self._kept(self._unkept.popleft()[1])
        for data in self._inbox.add(answer.offset, chunk):
            self._deliver(data)
        return answer.over

    def _post(self, data: bytes) -> None:
        message = protocol.read_from_worker(data)
        match message:
            case Offer():
                return  # It went with the claim.
            case Request():
                self._requests[message.number] = message
            case protocol.Withdraw():
                self._requests.pop(message.number, None)
            case Done():
                self.done.set()
                self._requests.clear()
        end = self._outbox.add(data)
        if not isinstance(message, Request):
            self._unkept.append((end, message))
        self._news.set()

    def _kept(self, message: protocol.FromWorker) -> None:
        match message:
            case protocol.Settle() | protocol.Withdraw():
                self._calls.pop(message.call_id, None)
            case protocol.Record() if message.span.end_ns:
                self._spans.pop(message.span.span_id, None)
            case protocol.Record():
                self._spans[message.span.span_id] = message

    def _deliver(self, data: bytes) -> None:
        message = protocol.read_from_server(data)
        if isinstance(message, Assignment):
            self._assignment = message
        elif self._assignment and message.assignment != self._assignment.id:
            message.assignment = self._assignment.id  # A new owner has its own name for it.
            data = message.encode()
        if isinstance(message, Reply) and (request := self._requests.pop(message.number, None)):
            call = request.call
            if request.method == "admit" and not (message.raised or call.joined):
                self._calls[call.id] = call
        self._frames.put(ServerFrame(work=data).SerializeToString())

    def _restart(self) -> None:
        """Begin both streams anew, with all that an owner must know."""
        self._id, self._inbox, self._outbox = new_id(), Inbox(), Outbox()
        self._epoch = None
        if self._assignment:
            self._claim.underway = Underway(
                attempt=self._attempt,
                invocation_id=self._assignment.invocation.id,
                calls=list(self._calls.values()),
                span_ids=[*self._spans]
                + [m.span.span_id for _, m in self._unkept if isinstance(m, protocol.Record)],
            )
        self._outbox.add(self._claim.encode())
        again = [*self._spans.values(), *(message for _, message in self._unkept)]
        self._unkept = deque((self._outbox.add(message.encode()), message) for message in again)
        for request in self._requests.values():
            self._outbox.add(request.encode())
