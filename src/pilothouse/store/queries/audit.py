"""The audit log: who did what. It holds names and ids, never content."""

from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select

from pilothouse.model.text import clean
from pilothouse.store.paging import Rows, page
from pilothouse.store.schema import audit
from pilothouse.store.writer import Write

KEEP_DAYS = 400


class Entry(NamedTuple):
    author: str
    action: str
    #: What it was done to, and how.
    subject: str = ""
    #: The reply's HTTP status.
    status: int = 200
    #: The name of the token that was used, if one was.
    token: str = ""
    address: str = ""


def record(write: Write, entry: Entry) -> None:
    row = entry._replace(subject=clean(entry.subject[:500]))._asdict()
    write.db.execute(insert(audit), row | {"key": write.new_key(), "time_ns": write.now_ns})


def forget_old(write: Write) -> None:
    """By age alone, so that nobody can push an entry out by making more."""
    before = write.now_ns - KEEP_DAYS * 86_400 * 10**9
    # Keys are in order of time, so this reads no further than the first entry that stays.
    kept = select(audit.c.key).where(audit.c.time_ns >= before).order_by(audit.c.key).limit(1)
    first = write.db.scalar(kept)
    write.db.execute(delete(audit) if first is None else delete(audit).where(audit.c.key < first))


def newest(db: Connection, author: str, limit: int, cursor: str | None) -> tuple[Rows, str | None]:
    query = select(audit).where(audit.c.author == author) if author else select(audit)
    return page(db, query, [audit.c.key], limit, cursor, descending=True)
