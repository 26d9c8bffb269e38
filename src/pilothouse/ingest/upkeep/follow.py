"""Work that follows behind ingest, reading the stored blocks in order from where it left off."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from pilothouse.ingest.intake import MAX_BACKLOG
from pilothouse.ingest.upkeep.duty import ASK_SECONDS, Duty
from pilothouse.ingest.upkeep.pace import Pace
from pilothouse.store.queries import blocks
from pilothouse.store.queries.blocks import Block
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

#: A follower is given about this much at a time.
STEP_RECORDS, STEP_BYTES = 4096, 2**20
#: While ingest is busy, a follower takes one short step in this many seconds.
_REST_SECONDS = 5
#: Small writes are left to gather, so that each is not a step of its own.
_GATHER_SECONDS, _GATHER_RECORDS = 0.1, 512
#: After a step of a few records, it rests this many times as long, up to a limit in seconds.
#: A step can cost as much as its trace is long, so a huge one that trickles in would take a core.
_PATIENCE, _MAX_PATIENCE_SECONDS = 30, 1


class Follower(Protocol):
    @property
    def position(self) -> int:
        """The key of the last block that it has dealt with. It must last across restarts."""

    def follow(self, found: list[Block]) -> None:
        """Deal with at least the first, and move `position`. If it raises, they come again."""


class Following[F: Follower]:
    """Runs one follower on its own thread, on one replica. `stored` is its position elsewhere."""

    def __init__(
        self,
        name: str,
        store: Store,
        build: Callable[[], F],
        stored: Callable[[], int],
        pace: Pace,
    ) -> None:
        self.name, self.duty = name, Duty(store, name, build)
        #: Held during each step. Take it to know that no block is being read.
        self.turn = threading.Lock()
        self._store, self._stored, self._pace = store, stored, pace
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"pilothouse-{name}", daemon=True)
        store.writer.on_change.append(self._wake.set)
        self._thread.start()

    @property
    def backlog(self) -> int:
        follower = self.duty.worker
        position = follower.position if follower else self._stored()
        return max(0, self._store.writer.records - position)

    def close(self) -> None:
        self._stop.set()
        self._wake.set()
        self._thread.join(2)

    def _run(self) -> None:
        failures = 0
        while not self._stop.is_set():
            self._wake.clear()
            started, few = time.thread_time(), self.backlog < _GATHER_RECORDS
            try:
                follower = self.duty.take()
                worked = follower and self.backlog and self._step(follower)
            except Exception as error:
                if not failures and not self._stop.is_set():
                    log.warning("The %s has stopped, and will keep trying: %s", self.name, error)
                failures += 1
                self._stop.wait(min(30, 0.25 * 2 ** min(failures, 7)))
                continue
            failures = 0
            if not follower:
                self._stop.wait(ASK_SECONDS)
                continue
            if not worked:
                self._wake.wait(ASK_SECONDS)
            if self.backlog < _GATHER_RECORDS:
                rest = _PATIENCE * (time.thread_time() - started) if few else 0
                self._stop.wait(min(max(rest, _GATHER_SECONDS), _MAX_PATIENCE_SECONDS))
            until = time.monotonic() + _REST_SECONDS
            while self._yields() and time.monotonic() < until and not self._stop.wait(0.1):
                pass

    def _yields(self) -> bool:
        """Far behind, it keeps working, so that senders slow down before they are refused."""
        return self._pace.busy() and self.backlog < MAX_BACKLOG // 2

    def _step(self, follower: F) -> bool:
        # A short step during a burst keeps the wait of the next request short too.
        records = 1 if self._yields() else STEP_RECORDS
        with self.turn, self._pace.turn():
            if found := next_blocks(self._store, follower.position, records):
                follower.follow(found)
        return bool(found)


def next_blocks(store: Store, position: int, records: int = STEP_RECORDS) -> list[Block]:
    """One step's worth of those after `position`."""
    found, size = [], STEP_BYTES
    with store.snapshot() as db:
        for block in blocks.after(db, position):
            found.append(block)
            records, size = records - len(block.owners), size - len(block.data)
            if records <= 0 or size <= 0:
                break
    return found
