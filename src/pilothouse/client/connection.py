"""The thread that keeps a connection to the server, and reads from it."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing

from pilothouse.client.address import Address
from pilothouse.client.config import DEFAULT_SERVER, ClientConfig
from pilothouse.client.controls import ControlDesk
from pilothouse.client.intake import Intake
from pilothouse.client.process import process
from pilothouse.client.transport import (
    BAD_TOKEN,
    Disconnected,
    FrameTooLarge,
    NobodyListens,
    Transport,
)
from pilothouse.model.errors import describe
from pilothouse.model.v1.stream_pb2 import Ack, AgentFrame, Hello, ServerFrame

log = logging.getLogger("pilothouse.client")

#: The pause between attempts doubles from the first to the second. It stays well under the
#: 10 seconds after which a restarted server would take a live run for lost.
BACKOFF_SECONDS = (0.05, 2.0)
#: A server that has a batch and says nothing for this long is taken for gone.
ACK_SECONDS = 60.0
#: How often to look in the spool for what other processes have left.
ADOPT_SECONDS = 2.0

#: Addresses whose outage has been logged, so that many clients make one line.
_reported: set[Address] = set()
_random = random.Random()


class Connection:
    def __init__(
        self,
        config: ClientConfig,
        hello: Hello,
        intake: Intake,
        desk: ControlDesk,
        *,
        wanted: Callable[[], bool],
        changed: Callable[[], None],
    ) -> None:
        self._address = Address.parse(config.server_addr)
        self._token = config.token
        self._hello = AgentFrame(hello=hello).SerializeToString()
        self._intake = intake
        self._desk = desk
        self._wanted = wanted
        self._changed = changed
        self._hurry = threading.Event()
        self._closed = False
        self._warned: set[str] = set()
        #: Set once it has said Hello. Taking from the outbox for it needs `lock`.
        self.transport: Transport | None = None
        self.lock = threading.Lock()
        #: When the latest attempt began, if it failed; else 0.
        self.failed_at = 0.0
        #: When the server last stored a batch.
        self.progress_at = 0.0

    def hurry(self) -> None:
        """If there is no connection, try for one now."""
        self._hurry.set()

    def close(self) -> None:
        self._closed = True
        self._hurry.set()
        if transport := self.transport:
            transport.close()

    def run(self) -> None:
        outbox = self._intake.outbox
        open_transport = self._load_transport()
        delay = BACKOFF_SECONDS[0]
        while not self._closed:
            self._hurry.clear()
            began = time.monotonic()
            try:
                with closing(open_transport(self._address, self._token)) as transport:
                    outbox.spool.token_refused = False
                    self._serve(transport)
            except Exception as error:
                with self.lock:
                    self.transport = None
                    outbox.spool.token_refused = BAD_TOKEN in str(error)
                    self._note(error, working=self._worked_since(began))
                    outbox.recall()
            if self._worked_since(began):
                delay = BACKOFF_SECONDS[0]
            else:
                self.failed_at, delay = began, min(delay * 2, BACKOFF_SECONDS[1])
            self._changed()
            self._hurry.wait(delay * _random.uniform(0.7, 1))
            while not (self._hurry.is_set() or self._closed or self._wanted()):
                self._hurry.wait(0.25)
        outbox.close()  # it may have adopted more while it was being closed

    def _load_transport(self) -> Callable[[Address, str | None], Transport]:
        with process.unforkable:
            "".encode("idna")  # connecting would import this codec
            if self._address.grpc:
                from pilothouse.client.grpc_transport import GRPCTransport

                return GRPCTransport
            from pilothouse.client.websocket_transport import WebSocketTransport

            return WebSocketTransport

    def _worked_since(self, began: float) -> bool:
        return self.progress_at > began

    def _serve(self, transport: Transport) -> None:
        outbox = self._intake.outbox
        transport.send(self._hello)
        outbox.adopt()
        self.transport, self.failed_at = transport, 0.0
        self._changed()
        adopted_at = heard_at = time.monotonic()
        while not self._closed:
            data = transport.receive(timeout=1)
            now = time.monotonic()
            if data is not None:
                self._dispatch(ServerFrame.FromString(data))
            if data is not None or not outbox.awaits_ack():
                heard_at = now
            elif now - heard_at > ACK_SECONDS:
                raise TimeoutError(f"it has acknowledged nothing for {ACK_SECONDS:.0f} s")
            else:  # the sending thread may be stuck on a full socket
                self._intake.pack_all()
                outbox.save_if_stale()
            if now - adopted_at > ADOPT_SECONDS:
                adopted_at = now
                outbox.adopt()
                self._changed()

    def _dispatch(self, frame: ServerFrame) -> None:
        if frame.HasField("ack"):
            self._acknowledged(frame.ack)
        elif frame.HasField("control"):
            self._desk.receive(frame.control.message)

    def _acknowledged(self, ack: Ack) -> None:
        if ack.HasField("retry_after"):
            self._intake.outbox.retry(ack.batch_id, min(max(ack.retry_after, 0.05), 30))
        else:
            self._intake.outbox.settle(ack.batch_id)
            self.progress_at = time.monotonic()
            _reported.discard(self._address)
        if ack.rejected and ack.rejected not in self._warned and len(self._warned) < 10:
            self._warned.add(ack.rejected)
            log.warning("The Pilothouse server refused some records: %s", ack.rejected)
        self._changed()

    def _note(self, error: Exception, *, working: bool) -> None:
        address = self._address
        if isinstance(error, FrameTooLarge):
            self._intake.outbox.drop_largest_sent()
        if self._closed or working or address in _reported:
            return
        _reported.add(address)
        if isinstance(error, NobodyListens):
            option = "--grpc-port" if address.grpc else "--port"
            default = address.port == Address.parse(DEFAULT_SERVER).port and not address.grpc
            command = "pilothouse serve" + ("" if default else f" {option} {address.port}")
            problem = f"No Pilothouse server is listening at {address}. Start one with `{command}`."
        else:
            reason = str(error) if isinstance(error, Disconnected) else describe(error)
            problem = f"Can't send to the Pilothouse server at {address}: {reason.rstrip('.')}."
        log.warning("%s The agent runs on, and its records wait on disk.", problem)
