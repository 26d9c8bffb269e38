"""Work that follows behind ingest, reading the stored blocks in order from where it left off."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Protocol

from pilothouse.store import blocks
from pilothouse.store.blocks import Block
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

#: A follower is given about this much at a time.
STEP_RECORDS, STEP_BYTES = 4096, 2**20
#: While ingest is busy, a follower rests for this many times as long as it works, up to a
#: limit in seconds.
_YIELD_FACTOR, _MAX_REST = 60, 5
#: Small writes are left to gather, so that each is not a step of its own.
_GATHER_SECONDS, _GATHER_RECORDS = 0.1, 512


class Follower(Protocol):
    @property
    def position(self) -> int:
        """The key of the last block that it has dealt with. It must last across restarts."""

    def follow(self, found: list[Block]) -> None:
        """Deal with at least the first, and move `position`. If it raises, they come again."""


class Following:
    """Runs one follower on its own thread."""

    def __init__(
        self, name: str, store: Store, follower: Follower, busy: Callable[[], bool]
    ) -> None:
        self.name = name
        #: Held during each step. Take it to know that no block is being read.
        self.turn = threading.Lock()
        self._store, self._follower, self._busy = store, follower, busy
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"pilothouse-{name}", daemon=True)
        store.writer.on_change.append(self._wake.set)
        self._thread.start()

    @property
    def backlog(self) -> int:
        return max(0, self._store.writer.records - self._follower.position)

    def close(self) -> None:
        self._stop.set()
        self._wake.set()
        self._thread.join(2)

    def _run(self) -> None:
        failures = 0
        while not self._stop.is_set():
            self._wake.clear()
            started = time.thread_time()
            try:
                worked = self.backlog and self._step()
            except Exception as error:
                if not failures and not self._stop.is_set():
                    log.warning("The %s has stopped, and will keep trying: %s", self.name, error)
                failures += 1
                self._stop.wait(min(30, 0.25 * 2 ** min(failures, 7)))
                continue
            failures = 0
            if not worked:
                self._wake.wait()
            if self.backlog < _GATHER_RECORDS:
                self._stop.wait(_GATHER_SECONDS)
            rest = (time.thread_time() - started) * _YIELD_FACTOR if worked else _MAX_REST
            until = time.monotonic() + min(rest, _MAX_REST)
            while self._busy() and time.monotonic() < until and not self._stop.wait(0.02):
                pass

    def _step(self) -> bool:
        found: list[Block] = []
        # A short step during a burst keeps the wait of the next request short too.
        records, size = 1 if self._busy() else STEP_RECORDS, STEP_BYTES
        with self.turn:
            with self._store.snapshot() as db:
                for block in blocks.after(db, self._follower.position):
                    found.append(block)
                    records, size = records - len(block.owners), size - len(block.data)
                    if records <= 0 or size <= 0:
                        break
            if found:
                self._follower.follow(found)
        return bool(found)
