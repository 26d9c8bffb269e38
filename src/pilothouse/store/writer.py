"""The one thread that writes. It commits jobs in groups, urgent ones first."""

import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import DBAPIError

from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.database import cause
from pilothouse.store.errors import Unavailable

log = logging.getLogger(__name__)

T = TypeVar("T")

MAX_WAITING = 10_000
#: A group takes no further job after this many seconds, so an urgent one never waits long.
GROUP_SECONDS = 0.004


class Write:
    """One transaction."""

    def __init__(self, db: Connection) -> None:
        self.db = db
        self.now_ns = time.time_ns()
        self.counters = counters.read(db)
        self.changed: dict[str, int] = {}

    @property
    def version(self) -> int:
        """The number to stamp on changed rows. Asking for it wakes viewers after the commit."""
        return self.changed.get(Counter.VERSION) or self.advance(Counter.VERSION)

    def advance(self, counter: str, by: int = 1) -> int:
        return self.set(counter, self.counters[counter] + by)

    def set(self, counter: str, value: int) -> int:
        self.changed[counter] = self.counters[counter] = value
        return value

    def new_key(self) -> int:
        return self.advance(Counter.KEYS)


@dataclass(slots=True)
class _Job:
    work: Callable[[Write], Any]
    future: Future[Any] = field(default_factory=Future)


class Writer:
    """Runs jobs. A job may run twice, so its only effects must be in the database.

    A cache that jobs fill must be emptied by a callback in `on_rollback`.
    """

    def __init__(self, engine: Engine) -> None:
        #: Called on the writer's thread, after a commit that viewers can see.
        self.on_change: list[Callable[[], None]] = []
        self.on_rollback: list[Callable[[], None]] = []
        #: Why the latest write failed, if the database was at fault.
        self.fault = ""
        self._db = engine.connect().execution_options(writes=True)
        self._db.connection.cursor().execute("PRAGMA cache_size = -32000")
        with engine.begin() as db:
            self._note(counters.read(db))
        self._turn = threading.Lock()
        self._urgent: deque[_Job] = deque()
        self._bulk: deque[_Job] = deque()
        self._wake = threading.Condition()
        self._closed = False
        self._quiet_until = 0.0
        self._thread = threading.Thread(target=self._run, name="pilothouse-writer", daemon=True)
        self._thread.start()

    def submit(self, work: Callable[[Write], T], *, urgent: bool = False) -> Future[T]:
        """The future has the job's result once it is on disk."""
        job, queue = _Job(work), self._urgent if urgent else self._bulk
        with self._wake:
            if self._closed or len(queue) >= MAX_WAITING:
                raise Unavailable("The server is stopping, or has too many writes waiting.")
            queue.append(job)
            self._wake.notify()
        return job.future

    def between(self, work: Callable[[], T]) -> T:
        """Run `work` on the caller's thread, while no transaction is open."""
        with self._turn:
            return work()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join()
        self._db.close()

    def _run(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._urgent or self._bulk or self._closed)
                if not (queue := self._urgent or self._bulk):
                    return
            if (job := queue.popleft()).future.set_running_or_notify_cancel():
                self._commit([job], queue)
            del job  # It may hold a large request.

    def _commit(self, group: list[_Job], more: deque[_Job]) -> None:
        results = []
        try:
            with self._turn, self._db.begin():
                write, deadline = Write(self._db), time.monotonic() + GROUP_SECONDS
                for job in group:
                    results.append(job.work(write))
                    while more and group[-1] is job and time.monotonic() < deadline:
                        if (following := more.popleft()).future.set_running_or_notify_cancel():
                            group.append(following)
                counters.save(self._db, write.changed)
        except Exception as error:
            self._recover(group, error)
            return
        self._note(write.counters)
        if write.changed:
            self.fault = ""
        for job, result in zip(group, results, strict=True):
            job.future.set_result(result)
        if Counter.VERSION in write.changed:
            for callback in self.on_change:
                callback()

    def _note(self, committed: counters.Counters) -> None:
        #: The numbers of the latest record, and of the latest write that viewers can see.
        self.records, self.version = committed[Counter.RECORDS], committed[Counter.VERSION]

    def _recover(self, group: list[_Job], error: Exception) -> None:
        self._db.connection.rollback()
        for callback in self.on_rollback:
            callback()
        driver_error = error.orig if isinstance(error, DBAPIError) else error
        # A damaged file is a plain DatabaseError. Its other subclasses are a job's own fault.
        if type(driver_error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            fault = f"The database can't be written: {cause(error)}."
            if fault != self.fault and time.monotonic() > self._quiet_until:
                log.warning("%s Senders are told to try again.", fault)
                self._quiet_until = time.monotonic() + 60
            self.fault = fault
            for job in group:
                job.future.set_exception(Unavailable(self.fault))
        elif len(group) == 1:
            group[0].future.set_exception(error)
        else:  # One job's refusal must not cost the others theirs.
            for job in group:
                self._commit([job], deque())
