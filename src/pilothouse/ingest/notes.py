"""Adding and removing notes."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from sqlalchemy import Connection, Row, delete, select

from pilothouse.ingest.ledger import Ledger
from pilothouse.model.control import MAX_NOTE_BYTES
from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id
from pilothouse.model.masking import Masker
from pilothouse.model.text import clean
from pilothouse.store.dialect import insert
from pilothouse.store.errors import NotFound
from pilothouse.store.queries import sessions
from pilothouse.store.queries.notes import belongs_to
from pilothouse.store.schema import notes, traces
from pilothouse.store.state import SessionState
from pilothouse.store.writer import Write

_FIELDS = ("id", "target", "target_id", "text", "author", "created_ns", "reply_to")
_LAST_MS = 2**63 // 10**6


@dataclass(frozen=True, slots=True, kw_only=True)
class Note:
    id: str = field(default_factory=new_id)
    target: str
    target_id: str
    text: str
    author: str
    created_ns: int
    reply_to: str = ""

    def checked(self, masker: Masker) -> Self:
        """As it may be stored. Raises `UsageError`."""
        text = clean(self.text).strip()
        if not text:
            raise UsageError("A note needs some text.")
        if (size := len(text.encode())) > MAX_NOTE_BYTES:
            raise UsageError(f"The note is {size} bytes; the limit is {MAX_NOTE_BYTES} (8 KiB).")
        if self.target not in ("span", "task", "moment"):
            raise UsageError("A note's target is a span, a task or a moment.")
        if self.target == "moment" and not _is_time(self.target_id):
            raise UsageError("A moment's target_id is a time in milliseconds since 1970.")
        return replace(self, text=masker.text(text), target_id=clean(self.target_id))


def add(write: Write, session_id: str, note: Note) -> None:
    """A note whose id is stored already changes nothing."""
    session = sessions.get(write.db, session_id)
    owner = {"session": session.key}
    if not SessionState.load(session.state).run_count:
        # A trace's session is often named by its last span to arrive. The note moves with it.
        first = select(traces.c.key).where(traces.c.session == session.key).order_by(traces.c.key)
        owner = {"trace": key} if (key := write.db.scalar(first.limit(1))) else owner
    write.db.execute(insert(notes).values(asdict(note) | owner).on_conflict_do_nothing())
    _tell_viewers(write, session.key)


def get(db: Connection, session_id: str, note_id: str) -> Row[Any]:
    key = sessions.get(db, session_id).key
    if note := db.execute(select(notes).where(notes.c.id == note_id, belongs_to(key))).first():
        return note
    raise NotFound(f"This session has no note {note_id!r}.")


def remove(write: Write, session_id: str, note_id: str) -> None:
    """Its replies stay, since they are other people's words."""
    write.db.execute(delete(notes).where(notes.c.id == get(write.db, session_id, note_id).id))
    _tell_viewers(write, sessions.get(write.db, session_id).key)


def to_export(session_id: str, row: Row[Any]) -> dict[str, str]:
    return {"session_id": session_id} | {name: str(getattr(row, name)) for name in _FIELDS}


def from_export(line: dict[str, Any], masker: Masker) -> tuple[str, Note]:
    """The session's id, and the note."""
    fields: dict[str, Any] = {name: str(line[name]) for name in _FIELDS}
    fields["created_ns"] = int(line["created_ns"]) % 2**63
    return str(line["session_id"]), Note(**fields).checked(masker)


def _tell_viewers(write: Write, session: int) -> None:
    ledger = Ledger(write)
    ledger.session(session)
    ledger.save()


def _is_time(text: str) -> bool:
    try:
        return 0 < float(text) < _LAST_MS
    except ValueError:
        return False
