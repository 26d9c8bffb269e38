"""Letters between replicas, kept until they are read. Their keys rise in the order of commit."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, select

from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import upsert
from pilothouse.store.schema import letters
from pilothouse.store.writer import Write

_PAGE = 200

_ADD = upsert(letters)
_WAITING = (
    select(letters.c.key, letters.c.data)
    .where(letters.c.addressee == bindparam("addressee"), letters.c.key > bindparam("after"))
    .order_by(letters.c.key)
    .limit(_PAGE)
)


def add(write: Write, rows: Sequence[tuple[str, bytes]]) -> None:
    """Each row is an address and a letter."""
    first = write.advance(Counter.LETTERS, len(rows)) - len(rows) + 1
    keyed = [(to, key, write.now_ns, data) for key, (to, data) in enumerate(rows, first)]
    _ADD.run_many(write.db, keyed)


def waiting(db: Connection, addressee: str, after: int) -> tuple[list[tuple[int, bytes]], int]:
    """The next letters with their keys, and the key up to which there are no others."""
    found = db.execute(_WAITING, {"addressee": addressee, "after": after})
    rows = [(key, data) for key, data in found]
    return rows, rows[-1][0] if len(rows) == _PAGE else counters.read(db)[Counter.LETTERS]


def discard(write: Write, addressee: str, up_to: int) -> None:
    write.db.execute(
        delete(letters).where(letters.c.addressee == addressee, letters.c.key <= up_to)
    )


def addressees(db: Connection, before_ns: int) -> set[str]:
    """Of the letters that were sent before then."""
    query = select(letters.c.addressee).where(letters.c.sent_ns < before_ns).distinct()
    return set(db.scalars(query))


def discard_old(write: Write, addressee: str, before_ns: int) -> None:
    old = letters.c.sent_ns < before_ns
    write.db.execute(delete(letters).where(letters.c.addressee == addressee, old))
