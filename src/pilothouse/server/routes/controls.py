"""Pause, resume, cancel, steer and rewind, with their receipts."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter

from pilothouse.ingest.controls import Sealed, seal
from pilothouse.ingest.relayed import send
from pilothouse.model.control import ControlKind, ControlMessage
from pilothouse.model.ids import new_id
from pilothouse.server.access.auditing import mention
from pilothouse.server.identity import Author
from pilothouse.server.messages import ControlRequest
from pilothouse.server.routes.parameters import SESSION, Limit
from pilothouse.server.services import Server, Services
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import controls, runs, sessions
from pilothouse.store.queries.controls import StoredControl
from pilothouse.views.controls import ControlView, control_view
from pilothouse.views.shape import Page

router = APIRouter(tags=["Controls"])

_STOPS = (ControlKind.CANCEL, ControlKind.PAUSE)
#: Seconds that a stop waits for the database before it is sent without it.
_STOP_PATIENCE = 1


@router.post(f"{SESSION}/controls")
async def send_control(
    server: Server, author: Author, session_id: str, body: ControlRequest
) -> ControlView:
    """It answers once the control is stored. A 409 means that nothing is there to obey it."""
    fields: dict[str, Any] = body.model_dump() | {"id": body.id or new_id(), "author": author}
    message = ControlMessage(**fields)
    mention(body.kind)
    control = seal(message, server.intake.masker)

    async def store() -> StoredControl:
        if message.kind is ControlKind.CANCEL:
            with suppress(Unavailable):
                await server.relay.store_tasks()
        return await server.agents.queue(partial(send, session_id=session_id, control=control))

    storing = asyncio.ensure_future(store())
    if message.kind in _STOPS:
        await asyncio.wait([storing], timeout=_STOP_PATIENCE)
        stuck = not storing.done() or isinstance(storing.exception(), Unavailable)
        if stuck and await _send_unrecorded(server, session_id, control):
            try:
                await storing
            except Unavailable as error:
                raise Unavailable(f"The {body.kind} was sent, with no receipt. {error}") from error
    return control_view(session_id, await storing)


@router.get(f"{SESSION}/controls")
def list_controls(
    server: Server, session_id: str, limit: Limit = 200, cursor: str | None = None
) -> Page[ControlView]:
    """Oldest first."""
    with server.store.snapshot() as db:
        key = sessions.get(db, session_id).key
        found, following = controls.page_of_controls(db, key, limit, cursor)
    return Page(items=[control_view(session_id, each) for each in found], next_cursor=following)


@router.get(SESSION + "/controls/{control_id:id}")
async def get_control(server: Server, session_id: str, control_id: str) -> ControlView:
    found = await server.store.read(lambda db: controls.get(db, session_id, control_id))
    return control_view(session_id, found)


async def _send_unrecorded(server: Services, session_id: str, control: Sealed) -> bool:
    """A full disk must not keep anyone from stopping an agent."""
    live = await server.store.read(lambda db: runs.live(db, sessions.get(db, session_id).key))
    run_ids = [run.id for run in live if control.run_id in ("", run.id)]
    return server.agents.send_unrecorded(control.exact or control.masked, run_ids)
