"""Copies the body of an HTTP response while its owner reads it, in whichever way."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

import orjson

_DATA = re.compile(rb"^data: ?(\{[^\r\n]*)", re.MULTILINE)
_NO_CHOICES = re.compile(rb'"choices": ?\[\]')

type _Then = Callable[[bytes, BaseException | None], None]


def documents(body: bytes) -> list[dict[str, Any]]:
    """A JSON body, or the data of each whole server-sent event."""
    found = []
    for text in [body] if body.lstrip().startswith(b"{") else _DATA.findall(body):
        try:
            found.append(orjson.loads(text))
        except orjson.JSONDecodeError:
            continue
    return found


class Tap:
    """`then` is called once, with the body so far and whatever cut it short.

    `hide_usage` keeps Chat Completions' closing chunk from a reader that did not ask for it, and
    would trip over its empty `choices`.
    """

    def __init__(
        self,
        response: Any,
        then: _Then,
        *,
        hide_usage: bool,
    ) -> None:
        self._response, self._hide_usage = response, hide_usage
        self._then: _Then | None = then
        self._body = bytearray()
        #: How much of the body has been passed on.
        self._passed = 0
        #: The response closes itself during its last read, before the outcome is known.
        self._reading = False
        self._ended = False

    def attach(self) -> None:
        response = self._response
        if response.is_closed:
            self._tell(response.content, None)
            return
        response.iter_bytes, response.aiter_bytes = self._chunks, self._chunks_async
        response.close, response.aclose = self._close, self._close_async

    def give_up(self) -> None:
        """Call `then` now, as if the reader had left. It can still read the rest."""
        self._tell(bytes(self._body), GeneratorExit())

    def _chunks(self, chunk_size: int | None = None) -> Iterator[bytes]:
        self._reading = True
        try:
            for chunk in type(self._response).iter_bytes(self._response, chunk_size):
                self._reading = False
                yield self._take(chunk)
                self._reading = True
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        if rest := self._body[self._passed :]:
            yield bytes(rest)

    async def _chunks_async(self, chunk_size: int | None = None) -> AsyncIterator[bytes]:
        self._reading = True
        try:
            async for chunk in type(self._response).aiter_bytes(self._response, chunk_size):
                self._reading = False
                yield self._take(chunk)
                self._reading = True
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)
        if rest := self._body[self._passed :]:
            yield bytes(rest)

    def _take(self, chunk: bytes) -> bytes:
        body, start = self._body, self._passed
        body += chunk
        if not self._hide_usage:
            self._passed = len(body)
            return chunk
        if start + len(chunk) == len(body) and chunk.endswith(b"\n"):  # as it nearly always is
            self._passed, lines = len(body), chunk
        else:
            self._passed = body.rfind(b"\n", len(body) - len(chunk)) + 1 or start
            lines = bytes(body[start : self._passed])
        return _DATA.sub(_unless_usage, lines) if _NO_CHOICES.search(lines) else lines

    def _close(self) -> None:
        if not self._reading:
            self._end(GeneratorExit())
        type(self._response).close(self._response)

    async def _close_async(self) -> None:
        if not self._reading:
            self._end(GeneratorExit())
        await type(self._response).aclose(self._response)

    def _end(self, interruption: BaseException | None) -> None:
        if not self._ended:
            self._ended = True
            for name in ("iter_bytes", "aiter_bytes", "close", "aclose"):
                delattr(self._response, name)
            self._tell(bytes(self._body), interruption)

    def _tell(self, body: bytes, interruption: BaseException | None) -> None:
        then, self._then = self._then, None
        if then:
            then(body, interruption)


def _unless_usage(line: re.Match[bytes]) -> bytes:
    only_usage = any(
        chunk.get("usage") and not chunk.get("choices") for chunk in documents(line[1])
    )
    return b":" if only_usage else line[0]  # a comment, to a reader of events
