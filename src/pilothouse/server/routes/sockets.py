"""The two WebSockets: one for agents, one for viewers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response, WebSocket, WebSocketDisconnect

from pilothouse.otlp.problems import BadRequest
from pilothouse.server.access.denied import Denied
from pilothouse.server.identity import Author, Calling
from pilothouse.server.live import Live, Watch
from pilothouse.server.messages import LiveUpdate
from pilothouse.server.problems import JSON
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.server.services import Server
from pilothouse.store.errors import Unavailable
from pilothouse.views.shape import Page, page_of

router = APIRouter(prefix="/api/v1", tags=["Live"])

Cursor = Annotated[int | None, Query(ge=0)]
_TRY_AGAIN = 1013


@router.websocket("/agent")
async def agent_socket(socket: WebSocket, server: Server, caller: Calling) -> None:
    await socket.accept()
    try:
        await server.agents.serve(_frames(socket), socket.send_bytes, caller)
    except (BadRequest, Denied) as error:
        with suppress(WebSocketDisconnect):  # It may have left straight after its frame.
            await socket.close(1003, str(error))
    except Unavailable:
        with suppress(WebSocketDisconnect):
            await socket.close(_TRY_AGAIN)


@router.get("/live", response_model=LiveUpdate)
async def poll_live(server: Server, session: str | None = None, cursor: Cursor = None) -> Response:
    """What changed after `cursor`; without one, a snapshot. A WebSocket here gets a stream."""
    return Response((await server.live.now(Watch(session, cursor))).json, media_type=JSON)


@router.websocket("/live")
async def live_socket(
    socket: WebSocket,
    server: Server,
    author: Author,
    session: str | None = None,
    cursor: Cursor = None,
) -> None:
    await socket.accept()
    with server.live.viewing(session, author):
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(_send_updates(socket, server.live, Watch(session, cursor)))
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass
            sending.cancel()


@router.get("/sessions/{session_id:id}/viewers")
async def list_viewers(
    server: Server, session_id: str, limit: Limit = 200, cursor: Offset = 0
) -> Page[str]:
    """The names of those who have the session open now."""
    names = {
        name for viewed, name in await server.notices.gather("viewers") if viewed == session_id
    }
    return page_of(sorted(names), limit, cursor)


async def _send_updates(socket: WebSocket, live: Live, watch: Watch) -> None:
    with suppress(WebSocketDisconnect):
        try:
            update = await live.now(watch)
            while True:
                await socket.send_text(update.json)
                update = await live.next(update.following)
        except Unavailable:  # Its next try may reach a replica that still has the database.
            await socket.close(_TRY_AGAIN)


async def _frames(socket: WebSocket) -> AsyncIterator[bytes]:
    while (message := await socket.receive())["type"] != "websocket.disconnect":
        if message.get("bytes") is None:
            raise BadRequest("The agent socket takes binary messages.")
        yield message["bytes"]
