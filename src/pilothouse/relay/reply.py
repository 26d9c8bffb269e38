"""The way back to a sender, over ASGI."""

import json
from collections.abc import Sequence

from starlette.types import Receive, Send

from pilothouse.adapters.a2a.transport import Answer
from pilothouse.model.a2a import FAILURE_CLASS, A2AError, Failure

_STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class Reply:
    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive, self._send = receive, send
        self._streaming = False

    async def sender_left(self) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def pass_on(self, answer: Answer) -> None:
        extra = []
        if answer.extensions and answer.extensions.isascii():
            names = b"a2a-extensions", b"x-a2a-extensions"
            extra = [(name, answer.extensions.encode()) for name in names]
        if not answer.streamed:
            return await self._whole(answer.raw, 200, extra)
        await self.open_stream(extra)
        return await self._event(answer.raw)

    async def open_stream(self, extra: Sequence[tuple[bytes, bytes]] = ()) -> None:
        """From here on, all that is sent is an event."""
        if not self._streaming:
            self._streaming = True
            await self._start(200, [*_STREAM, *extra])

    async def json(self, body: object, status: int = 200) -> None:
        raw = json.dumps(body).encode()
        if self._streaming:
            await self._event(b"data: " + raw + b"\n\n")
        else:
            await self._whole(raw, status, [(b"www-authenticate", b"Bearer")] * (status == 401))

    async def error(self, request_id: object, error: A2AError, status: int = 200) -> None:
        fields: dict[str, object] = {"code": error.code, "message": str(error)}
        # Another peer's task must look the same as one that does not exist.
        if error.failure and error.failure is not Failure.NOT_OWNER:
            fields["data"] = {FAILURE_CLASS: error.failure}
        await self.json({"jsonrpc": "2.0", "id": request_id, "error": fields}, status)

    async def end(self) -> None:
        if self._streaming:
            await self._send({"type": "http.response.body"})

    async def _start(self, status: int, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def _whole(self, raw: bytes, status: int, extra: list[tuple[bytes, bytes]]) -> None:
        usual = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(raw))]
        await self._start(status, usual + extra)
        await self._send({"type": "http.response.body", "body": raw})

    async def _event(self, raw: bytes) -> None:
        await self._send({"type": "http.response.body", "body": raw, "more_body": True})
