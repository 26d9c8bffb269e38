"""JSON-RPC over HTTP to an A2A agent. Whatever goes wrong is an `A2AError` with a failure class."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import urljoin, urlsplit

from pilothouse.model.a2a import LEGACY_NAMES, A2AError, Code, Failure, Json, Verb, as_object
from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id

if TYPE_CHECKING:
    from aiohttp import ClientResponse

CARD_PATH = "/.well-known/agent-card.json"
#: For a whole reply, or one event of a stream.
MAX_REPLY_BYTES = 32 * 2**20
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_CONNECT_SECONDS = 10


class Answer(NamedTuple):
    """A whole reply, or one event of a stream."""

    raw: bytes
    #: The JSON-RPC response. Empty for an event that only keeps the stream alive.
    body: Json
    streamed: bool
    #: The protocol extensions that the agent turned on.
    extensions: str = ""


class Remote(NamedTuple):
    #: What errors call it.
    name: str
    url: str
    #: Seconds for a whole reply, or between the events of a stream.
    timeout: float


def checked_url(url: str) -> str:
    """An agent's address, given as that or as its card's. Raises `UsageError`."""
    try:
        parts = urlsplit(url := url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or "@" in parts.netloc or re.search(r"[?#\s]", url) or not url.isprintable():
        raise UsageError(
            "An agent's address is a URL such as http://127.0.0.1:9000, "
            "with no user, query or fragment."
        )
    return url.removesuffix(CARD_PATH)


def request(verb: Verb, params: Json, *, legacy: bool) -> tuple[bytes, dict[str, str]]:
    """A call's body and headers."""
    method = LEGACY_NAMES[verb] if legacy else verb
    body = {"jsonrpc": "2.0", "id": new_id(), "method": method, "params": params}
    return json.dumps(body).encode(), {"a2a-version": "0.3" if legacy else "1.0"}


def result_of(answer: Answer) -> object:
    """Raises the agent's error, if that is what it sent."""
    if error := answer.body.get("error"):
        message = f"Error {error['code']}: {error.get('message', '')}"
        raise A2AError(error["code"], message, Failure.PEER_ERROR)
    return answer.body.get("result")


class Transport:
    """A pool of connections, for one event loop. It follows no redirect and keeps no cookie."""

    def __init__(self) -> None:
        import aiohttp

        self._errors = aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, UnicodeError
        self._http = aiohttp.ClientSession(
            # Shorter than servers keep an idle connection: a message can't safely be sent twice.
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1),
            timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"content-type": "application/json", "user-agent": "pilothouse"},
        )

    async def close(self) -> None:
        await self._http.close()

    async def call(
        self, remote: Remote, body: bytes, headers: Mapping[str, str]
    ) -> AsyncGenerator[Answer]:
        """The reply, or each event of a stream as it arrives."""
        deadline = asyncio.get_running_loop().time() + remote.timeout
        with self._classified(remote):
            async with asyncio.timeout_at(deadline):
                response = await self._http.post(
                    remote.url, data=body, headers=headers, allow_redirects=False
                )
            async with response:
                got = response.headers
                extensions = got.get("a2a-extensions") or got.get("x-a2a-extensions", "")
                if response.status == 200 and response.content_type == "text/event-stream":
                    async for raw, event in _events(remote, response):
                        yield Answer(raw, event, True, extensions)
                else:
                    async with asyncio.timeout_at(deadline):
                        raw = await _read(remote, response)
                    yield Answer(raw, _response(remote, raw, response.status), False, extensions)

    async def ask(
        self, remote: Remote, verb: Verb, params: Json, headers: Mapping[str, str], *, legacy: bool
    ) -> object:
        """The result of a call that has only one."""
        body, own = request(verb, params, legacy=legacy)
        async with aclosing(self.call(remote, body, {**headers, **own})) as answers:
            return result_of(await anext(answers))

    async def card(self, remote: Remote, headers: Mapping[str, str]) -> Json:
        """From under its address, or else from the root of its host."""
        base = remote.url.rstrip("/")
        places = base + CARD_PATH, urljoin(base, CARD_PATH), f"{base}/.well-known/agent.json"
        with self._classified(remote):
            async with asyncio.timeout(min(remote.timeout, 30)):
                for url in dict.fromkeys(places):
                    async with self._http.get(url, headers=headers, allow_redirects=False) as got:
                        if got.status in (404, 405):
                            continue
                        card = _parsed(await _read(remote, got))
                        if got.status != 200 or not card:
                            raise _unusable(remote, got.status, "an agent card")
                        return card
        raise A2AError(Code.PEER, f"{remote.name} has no agent card.", Failure.NOT_FOUND)

    @contextmanager
    def _classified(self, remote: Remote) -> Iterator[None]:
        try:
            yield
        except TimeoutError as error:
            message = f"{remote.name} did not answer in time (its timeout is {remote.timeout:g} s)."
            raise A2AError(Code.PEER, message, Failure.TIMEOUT) from error
        except self._errors as error:
            if hasattr(error, "status"):  # aiohttp could not parse what came as HTTP.
                raise _unusable(remote, 200, "HTTP") from error
            # The error's own text would tell a sender where the peer lives.
            message = f"{remote.name} can't be reached, or hung up ({type(error).__name__})."
            raise A2AError(Code.PEER, message, Failure.DISCONNECT) from error


async def _read(remote: Remote, response: ClientResponse) -> bytes:
    whole = bytearray()
    while chunk := await response.content.readany():
        _extend(remote, whole, chunk)
    return bytes(whole)


async def _events(remote: Remote, response: ClientResponse) -> AsyncIterator[tuple[bytes, Json]]:
    pending, answered = bytearray(), False
    while True:
        async with asyncio.timeout(remote.timeout):
            chunk = await response.content.readany()
        if not chunk:
            break
        searched = max(0, len(pending) - 3)
        _extend(remote, pending, chunk)
        while end := _EVENT_END.search(pending, searched):
            raw, searched = bytes(pending[: end.end()]), 0
            del pending[: len(raw)]
            data = b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
            answered |= bool(data := data.strip())
            yield raw, _response(remote, data, 200) if data else {}
    if pending.strip() or not answered:
        raise A2AError(Code.PEER, f"{remote.name} cut its stream short.", Failure.DISCONNECT)


def _extend(remote: Remote, held: bytearray, chunk: bytes) -> None:
    held += chunk
    if len(held) > MAX_REPLY_BYTES:
        message = f"{remote.name} sent a reply over the limit of 32 MiB."
        raise A2AError(Code.PEER, message, Failure.BAD_REPLY)


def _parsed(raw: bytes) -> Json:
    try:
        return as_object(json.loads(raw))
    except (ValueError, RecursionError):
        return {}


def _response(remote: Remote, raw: bytes, status: int) -> Json:
    body = _parsed(raw)
    if type(as_object(body.get("error")).get("code")) is int:
        return body
    if status == 200 and body.get("result") is not None and body.get("error") is None:
        return body
    raise _unusable(remote, status, "a JSON-RPC response")


def _unusable(remote: Remote, status: int, wanted: str) -> A2AError:
    message = f"{remote.name} sent something that is not {wanted}."
    if status != 200:
        note = ", a redirect, which is not followed" if 300 <= status < 400 else ""
        message = f"{remote.name} answered with HTTP {status}{note}."
    missing = status in (404, 405)
    return A2AError(Code.PEER, message, Failure.NOT_FOUND if missing else Failure.BAD_REPLY)
