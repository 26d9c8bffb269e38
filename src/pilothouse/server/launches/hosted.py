"""Agents that the server runs itself, each in a child process that is started again if it dies."""

import asyncio
import atexit
import logging
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from pilothouse.client.transport import Disconnected
from pilothouse.model.errors import UsageError
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from pilothouse.runtime.background import in_thread
from pilothouse.server.launches.seats import Seat, Seats
from pilothouse.workers.connect import Pipe, work_as_child
from pilothouse.workers.protocol import FromWorker, Offer, read_from_worker

log = logging.getLogger(__name__)

_RESTART_SECONDS = (0.1, 1, 5, 30)


class Hosted:
    """Starts the child. A pipe needs no credentials, and ends the child when the server dies."""

    def __init__(self, target: str, slots: int) -> None:
        self._target, self._slots = target, slots
        self.offer: Offer
        self.name = ""
        self._spawn()
        atexit.register(self.close)  # Or a server that fails to start would wait for it.

    def wait_until_loaded(self) -> None:
        """Raises `UsageError` if the child can't load its agent."""
        try:
            if problem := self._pipe.receive():
                raise UsageError(problem.decode())
            offer = self._receive()
        except Disconnected:
            raise UsageError(f"The process ended while it imported {self._target!r}.") from None
        assert isinstance(offer, Offer)
        self.offer, self.name = offer, self.name or offer.name

    async def run(self, seats: Seats, *, first: bool) -> None:
        while True:
            await self._serve(seats, first)
            self.close()
            log.warning("The process of %s has ended, and is started again.", self._target)
            tries = 0
            while not await self._restarted(_RESTART_SECONDS[min(tries, 3)]):
                tries += 1

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _spawn(self) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        arguments = (theirs, self._target, self._slots)
        self._process = context.Process(target=work_as_child, args=arguments)
        self._process.start()
        theirs.close()
        self._pipe = Pipe(ours)

    async def _restarted(self, pause: float) -> bool:
        await asyncio.sleep(pause)
        self._spawn()
        try:
            await asyncio.wrap_future(in_thread(self.wait_until_loaded, "hosted"))
        except UsageError as error:
            log.warning("%s", error)
            self.close()
            return False
        return True

    def _receive(self) -> FromWorker:
        return read_from_worker(AgentFrame.FromString(self._pipe.receive() or b"").work)

    async def _serve(self, seats: Seats, first: bool) -> None:
        loop, pipe = asyncio.get_running_loop(), self._pipe

        def send(frame: ServerFrame) -> None:
            # A child that is not reading must not block the loop.
            sender.submit(pipe.send, frame.SerializeToString())

        def listen() -> None:
            with suppress(Disconnected, RuntimeError):  # The latter: the loop has closed.
                while not isinstance(message := self._receive(), Offer):
                    loop.call_soon_threadsafe(seats.hear, seat, message)

        offer = self.offer.model_copy(update={"name": self.name})
        sender, seat = ThreadPoolExecutor(1), Seat(offer, send, hosted=True, first=first)
        seats.join(seat)
        try:
            await asyncio.wrap_future(in_thread(listen, "hosted"))
        except ValueError:
            log.exception("The process of %s sent what no worker sends.", self._target)
        seats.leave(seat)


def host(targets: Sequence[str], slots: int) -> list[Hosted]:
    """Once they have all loaded. Raises `UsageError`."""
    children = [Hosted(target, slots) for target in targets]
    named: dict[str, str] = {}
    for hosted, target in zip(children, targets, strict=True):
        hosted.wait_until_loaded()
        if named.setdefault(hosted.offer.name, target) != target:
            hosted.name = target  # Two different agents must not share their tasks.
    return children
