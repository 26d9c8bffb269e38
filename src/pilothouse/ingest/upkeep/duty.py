"""Work that one replica does at a time."""

from collections.abc import Callable

from pilothouse.store.store import Store

#: How often a replica asks for a duty that it does not have.
ASK_SECONDS = 1


class Duty[T]:
    """The worker is built anew each time the lease is won, so it starts from what is stored.

    A replica finds out late that it has lost a lease, so a step done twice must do no harm.
    """

    def __init__(self, store: Store, name: str, build: Callable[[], T]) -> None:
        self.lease, self._build = store.lease(name), build
        self._built: tuple[int, T] | None = None

    @property
    def worker(self) -> T | None:
        """None unless the duty is this replica's."""
        built = self._built
        return built[1] if built and self.lease.held and built[0] == self.lease.term else None

    def take(self) -> T | None:
        """The worker, if the duty is this replica's or nobody's. It blocks."""
        if self.worker is None:
            self._built = None
            if self.lease.acquire():
                self._built = self.lease.term, self._build()
        return self.worker
