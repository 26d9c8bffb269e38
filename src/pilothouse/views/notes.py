"""What people wrote on a span, a task or a moment."""

from typing import Any, Literal

from sqlalchemy import Row

from pilothouse.views.shape import Shape

Target = Literal["span", "task", "moment"]


class NoteView(Shape):
    #: Give it as a steer's `id` to send the note to the run, once.
    id: str
    target: Target
    #: A span's id, a task's id, or a time in milliseconds since 1970.
    target_id: str
    text: str
    author: str
    created_ms: float
    #: The id of the note that began its thread, which may since have been deleted.
    reply_to: str


def note_view(row: Row[Any]) -> NoteView:
    return NoteView(**row._asdict(), created_ms=row.created_ns / 1e6)
