"""Notes on a session's spans, tasks and moments."""

import time
from dataclasses import asdict
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from pilothouse.ingest.notes import Note, add, get, remove
from pilothouse.model.roles import Right
from pilothouse.server.identity import Author, Calling
from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server, Services
from pilothouse.store.queries import notes, sessions
from pilothouse.views.notes import NoteView, Target, note_view
from pilothouse.views.shape import Page, page_of

router = APIRouter(tags=["Notes"])


class ReplyRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    text: str


class NoteRequest(ReplyRequest):
    target: Target
    target_id: str = Field(
        min_length=1,
        max_length=1000,
        description="A span's id, a task's id, or a time in milliseconds since 1970.",
    )


@router.get(f"{SESSION}/notes")
def list_notes(
    server: Server, session_id: str, limit: Limit = 500, cursor: Offset = 0
) -> Page[NoteView]:
    """Oldest first."""
    with server.store.snapshot() as db:
        rows = notes.of_session(db, sessions.get(db, session_id).key)
    return page_of([note_view(row) for row in rows], limit, cursor)


@router.post(f"{SESSION}/notes", status_code=201)
async def add_note(server: Server, author: Author, session_id: str, body: NoteRequest) -> NoteView:
    note = Note(**body.model_dump(), author=author, created_ns=time.time_ns())
    return await _store(server, session_id, note)


@router.post(SESSION + "/notes/{note_id:id}/replies", status_code=201)
async def reply_to_note(
    server: Server, author: Author, session_id: str, note_id: str, body: ReplyRequest
) -> NoteView:
    """A reply to a reply joins the same thread."""
    earlier = await server.store.read(partial(get, session_id=session_id, note_id=note_id))
    note = Note(
        target=earlier.target,
        target_id=earlier.target_id,
        text=body.text,
        author=author,
        created_ns=time.time_ns(),
        reply_to=earlier.reply_to or earlier.id,
    )
    return await _store(server, session_id, note)


@router.delete(SESSION + "/notes/{note_id:id}", status_code=204)
async def delete_note(server: Server, caller: Calling, session_id: str, note_id: str) -> None:
    """Only its author or an admin may."""
    note = await server.store.read(partial(get, session_id=session_id, note_id=note_id))
    if note.author != caller.name:
        caller.require(Right.MANAGE)
    await server.store.write(partial(remove, session_id=session_id, note_id=note_id), urgent=True)


async def _store(server: Services, session_id: str, note: Note) -> NoteView:
    note = note.checked(server.intake.masker)
    await server.store.write(partial(add, session_id=session_id, note=note), urgent=True)
    return NoteView(**asdict(note), created_ms=note.created_ns / 1e6)
