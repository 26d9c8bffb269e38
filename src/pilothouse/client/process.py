"""Keeps clients right when their process forks or ends."""

import atexit
import os
import sys
import threading
import time
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet
lazy from multiprocessing.util import Finalize


class Resident(Protocol):
    def _forked(self) -> None:
        """This is now a child, in which the parent's threads and sockets must not be used."""

    def _exiting(self) -> None: ...


class Process:
    def __init__(self) -> None:
        #: Held while importing or encoding, so that no child inherits either half done.
        self.unforkable = threading.RLock()
        self.residents: WeakSet[Resident] = WeakSet()
        #: When the exit handler began, by `time.monotonic`.
        self.exiting_since: float | None = None
        #: Exit handlers have run, so nothing will be flushed again.
        self.exited = False
        self._is_fork = False
        self._has_forked = False
        self._hooked_worker = 0
        atexit.register(self._exit)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._before_fork,
                after_in_parent=self._after_fork_in_parent,
                after_in_child=self._after_fork_in_child,
            )

    @property
    def may_vanish(self) -> bool:
        """Whether to expect an end with no exit handlers, as a pool gives its workers."""
        return self._is_fork or self.exited or _in_multiprocessing_worker()

    @property
    def may_have_workers(self) -> bool:
        return self._has_forked or "multiprocessing.process" in sys.modules

    def hook_worker_exit(self) -> None:
        """multiprocessing skips `atexit`, and has exit handlers of its own."""
        if _in_multiprocessing_worker() and self._hooked_worker != os.getpid():
            self._hooked_worker = os.getpid()
            Finalize(None, self._exit, exitpriority=0)

    def _exit(self) -> None:
        self.exiting_since = time.monotonic()
        for resident in list(self.residents):
            resident._exiting()
        self.exited = True

    def _before_fork(self) -> None:
        # With a limit, because the holder may need a module that the forking thread is importing.
        self.unforkable.acquire(timeout=10)

    def _after_fork_in_parent(self) -> None:
        self._has_forked = True
        with suppress(RuntimeError):
            self.unforkable.release()

    def _after_fork_in_child(self) -> None:
        self.unforkable = threading.RLock()
        self._is_fork, self._has_forked = True, False
        for resident in list(self.residents):
            resident._forked()


def _in_multiprocessing_worker() -> bool:
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    return parent_process is not None and parent_process() is not None


process = Process()
