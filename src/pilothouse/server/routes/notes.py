"""Notes on a session's spans, tasks and moments."""

import time
from dataclasses import asdict
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from pilothouse.ingest.notes import Note, add, remove
from pilothouse.server.identity import Author
from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server
from pilothouse.store import notes, sessions
from pilothouse.views.notes import NoteView, Target, note_view
from pilothouse.views.shape import Page, page_of

router = APIRouter(tags=["Notes"])


class NoteRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    target: Target
    target_id: str = Field(
        min_length=1,
        max_length=1000,
        description="A span's id, a task's id, or a time in milliseconds since 1970.",
    )
    text: str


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
    note = note.checked(server.intake.masker)
    await server.store.write(partial(add, session_id=session_id, note=note), urgent=True)
    return NoteView(**asdict(note), created_ms=note.created_ns / 1e6)


@router.delete(SESSION + "/notes/{note_id:id}", status_code=204)
async def delete_note(server: Server, session_id: str, note_id: str) -> None:
    await server.store.write(partial(remove, session_id=session_id, note_id=note_id), urgent=True)
