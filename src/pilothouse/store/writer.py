"""The one thread that writes. It commits jobs in groups, urgent ones first."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from pilothouse.store import counters
from pilothouse.store.counters import Counter, Counters
from pilothouse.store.database import Database, Turn
from pilothouse.store.errors import DatabaseFault, Unavailable

log = logging.getLogger(__name__)


MAX_WAITING = 10_000
#: A group takes no further job after this many seconds, so an urgent one never waits long.
GROUP_SECONDS = 0.004
#: A shared database that answers is taken to be well again this many seconds after a fault.
_FAULT_SECONDS = 2
#: Readers remember these, and take a number that they have seen for old news.
_NEVER_REPEATED = (
    Counter.COMMITS,
    Counter.VERSION,
    Counter.KEYS,
    Counter.ACCESS,
    Counter.LETTERS,
    Counter.PEERS,
    Counter.RELAY_ORDERS,
)


class Write:
    """One transaction. Until it ends nothing else writes, on any replica."""

    def __init__(self, turn: Turn) -> None:
        self.db, self.counters = turn.db, turn.counters
        #: By the database's clock, which replicas share.
        self.now_ns = turn.now_ns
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

    def __init__(self, database: Database) -> None:
        #: Called after a commit that viewers can see, on any replica. They must not block.
        self.on_change: list[Callable[[], None]] = []
        #: The same, after a commit that changed any counter.
        self.on_commit: list[Callable[[], None]] = []
        #: Called on the writer's thread.
        self.on_rollback: list[Callable[[], None]] = []
        #: Why the latest write failed, if the database was at fault.
        self.fault = ""
        self._database = database
        with database.reading() as db:
            #: As of the latest commit that is known here.
            self.counters = counters.read(db)
        self._noting = threading.Lock()
        self._turn = threading.Lock()
        self._urgent: deque[_Job] = deque()
        self._bulk: deque[_Job] = deque()
        self._wake = threading.Condition()
        self._closed = False
        self._quiet_until = self._failed_at = 0.0
        self._thread = threading.Thread(target=self._run, name="pilothouse-writer", daemon=True)
        self._thread.start()

    @property
    def records(self) -> int:
        """The number of the latest record."""
        return self.counters[Counter.RECORDS]

    @property
    def version(self) -> int:
        """The number of the latest write that viewers can see."""
        return self.counters[Counter.VERSION]

    def submit[T](self, work: Callable[[Write], T], *, urgent: bool = False) -> Future[T]:
        """The future has the job's result once it is on disk."""
        job, queue = _Job(work), self._urgent if urgent else self._bulk
        with self._wake:
            if self._closed or len(queue) >= MAX_WAITING:
                raise Unavailable("The server is stopping, or has too many writes waiting.")
            queue.append(job)
            self._wake.notify()
        return job.future

    def between[T](self, work: Callable[[], T]) -> T:
        """Run `work` on the caller's thread, while no transaction is open."""
        with self._turn:
            return work()

    def heard(self, committed: Counters) -> None:
        """Take note of what other replicas have written."""
        if self.fault and committed[Counter.COMMITS] < self.counters[Counter.COMMITS]:
            self.submit(lambda write: None, urgent=True)  # It will see if commits were lost.
        if time.monotonic() > self._failed_at + _FAULT_SECONDS:
            self.fault = ""
        self._announce(self._note(committed))

    def failed(self, fault: str) -> None:
        self._failed_at = time.monotonic()
        if fault != self.fault and self._failed_at > self._quiet_until:
            log.warning("%s Senders are told to try again.", fault)
            self._quiet_until = self._failed_at + 60
        self.fault = fault

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join()

    def _run(self) -> None:
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._urgent or self._bulk or self._closed)
                if not (queue := self._urgent or self._bulk):
                    return
            if (job := queue.popleft()).future.set_running_or_notify_cancel():
                self._commit([job], queue)
            del job  # It may hold a large request.
            if not (self._urgent or self._bulk):
                self.between(self._database.tidy)

    def _commit(self, group: list[_Job], more: deque[_Job]) -> None:
        results, known = [], self.counters
        try:
            with self._turn, self._database.writing() as turn:
                write, deadline = Write(turn), time.monotonic() + GROUP_SECONDS
                if write.counters[Counter.COMMITS] < known[Counter.COMMITS]:
                    self._skip_lost_commits(write, known)
                for job in group:
                    results.append(job.work(write))
                    while more and group[-1] is job and time.monotonic() < deadline:
                        if (following := more.popleft()).future.set_running_or_notify_cancel():
                            group.append(following)
                if write.changed:
                    write.advance(Counter.COMMITS)
                    self._database.save_counters(write.db, write.changed)
        except Exception as error:
            self._recover(group, error)
            return
        callbacks = self._note(write.counters)
        if write.changed:
            self.fault = ""
        for job, result in zip(group, results, strict=True):
            job.future.set_result(result)
        self._announce(callbacks)

    def _skip_lost_commits(self, write: Write, known: Counters) -> None:
        """Cursors and caches still hold the numbers that those gave out, so none is used again."""
        log.warning("The database has lost its latest writes, as after a restore or a failover.")
        self._announce(self.on_rollback)
        # Another replica may have counted further since.
        for counter in _NEVER_REPEATED:
            write.set(counter, max(known[counter], write.counters[counter]) + 1)
        # The owner of launched runs can store nothing unless this is still its term.
        term = max(known[Counter.DISPATCHER], write.counters[Counter.DISPATCHER])
        write.set(Counter.DISPATCHER, term)
        for counter in (Counter.REMOVED, Counter.APPROVALS):
            write.set(counter, write.version)

    def _note(self, committed: Counters) -> list[Callable[[], None]]:
        """Returns the callbacks that are due."""
        with self._noting:
            known = self.counters
            if committed[Counter.COMMITS] <= known[Counter.COMMITS]:
                return []
            self.counters = committed
        seen = committed[Counter.VERSION] != known[Counter.VERSION]
        return self.on_commit + self.on_change if seen else self.on_commit

    def _announce(self, callbacks: list[Callable[[], None]]) -> None:
        for callback in callbacks:
            callback()

    def _recover(self, group: list[_Job], error: Exception) -> None:
        self._announce(self.on_rollback)
        if isinstance(error, DatabaseFault):  # It may have committed, so nothing is run again.
            self.failed(str(error))
            for job in group:
                job.future.set_exception(Unavailable(str(error)))
        elif len(group) == 1:
            group[0].future.set_exception(error)
        else:  # One job's refusal must not cost the others theirs.
            for job in group:
                self._commit([job], deque())
