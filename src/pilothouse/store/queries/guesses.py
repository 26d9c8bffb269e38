"""Recent guesses at passwords. They are stored, so that every replica keeps to the same limits."""

import hashlib

from sqlalchemy import delete, insert, or_, select

from pilothouse.store.schema import guesses
from pilothouse.store.writer import Write

WINDOW_SECONDS = 15 * 60
#: Wrong guesses in a window. One address can't use up an account's share, and so lock it.
PER_PAIR, PER_ADDRESS, PER_NAME = 10, 50, 100
_WINDOW_NS = WINDOW_SECONDS * 10**9


def admit(write: Write, name: str, address: str) -> float:
    """Count a guess as wrong until it is forgiven. Past a limit, give the seconds to wait."""
    db, mark = write.db, _mark(name)
    db.execute(delete(guesses).where(guesses.c.time_ns <= write.now_ns - _WINDOW_NS))
    query = select(guesses).where(or_(guesses.c.name == mark, guesses.c.address == address))
    made = db.execute(query.order_by(guesses.c.time_ns)).all()
    by_name = [each for each in made if each.name == mark]
    by_address = [each for each in made if each.address == address]
    by_pair = [each for each in by_name if each.address == address]
    limits = (by_pair, PER_PAIR), (by_address, PER_ADDRESS), (by_name, PER_NAME)
    if full := [some[-limit].time_ns for some, limit in limits if len(some) >= limit]:
        return float(max(full) + _WINDOW_NS - write.now_ns) / 1e9
    guess = {"key": write.new_key(), "time_ns": write.now_ns, "name": mark, "address": address}
    db.execute(insert(guesses), guess)
    return 0


def forgive(write: Write, name: str, address: str) -> None:
    pair = guesses.c.name == _mark(name), guesses.c.address == address
    write.db.execute(delete(guesses).where(*pair))


def forget(write: Write, name: str) -> None:
    """The password has been replaced, so guesses at the old one no longer count."""
    write.db.execute(delete(guesses).where(guesses.c.name == _mark(name)))


def _mark(name: str) -> str:
    """A name may be a password, typed in the wrong box. So too little is kept to recover it."""
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:5]
