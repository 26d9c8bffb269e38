"""Runs folded from their stored events, and kept, so that the next look reads only new ones."""

import threading
from collections import OrderedDict
from collections.abc import Generator
from contextlib import contextmanager

from sqlalchemy import Connection

from pilothouse.store.queries import runs
from pilothouse.views.fold import RunFold

CACHED_RUNS = 1024


class Folds:
    def __init__(self, *, keep_ended: bool = True) -> None:
        self._keep_ended = keep_ended
        self._cache: OrderedDict[int, RunFold] = OrderedDict()
        self._lock = threading.Lock()

    def forget(self) -> None:
        with self._lock:
            self._cache.clear()

    @contextmanager
    def of(
        self, db: Connection, run: int, event_count: int, *, once: bool = False
    ) -> Generator[RunFold]:
        """The fold of at least `event_count` events. It is the caller's until the block ends.

        An ended run that is wanted only `once` pushes no other out of the cache.
        """
        with self._lock:
            fold = self._cache.pop(run, None) or RunFold()
        keep_ended = self._keep_ended and (fold.count or not once)
        if fold.count < event_count:
            events = runs.events_after(db, run, fold.last_sequence)
            if fold.count + len(events) < event_count:  # Some came late, and belong earlier.
                fold, events = RunFold(), runs.events_after(db, run)
            for event in events:
                fold.apply(event)
        yield fold
        if fold.ended_ns and not keep_ended:
            return
        with self._lock:
            self._cache[run] = fold
            if len(self._cache) > CACHED_RUNS:
                self._cache.popitem(last=False)
