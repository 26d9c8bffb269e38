"""Reading, a few at a time, the sessions that have changed since a version."""

from sqlalchemy import Connection, select

from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.paging import Rows
from pilothouse.store.schema import sessions

_STEP = 200


def changed_sessions(db: Connection, after: int) -> tuple[Rows, int]:
    """The next of them, and the version up to which none is left out."""
    later = sessions.c.version > after
    last = select(sessions.c.version).where(later).order_by(sessions.c.version).offset(_STEP)
    until = db.scalar(last.limit(1)) or counters.read(db)[Counter.VERSION]
    return db.execute(select(sessions).where(later, sessions.c.version <= until)).all(), until
