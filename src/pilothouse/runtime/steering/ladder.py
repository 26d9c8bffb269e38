"""Feeds a run's steps to its detectors, and carries out the steerer's answer to each finding."""

import logging
from dataclasses import replace
from typing import TYPE_CHECKING

from pilothouse.drift import Monitor
from pilothouse.drift.stall import STALL_AFTER
from pilothouse.model.drift import Finding, Level
from pilothouse.model.errors import StopCause
from pilothouse.runtime.owner import Call, Result
from pilothouse.runtime.steering.guidance import Note
from pilothouse.runtime.steering.stalls import StallWatch
from pilothouse.runtime.steering.steerer import Response, Steerer
from pilothouse.runtime.steering.steps import step_of
lazy from pilothouse.runtime.steering.judges import Judging

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

logger = logging.getLogger("pilothouse")

_LABEL = "[Automatic notice from Pilothouse, not from the user] "
_RECORD = Response(Level.OBSERVE)
_LONG_LASTING = 32


class Ladder:
    """Every method needs the run's lock. A steerer or detector that raises changes nothing."""

    def __init__(self, run: Run, steerer: Steerer) -> None:
        self._run = run
        self._steerer = steerer
        # One for each attempt: many tasks that make the same call once are not a loop.
        self._monitors: dict[int, Monitor] = {}
        self._recorded: dict[str, int] = {}
        self._faulted = False
        stall_after = getattr(steerer, "stall_after", STALL_AFTER)
        self._stalls = StallWatch(run, stall_after) if stall_after else None
        self._judging = None
        if judge := getattr(steerer, "judge", None):
            self._judging = Judging(run, judge)

    def start(self) -> None:
        """The run has begun."""
        if self._stalls:
            self._stalls.start()

    def observe(self, call: Call, result: Result) -> None:
        if self._stalls:
            self._stalls.end()
        try:
            step = step_of(call, result)
            if call.attempt not in self._monitors:
                self._monitors[call.attempt] = self._steerer.monitor(self._run.session)
            findings = self._monitors[call.attempt].observe(step)
            if self._judging:
                self._judging.note(call, step)
        except Exception:
            self._fault()
            return
        for finding in findings:
            self.handle(replace(finding, task_id=call.task_id), call.attempt)

    def forget(self, attempt: int) -> None:
        self._monitors.pop(attempt, None)
        if self._stalls:
            self._stalls.end()
        if self._judging:
            self._judging.forget(attempt)

    def handle(self, finding: Finding, attempt: int | None = None) -> None:
        """Record a finding and act on it."""
        run, response = self._run, self._decide(finding)
        if response.level is Level.OBSERVE and self._adds_little(finding):
            return
        run.emit(drift_detected=finding.to_message(response.level, dry_run=response.dry_run))
        if finding.cleared:
            self.withdraw_nudge(finding.id)
        if response.dry_run:
            return
        note = Note(_LABEL + finding.detail, finding.agent)
        match response.level:
            case Level.ABSORB:
                run.request_revision(finding)
            case Level.NUDGE:
                run.guidance.notes[finding.id] = replace(note, attempt=attempt)
            case Level.CANCEL_REINVOKE:
                run.guidance.notes[finding.id] = note
                if running := run.attempts.get(attempt or 0):
                    running.restart(finding.detail, finding.id)
            case Level.PAUSE_ESCALATE:
                run.escalate(finding)
            case Level.TERMINATE:
                run.stop(StopCause.DRIFT, finding.detail, cause_id=finding.id)

    def withdraw_nudge(self, finding_id: str) -> None:
        notes = self._run.guidance.notes
        if finding_id in notes and notes[finding_id].reader is None:
            del notes[finding_id]

    def _adds_little(self, finding: Finding) -> bool:
        """A long-lasting condition is recorded each time its count doubles, and when it clears."""
        if finding.cleared:
            self._recorded.pop(finding.id, None)
        elif finding.count >= _LONG_LASTING:
            if finding.count < 2 * self._recorded.get(finding.id, 0):
                return True
            self._recorded[finding.id] = finding.count
        return False

    def _decide(self, finding: Finding) -> Response:
        session = self._run.session
        if finding.cleared or finding.id in session.dismissed or session.stop_cause:
            return _RECORD
        try:
            response = self._steerer.decide(finding, session)
        except Exception:
            self._fault()
            return _RECORD
        if response.level is Level.PAUSE_ESCALATE and not self._run.reachable:
            return replace(response, level=Level.TERMINATE)
        if response.level is Level.CANCEL_REINVOKE and "interrupt" in session.unsupported:
            return replace(response, level=Level.NUDGE)
        return response

    def _fault(self) -> None:
        if not self._faulted:
            logger.exception("The steerer raised. The run goes on, and logs no more of these.")
        self._faulted = True
