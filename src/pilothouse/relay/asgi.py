"""The routes under `/a2a/`. They skip the web framework, which would double a call's cost."""

import asyncio
import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from pilothouse.model.a2a import A2AError, Code, Failure
from pilothouse.relay.calls import envelope
from pilothouse.relay.cards import through_relay
from pilothouse.relay.relay import Relay, unavailable
from pilothouse.relay.reply import Reply
from pilothouse.store.errors import Unavailable

_ROUTE = re.compile(r"/a2a/([^/]{1,300})(?:/|(/\.well-known/agent(?:-card)?\.json))?")
_UPLOAD_SECONDS = 60
_NO_TOKEN = "Send a registered peer's token, as Authorization: Bearer TOKEN."


def bearer(headers: Mapping[str, str]) -> str:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class RelayRoutes:
    """Middleware. Paths must still be percent-encoded, and bodies already bounded."""

    def __init__(self, app: ASGIApp, relay_of: Callable[[HTTPConnection], Relay]) -> None:
        self._app, self._relay_of = app, relay_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = _ROUTE.fullmatch(scope["path"]) if scope["type"] == "http" else None
        if not route:
            return await self._app(scope, receive, send)
        reply = Reply(receive, send)
        headers = {
            name.decode(): text
            for name, value in scope["headers"]
            if (text := value.decode("latin-1")).isascii() and text.isprintable()
        }
        relay, peer_id = self._relay_of(HTTPConnection(scope)), unquote(route[1])
        try:
            await relay.catch_up()
        except Unavailable:
            return await reply.error(None, unavailable(), 503)
        base = scope.get("public_url") or f"{scope['scheme']}://{headers.get('host')}"
        own_url = f"{base}/a2a/{route[1]}"
        if scope["method"] == "GET":
            return await _card(relay, peer_id, own_url, reply)
        if scope["method"] != "POST" or route[2]:
            return await reply.json({"detail": "GET a peer's card, or POST a call to it."}, 405)
        if not (sender := relay.peers.holder_of(bearer(headers))):
            return await reply.error(None, A2AError(Code.TOKEN, _NO_TOKEN), 401)
        try:
            async with asyncio.timeout(_UPLOAD_SECONDS):
                call = envelope(await _body(receive))
        except A2AError as error:
            return await reply.error(None, error)
        except HTTPException as error:
            return await reply.error(None, A2AError(Code.REQUEST, error.detail), error.status_code)
        except ClientDisconnect, TimeoutError:
            return await reply.error(None, A2AError(Code.REQUEST, "The body did not arrive."), 408)
        try:
            return await relay.carry(sender, peer_id, call, headers, reply, own_url)
        except asyncio.CancelledError:  # The server is stopping, and this is its task's top.
            await reply.error(call.id, A2AError(Code.WITHHELD, "The relay stopped."))
            return await reply.end()


async def _body(receive: Receive) -> bytes:
    chunks = []
    while (message := await receive())["type"] == "http.request":
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            return b"".join(chunks)
    raise ClientDisconnect


async def _card(relay: Relay, peer_id: str, own_url: str, reply: Reply) -> None:
    """It needs no token: a card is how a client learns that it needs one."""
    try:
        card = await relay.line.card(relay.callable_peer(peer_id))
    except A2AError as error:
        await reply.error(None, error, 404 if error.failure is Failure.NOT_FOUND else 502)
    else:
        await reply.json(through_relay(card, own_url))
