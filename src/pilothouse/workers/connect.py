"""How a worker reaches its server: over the agent socket, or as its child through a pipe."""

import asyncio
import os
import shlex
import signal
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection

from pilothouse.client.address import Address
from pilothouse.client.transport import BAD_TOKEN, Disconnected
from pilothouse.client.websocket_transport import WebSocketTransport
from pilothouse.model.errors import PilothouseError, UsageError
from pilothouse.runtime.runner import Runner
from pilothouse.workers.loading import load
from pilothouse.workers.protocol import Offer
from pilothouse.workers.worker import Shift, offer_of

RECONNECT_SECONDS = 1


async def work_for(
    address: Address, token: str | None, runner: Runner, offer: Offer, tell: Callable[[str], None]
) -> None:
    """Stay on call until cancelled, connecting again whenever the server is lost."""
    told = ""
    while True:
        try:
            transport = await asyncio.to_thread(WebSocketTransport, address, token)
        except Disconnected as error:
            if BAD_TOKEN in str(error):
                advice = "Set PILOTHOUSE_TOKEN to a valid token."
                raise UsageError(f"{address} refused this worker. {advice}") from error
            news = f"Can't reach {address}: {str(error) or 'nothing listens there'}."
        else:
            tell(f"{offer.name} is on call at {address}.")
            reason = await Shift(runner, offer, transport).work()
            if "worker token" in reason:
                names = shlex.join(f"--assignee={name}" for name in (offer.name, *offer.groups))
                make = f"pilothouse token add NAME --role worker {names}"
                raise UsageError(f"{address} refused this worker. {reason} Make one with `{make}`.")
            told, news = "", f"Lost {address}: {reason.rstrip('.')}."
        if news != told:
            tell(f"{news} Trying again.")
        told = news
        await asyncio.sleep(RECONNECT_SECONDS)


class Pipe:
    """A `Transport` between a server and its child."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._sending = connection, threading.Lock()

    def send(self, frame: bytes) -> None:
        try:
            with self._sending:
                self._connection.send_bytes(frame)
        except OSError as error:
            raise Disconnected("the other process has ended") from error

    def receive(self, timeout: float | None = None) -> bytes | None:
        try:
            return self._connection.recv_bytes() if self._connection.poll(timeout) else None
        except (EOFError, OSError) as error:
            raise Disconnected("the other process has ended") from error

    def close(self) -> None:
        self._connection.close()


def work_as_child(connection: Connection, target: str, slots: int) -> None:
    """A hosted agent's process. Its first message is why it can't load, or empty."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server.
    pipe = Pipe(connection)
    try:
        runner = load(target)
    except PilothouseError as error:
        pipe.send(str(error).encode(errors="replace"))
        return

    def leave(_: object) -> None:
        sys.stdout.flush()
        os._exit(0)  # Whatever the agent is doing, it must not outlive the server.

    async def work() -> None:
        shift = Shift(runner, offer_of(runner, target, slots=slots), pipe)
        shift.ended.add_done_callback(leave)
        pipe.send(b"")
        await shift.work()

    asyncio.run(work())
