"""How background work shares the interpreter with ingest and controls."""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager


class Pace:
    def __init__(
        self, busy: Callable[[], bool] = bool, steerable: Callable[[], bool] = bool
    ) -> None:
        #: Whether ingest is in a burst, and whether any run could be sent a control.
        self.busy, self.steerable = busy, steerable
        self._next, self._working = threading.Lock(), threading.Lock()

    @contextmanager
    def turn(self) -> Generator[None]:
        """Steps take turns. Side by side they are slower, and a control would wait for them all."""
        with self._next:  # Whoever has just had a turn can't take the next from one who waits.
            self._working.acquire()
        try:
            yield
        finally:
            self._working.release()
