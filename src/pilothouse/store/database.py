"""What a store asks of its database. `store.sqlite` and `store.postgres` each provide it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from pilothouse.store.counters import Counters
from pilothouse.store.leases import Locks
from pilothouse.store.location import Location
from pilothouse.store.search import SearchIndex


class Turn(NamedTuple):
    """A write transaction, and how things stood when it became the only one."""

    db: Connection
    counters: Counters
    now_ns: int


class Database(ABC):
    """Its transactions raise `DatabaseFault` where the database is to blame."""

    #: "sqlite" or "postgresql".
    name: str
    #: Whether other servers may be using it too.
    shared: bool
    location: Location

    @abstractmethod
    def reading(self) -> AbstractContextManager[Connection]:
        """A transaction that sees one moment."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Turn]:
        """A transaction beside which no other process writes. For one thread at a time."""

    def tidy(self) -> None:  # noqa: B027
        """Do what commits have put off. It is called between them, when no job is waiting."""

    @abstractmethod
    def save_counters(self, db: Connection, changed: Mapping[str, int]) -> None:
        """Other servers hear of them at the commit."""

    @abstractmethod
    def migrate(self) -> None:
        """Bring the schema up to date, or raise `CannotOpen`."""

    @abstractmethod
    def search_index(self) -> SearchIndex: ...

    @abstractmethod
    def locks(self) -> Locks: ...

    @abstractmethod
    def watch(self, heard: Callable[[Counters], None], failed: Callable[[str], None]) -> None:
        """Until it is closed, report the counters as other servers leave them, or why not."""

    @abstractmethod
    def used_bytes(self) -> int:
        """The size of the data, without free space or the write-ahead log."""

    @abstractmethod
    def compact(self) -> bool:
        """Drop the copies of deleted rows, as far as we can. False if a reader is in the way."""

    @abstractmethod
    def close(self) -> None: ...


def driver_error(error: BaseException) -> BaseException:
    """Unlike SQLAlchemy's wrapper, it does not repeat the statement and its parameters."""
    return error.orig or error if isinstance(error, DBAPIError) else error
