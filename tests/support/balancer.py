"""A TCP load balancer: each connection goes to the next server that takes it."""

import asyncio
import threading
from contextlib import suppress
from itertools import count

from tests.support.server import Server


class Balancer(Server):
    """It is used as a `Server` is. `kill` cuts every connection, and `start` opens it again."""

    def __init__(self, folder, *servers):
        super().__init__(folder)
        self.ports = [server.port for server in servers]
        self._turns, self._thread = count(), None

    def start(self):
        listening, self._ending = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._run(listening),))
        self._thread.start()
        assert listening.wait(30)
        return self

    def kill(self):
        self._ending.set()
        self._thread.join()

    async def _run(self, listening):
        listener = await asyncio.start_server(self._connected, self.host, self.port)
        listening.set()
        await asyncio.to_thread(self._ending.wait)
        listener.close()

    async def _connected(self, reader, writer):
        first = next(self._turns) % len(self.ports)
        with suppress(asyncio.CancelledError):
            for port in self.ports[first:] + self.ports[:first]:
                with suppress(OSError):
                    replies, requests = await asyncio.open_connection(self.host, port)
                    await asyncio.gather(_pipe(reader, requests), _pipe(replies, writer))
                    break
        writer.close()


async def _pipe(reader, writer):
    try:
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
    finally:
        writer.close()
