"""JSON-RPC over HTTP to an A2A agent. Whatever goes wrong is an `A2AError` with a failure class."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing
from typing import NamedTuple
from urllib.parse import urljoin, urlsplit

from pilothouse.adapters.a2a.http import Link, NotHttp, Pool
from pilothouse.model.a2a import LEGACY_NAMES, A2AError, Code, Failure, Json, Verb, as_object
from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id

CARD_PATH = "/.well-known/agent-card.json"
#: For a whole reply, or one event of a stream.
MAX_REPLY_BYTES = 32 * 2**20
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_FAULTS = OSError, UnicodeError, NotHttp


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
    """A pool of connections, for one event loop."""

    def __init__(self) -> None:
        self._pool, self._now = Pool(), asyncio.get_running_loop().time

    async def close(self) -> None:
        self._pool.close()
        await asyncio.sleep(0)  # Sockets close on the loop's next turn, which may be its last.

    async def call(
        self, remote: Remote, body: bytes, headers: Mapping[str, str]
    ) -> AsyncGenerator[Answer]:
        """The reply, or each event of a stream as it arrives."""
        deadline = self._now() + remote.timeout
        try:
            link = await self._pool.request(remote.url, headers, body, deadline)
            try:
                got = link.headers
                named = got.get(b"a2a-extensions") or got.get(b"x-a2a-extensions", b"")
                kind, extensions = got.get(b"content-type", b"").lower(), named.decode("latin-1")
                if link.status == 200 and kind.startswith(b"text/event-stream"):
                    async for raw, event in _events(remote, link):
                        yield Answer(raw, event, True, extensions)
                else:
                    raw = await _read(remote, link, deadline)
                    yield Answer(raw, _response(remote, raw, link.status), False, extensions)
            finally:
                self._pool.release(link)
        except _FAULTS as error:
            raise _classified(remote, error) from error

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
        deadline = self._now() + min(remote.timeout, 30)
        try:
            for url in dict.fromkeys(places):
                link = await self._pool.request(url, headers, None, deadline)
                try:
                    if link.status not in (404, 405):
                        card = _parsed(await _read(remote, link, deadline))
                        if link.status != 200 or not card:
                            raise _unusable(remote, link.status, "an agent card")
                        return card
                finally:
                    self._pool.release(link)
        except _FAULTS as error:
            raise _classified(remote, error) from error
        raise A2AError(Code.PEER, f"{remote.name} has no agent card.", Failure.NOT_FOUND)


def _classified(remote: Remote, error: Exception) -> A2AError:
    if isinstance(error, TimeoutError):
        message = f"{remote.name} did not answer in time (its timeout is {remote.timeout:g} s)."
        return A2AError(Code.PEER, message, Failure.TIMEOUT)
    if isinstance(error, NotHttp):
        return _unusable(remote, 200, "HTTP")
    # The error's own text would tell a sender where the peer lives.
    message = f"{remote.name} can't be reached, or hung up ({type(error).__name__})."
    return A2AError(Code.PEER, message, Failure.DISCONNECT)


async def _read(remote: Remote, link: Link, deadline: float) -> bytes:
    whole = bytearray()
    while chunk := await link.read(deadline):
        _extend(remote, whole, chunk)
    return bytes(whole)


async def _events(remote: Remote, link: Link) -> AsyncIterator[tuple[bytes, Json]]:
    pending, answered, now = bytearray(), False, asyncio.get_running_loop().time
    while chunk := await link.read(now() + remote.timeout):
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
    except ValueError, RecursionError:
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
