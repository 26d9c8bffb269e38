"""The audit log: who did what. It holds names and ids, never content, and is only added to."""

from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from pilothouse.model.text import clean
from pilothouse.store.paging import Rows, page
from pilothouse.store.schema import audit
from pilothouse.store.writer import Write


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


def newest(db: Connection, author: str, limit: int, cursor: str | None) -> tuple[Rows, str | None]:
    query = select(audit).where(audit.c.author == author) if author else select(audit)
    return page(db, query, [audit.c.key], limit, cursor, descending=True)
