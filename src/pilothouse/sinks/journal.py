"""What the journals share: a private file, and the lock that gives a run one writer."""

import os
import threading
from abc import abstractmethod
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

lazy from filelock import BaseFileLock, FileLock, Timeout

from pilothouse.model.errors import JournalError
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import InlineSink

StrPath = str | os.PathLike[str]


class Journal(InlineSink):
    """An exact record of events, from which a run can be resumed.

    Each event is written before anything else sees it. One that can't be written stops the run.
    """

    def __init__(self, path: StrPath, fault: type[Exception] = OSError) -> None:
        self._fault = fault
        self.path = Path(path).expanduser().absolute()
        self._mutex = threading.RLock()

    @abstractmethod
    def claim(self, run_id: str) -> None:
        """Become the run's only writer until `release`, or raise `JournalError`."""

    @abstractmethod
    def release(self, run_id: str) -> None: ...

    @abstractmethod
    def runs(self, session_id: str | None = None) -> list[str]:
        """The ids of the runs that it holds, or one session's, in the order that they started."""

    @abstractmethod
    def read(self, run_id: str) -> list[Event]:
        """One run's events, in order."""

    def write_all(self, events: Sequence[Event]) -> None:
        """A journal that can make several events durable in one step does so."""
        for event in events:
            self.write(event)

    def _touch(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))

    def _lock(self, suffix: str, advice: str) -> BaseFileLock:
        """Take a lock that the system gives back if this process dies."""
        lock = FileLock(f"{self.path.resolve()}{suffix}", mode=0o600, thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise JournalError(f"The journal {self.path} is locked. {advice}") from None
        return lock

    @contextmanager
    def _explained(self, verb: str) -> Generator[None]:
        try:
            yield
        except (OSError, self._fault) as error:
            raise JournalError(f"Can't {verb} the journal {self.path}: {error}") from error


def must_sync(event: Event) -> bool:
    """Whether the event must outlive a power cut: an effect is about to follow it."""
    return event.HasField("tool_started") and not event.tool_started.idempotent
