"""Notices that a run has gone silent. It reads the run's own clock, so it costs a call nothing."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING

from pilothouse.drift.stall import stall
from pilothouse.model.drift import Finding

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run


class StallWatch:
    """Every method needs the run's lock. Time on hold for people is not silence."""

    def __init__(self, run: Run, seconds: float) -> None:
        self._run, self._seconds = run, seconds
        #: The stall that the run is in.
        self._finding: Finding | None = None

    def start(self) -> None:
        self._run.after_running(self._seconds, self._look)

    def end(self) -> None:
        """Something has finished."""
        if finding := self._finding:
            self._finding = None
            self._run.ladder.handle(replace(finding, cleared=True))
            self.start()

    def _look(self) -> None:
        run, session = self._run, self._run.session
        left = self._seconds - (time.time_ns() - session.updated_ns) / 1e9
        if left > 0:
            run.after_running(left, self._look)
            return
        call = next(reversed(session.open_calls.values()), None)
        if call:
            found = stall(self._seconds, waiting_on=call.tool, span_id=call.call_id)
            self._finding = replace(found, task_id=call.task_id)
        else:
            self._finding = stall(self._seconds)
        run.ladder.handle(self._finding)
