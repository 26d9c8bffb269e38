"""Tells child processes which tools this one's active runs would hold, so that they refuse them.

A pool may have been started before the run, so a child inherits only the name of a file. The file
lists the patterns, and is there only while a run has any.

A pool, or the fork server that makes the workers of all later pools, may be older even than this
module. Its workers inherit no name, and work one out from what `multiprocessing` gives them.
"""

import logging
import os
import sys
import threading
from collections.abc import Iterable
from pathlib import Path
lazy import hashlib
lazy import multiprocessing
lazy import tempfile

import orjson

from pilothouse.model.ids import new_id

#: The names of the files of a process and of all its ancestors.
_VARIABLE = "PILOTHOUSE_HOLDS"

logger = logging.getLogger("pilothouse")


class Holds:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._by_run: dict[str, list[str]] = {}
        self._listed: set[str] = set()
        self._name, self._ancestors = new_id(), os.environ.get(_VARIABLE, "").split()
        os.environ[_VARIABLE] = " ".join([*self._ancestors, self._name])
        self._may_have_workers = _uses_multiprocessing()

    def add(self, run_id: str, rules: Iterable[object]) -> None:
        """A function can't be sent along, and might hold any tool."""
        with self._lock:
            self._by_run[run_id] = [rule if isinstance(rule, str) else "*" for rule in rules]
            self._publish()

    def remove(self, run_id: str) -> None:
        with self._lock:
            self._by_run.pop(run_id, None)
            self._publish()

    def inherited(self) -> list[str]:
        """The patterns of the runs that are active in this process's ancestors."""
        patterns, names = [], self._ancestors
        if _uses_multiprocessing() and (parent := multiprocessing.parent_process()):
            names = [*names, _name_for_workers(parent.pid)]
        for name in names:
            try:
                patterns += orjson.loads(_path(name).read_bytes())
            except FileNotFoundError:
                continue
        return patterns

    def _publish(self) -> None:
        patterns = {pattern for listed in self._by_run.values() for pattern in listed}
        if patterns == self._listed:
            return
        names = [self._name]
        if self._may_have_workers:
            names.append(_name_for_workers(os.getpid()))
        try:
            for name in names:
                if patterns:
                    draft = _path(new_id())
                    draft.write_bytes(orjson.dumps([*patterns]))
                    draft.replace(_path(name))
                else:
                    _path(name).unlink(missing_ok=True)
            self._listed = patterns
        except OSError as error:
            logger.warning("Child processes can't be told which tools need approval: %s", error)


def _uses_multiprocessing() -> bool:
    return "multiprocessing" in sys.modules


def _name_for_workers(pid: int | None) -> str:
    """The key that a process shares with its workers tells it from an earlier one with its id."""
    return f"{pid}-{hashlib.sha256(multiprocessing.current_process().authkey).hexdigest()[:8]}"


def _path(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"pilothouse-holds-{name}")


HOLDS = Holds()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=HOLDS.reset)
