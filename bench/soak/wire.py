"""A proxy for the server's sockets. It notes what is acknowledged, and can cut every line."""

import asyncio
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import WebSocketException

from bench.soak.books import Books, Key, records_in
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame


class Wire:
    def __init__(self, server: str, books: Books) -> None:
        self._server, self._books = server, books
        self._open: set[Connection] = set()

    def cut(self) -> None:
        for connection in self._open:
            connection.transport.abort()

    async def carry(self, near: ServerConnection) -> None:
        batches: dict[int, dict[Key, bool]] = {}

        async def up() -> None:
            async for data in near:
                batch = AgentFrame.FromString(data).batch
                batches[batch.id] = records = records_in(batch.spans, batch.events)
                self._books.sent.update(records)
                await far.send(data)

        async def down() -> None:
            async for data in far:
                if isinstance(data, bytes) and (frame := ServerFrame.FromString(data)).ack.batch_id:
                    records = batches.pop(frame.ack.batch_id)
                    if not frame.ack.HasField("retry_after"):
                        self._books.acknowledge(records)
                await near.send(data)

        with suppress(OSError, WebSocketException):
            address = f"ws://{self._server}{near.request.path}"
            async with connect(address, proxy=None, max_size=None, compression=None) as far:
                self._open |= {near, far}
                ways = [asyncio.create_task(way()) for way in (up, down)]
                done, _ = await asyncio.wait(ways, return_when=asyncio.FIRST_COMPLETED)
                self._open -= {near, far}
                for way in ways:
                    way.cancel()
                await asyncio.gather(*done)
