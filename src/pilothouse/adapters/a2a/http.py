"""HTTP/1.1 to agents, on llhttp. With aiohttp, a call takes over twice the CPU time.

It follows no redirect, keeps no cookie, uses no proxy and never sends a request twice.
"""

import asyncio
import ssl
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import NamedTuple, cast
from urllib.parse import quote, urlsplit

import httptools

_CONNECT_SECONDS = 10
#: Shorter than servers keep an idle connection: a message can't safely be sent twice.
_IDLE_SECONDS = 1
_MAX_HEAD_BYTES = 2**17
#: With this much unread, the connection is not read, so a slow reader slows the agent.
_BUFFER_BYTES = 2**18
_USUAL = "user-agent: pilothouse\r\naccept-encoding: identity\r\n"


class NotHttp(Exception):
    """What came back could not be parsed."""


class _Origin(NamedTuple):
    host: str
    port: int
    secure: bool


class Link(asyncio.Protocol):
    """A connection, and the response that is arriving on it. Deadlines are in the loop's time."""

    def __init__(self, origin: _Origin) -> None:
        self.origin, self.status, self.idle_since = origin, 0, 0.0
        #: By lower-case name.
        self.headers: dict[bytes, bytes] = {}
        #: Whether the response has all come, and whether another may follow it.
        self.complete = self.reusable = False
        self._loop, self._parser = asyncio.get_running_loop(), httptools.HttpResponseParser(self)
        self._head_bytes, self._body = 0, bytearray()
        self._error: Exception | None = None
        self._waiter: asyncio.Future[None] | None = None

    async def ask(self, request: bytes, deadline: float) -> None:
        """Send it, and wait for the status and headers."""
        self.status = self._head_bytes = 0
        self.complete = self.reusable = False
        self.headers = {}
        if not self._error:
            self._transport.write(request)
        while not self.status:
            await self._more(deadline)

    async def read(self, deadline: float) -> bytes:
        """More of the body. Empty at its end."""
        while not (self._body or self.complete):
            await self._more(deadline)
        if len(chunk := bytes(self._body)) > _BUFFER_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        self._body.clear()
        return chunk

    @property
    def spare(self) -> bool:
        return self.reusable and not self._body

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    async def _more(self, deadline: float) -> None:
        if self._error:
            raise self._error
        self._waiter = self._loop.create_future()
        timer = self._loop.call_at(deadline, self._fail, TimeoutError())
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self.close()
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # asyncio calls these.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            return self._fail(NotHttp())
        if not self.status:
            self._head_bytes += len(data)
            if self._head_bytes > _MAX_HEAD_BYTES:
                return self._fail(NotHttp())
        elif len(self._body) > _BUFFER_BYTES:
            self._transport.pause_reading()
        return self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        framed = b"content-length" in self.headers or b"transfer-encoding" in self.headers
        if self.status and not (framed or error or self._error):
            self.complete = True
        self._fail(error or ConnectionResetError())

    # The parser calls these.

    def on_message_begin(self) -> None:
        if self.complete:  # Nothing was asked, and it must not pass for the next call's answer.
            raise NotHttp

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:  # Trailers are left out.
            self.headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:
            self.status = status
        else:
            self.headers = {}

    def on_body(self, chunk: bytes) -> None:
        self._body += chunk

    def on_message_complete(self) -> None:
        if self.status:
            self.complete, self.reusable = True, self._parser.should_keep_alive()


class Pool:
    """For one event loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._idle: defaultdict[_Origin, list[Link]] = defaultdict(list)
        self._sweeping: asyncio.TimerHandle | None = None

    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None, deadline: float
    ) -> Link:
        """POST `body`, or else GET, and `release` the link after. Headers must be printable ASCII.

        This and the link raise `TimeoutError`, `OSError`, `UnicodeError` or `NotHttp`.
        """
        origin, start = _addressed(url)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        if body is None:
            request = f"GET {start}{lines}\r\n".encode()
        else:
            lines += f"content-type: application/json\r\ncontent-length: {len(body)}\r\n"
            request = f"POST {start}{lines}\r\n".encode() + body
        link = self._take(origin) or await self._connect(origin, deadline)
        try:
            await link.ask(request, deadline)
        except BaseException:
            link.close()
            raise
        return link

    def release(self, link: Link) -> None:
        if not link.spare:
            return link.close()
        link.idle_since = self._loop.time()
        self._sweeping = self._sweeping or self._loop.call_later(_IDLE_SECONDS, self._sweep)
        return self._idle[link.origin].append(link)

    def close(self) -> None:
        if self._sweeping:
            self._sweeping.cancel()
        self._sweep(keep=0)

    def _take(self, origin: _Origin) -> Link | None:
        idle = self._idle.get(origin)
        while idle:
            if (link := idle.pop()).spare and self._loop.time() - link.idle_since < _IDLE_SECONDS:
                return link
            link.close()
        return None

    async def _connect(self, origin: _Origin, deadline: float) -> Link:
        async with asyncio.timeout_at(min(deadline, self._loop.time() + _CONNECT_SECONDS)):
            _, link = await self._loop.create_connection(
                lambda: Link(origin),
                origin.host,
                origin.port,
                ssl=_tls() if origin.secure else None,
            )
        return link

    def _sweep(self, keep: float = _IDLE_SECONDS) -> None:
        idle, self._idle, now = self._idle, defaultdict(list), self._loop.time()
        for origin, links in idle.items():
            for link in links:
                if now - link.idle_since < keep:
                    self._idle[origin].append(link)
                else:
                    link.close()
        self._sweeping = self._loop.call_later(keep, self._sweep) if self._idle else None


@lru_cache(1024)
def _addressed(url: str) -> tuple[_Origin, str]:
    """Where to connect, and how a request goes on after its method."""
    parts = urlsplit(url)
    host, secure = (parts.hostname or "").encode("idna").decode(), parts.scheme == "https"
    named = (f"[{host}]" if ":" in host else host) + (f":{parts.port}" if parts.port else "")
    path = quote(f"/{parts.path.removeprefix('/')}", safe="/%:@!$&'()*+,;=")
    origin = _Origin(host, parts.port or (443 if secure else 80), secure)
    return origin, f"{path} HTTP/1.1\r\nhost: {named}\r\n{_USUAL}"


@cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
