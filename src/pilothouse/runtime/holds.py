"""Tells child processes which tools this one's active runs would hold, so that they refuse them.

A pool may have been started before the run, so a child inherits only the name of a file. The file
lists the patterns, and is there only while a run has any.
"""

import logging
import os
import threading
from collections.abc import Iterable
from pathlib import Path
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
        patterns = []
        for name in self._ancestors:
            try:
                patterns += orjson.loads(_path(name).read_bytes())
            except FileNotFoundError:
                continue
        return patterns

    def _publish(self) -> None:
        patterns = {pattern for listed in self._by_run.values() for pattern in listed}
        if patterns == self._listed:
            return
        try:
            if patterns:
                draft = _path(new_id())
                draft.write_bytes(orjson.dumps([*patterns]))
                draft.replace(_path(self._name))
            else:
                _path(self._name).unlink(missing_ok=True)
            self._listed = patterns
        except OSError as error:
            logger.warning("Child processes can't be told which tools need approval: %s", error)


def _path(name: str) -> Path:
    return Path(tempfile.gettempdir(), f"pilothouse-holds-{name}")


HOLDS = Holds()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=HOLDS.reset)
