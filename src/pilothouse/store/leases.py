"""Named locks, for work that must happen on one replica at a time."""

import threading
from typing import TYPE_CHECKING

from sqlalchemy import Connection

from pilothouse.store.errors import LeaseLost

if TYPE_CHECKING:
    from pilothouse.store.writer import Write


class Locks:
    """Who holds each name in this process. With one server, that is all there is to know."""

    def __init__(self) -> None:
        self._holders: dict[str, Lease] = {}
        self._turn = threading.RLock()

    def acquire(self, lease: Lease) -> bool:
        if self.holds(lease):
            return True
        with self._turn:
            if lease.name not in self._holders and self._lock(lease.name):
                lease.term += 1
                self._holders[lease.name] = lease
            return self.holds(lease)

    def release(self, lease: Lease) -> None:
        with self._turn:
            if self._holders.get(lease.name) is lease:
                del self._holders[lease.name]
                self._unlock(lease.name)

    def holds(self, lease: Lease) -> bool:
        return self._holders.get(lease.name) is lease

    def confirm(self, db: Connection, lease: Lease) -> bool:
        """`holds`, as the database sees it."""
        return self.holds(lease)

    def taken(self, db: Connection, name: str) -> bool:
        return name in self._holders

    def close(self) -> None:
        self._holders.clear()

    def _lock(self, name: str) -> bool:
        """Take it from other processes."""
        return True

    def _unlock(self, name: str) -> None:
        """Leave it to other processes."""


class Lease:
    """One contender for a name. It can lose the name at any time, with its connection."""

    def __init__(self, locks: Locks, name: str) -> None:
        self.name = name
        #: Goes up each time it is won. What was read in an earlier term may be out of date.
        self.term = 0
        self._locks = locks

    @property
    def held(self) -> bool:
        """As far as is known without asking. Only `check` is certain."""
        return self._locks.holds(self)

    def acquire(self) -> bool:
        """Win or keep it, without waiting for a holder. Not for the event loop, or in a write.

        Once it is won, everything that earlier holders wrote has been committed.
        """
        return self._locks.acquire(self)

    def release(self) -> None:
        self._locks.release(self)

    def check(self, write: Write) -> None:
        """Raises `LeaseLost`, unless this write will commit before anyone else wins the name."""
        if not self._locks.confirm(write.db, self):
            raise LeaseLost(f"This server no longer holds the lease on {self.name}.")

    def taken(self, db: Connection) -> bool:
        """Whether anyone holds the name, on any replica."""
        return self._locks.taken(db, self.name)
