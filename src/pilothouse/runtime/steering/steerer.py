"""Decides how much force a finding deserves."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

from pilothouse.drift import DEFAULT_DETECTORS, Detector, Monitor, Profile
from pilothouse.drift.detector import Check
from pilothouse.drift.profile import as_profile
from pilothouse.drift.stall import STALL_AFTER
from pilothouse.model.drift import DriftKind, Finding, Level, Severity
from pilothouse.model.errors import UsageError
from pilothouse.model.session import Session
lazy from pilothouse.runtime.steering.judges import LLMJudge

#: A level, or a function that chooses one.
Rung = Level | Callable[[Finding, Session], Level]

#: A lasting condition is put to the model this often, and then only recorded or escalated.
MAX_NUDGES = 2


@dataclass(frozen=True, slots=True)
class Response:
    level: Level
    #: Record the level, and do nothing.
    dry_run: bool = False


class Steerer(Protocol):
    """Both methods are called with the run's lock held, so they must be quick.

    One may also have `stall_after` and `judge`, as `DefaultSteerer` does.
    """

    def monitor(self, session: Session) -> Monitor:
        """What watches the steps of one attempt at one task."""

    def decide(self, finding: Finding, session: Session) -> Response: ...


def _nudge_then(level: Level) -> Callable[[Finding, Session], Level]:
    return lambda finding, session: (
        Level.NUDGE if session.nudges[finding.id] < MAX_NUDGES else level
    )


#: Force follows the strength of the evidence. Any other warning is nudged; info is recorded.
DEFAULT_LADDER: Mapping[DriftKind, Rung] = {
    DriftKind.TASK_FAILED: Level.ABSORB,
    DriftKind.TASK_BLOCKED: Level.ABSORB,
    DriftKind.TASK_TIMEOUT: Level.ABSORB,
    DriftKind.NEW_WORK: Level.ABSORB,
    DriftKind.PLAN_DIVERGENCE: Level.ABSORB,
    DriftKind.FAILING_LOOP: _nudge_then(Level.PAUSE_ESCALATE),
    DriftKind.RUNAWAY_DELEGATION: Level.PAUSE_ESCALATE,
    # It is over by the time that a model could read of it.
    DriftKind.STALL: Level.OBSERVE,
}
_ANY_WARNING = _nudge_then(Level.OBSERVE)


class DefaultSteerer:
    """`ladder` replaces rungs of `DEFAULT_LADDER`. In "observe" mode it only records.

    `profile`, `detectors` and `tools` are for its `Monitor`. A run is stalled after `stall_after`
    seconds of silence; None means never.
    """

    def __init__(
        self,
        *,
        mode: Literal["steer", "observe"] = "steer",
        ladder: Mapping[DriftKind, Rung] | None = None,
        profile: Profile | str | os.PathLike[str] | None = None,
        detectors: Iterable[Detector | Check] = DEFAULT_DETECTORS,
        tools: Collection[str] | None = None,
        stall_after: float | None = STALL_AFTER,
        judge: LLMJudge | None = None,
    ) -> None:
        if mode not in ("steer", "observe"):
            raise UsageError(f"mode is {mode!r}; it must be 'steer' or 'observe'.")
        if stall_after is not None and not stall_after > 0:
            raise UsageError(f"stall_after is {stall_after}; it must be above 0, or None.")
        if judge is not None and not isinstance(judge, LLMJudge):
            raise UsageError(f"judge is {judge!r}. Pass judge=LLMJudge(call_llm).")
        self.stall_after, self.judge = stall_after, judge
        self._watching = (tools, as_profile(profile), tuple(detectors))
        Monitor(None, *self._watching)  # Misuse shows here, where the ladder would only log it.
        self._observe_only = mode == "observe"
        self._ladder = dict(ladder or {})

    def monitor(self, session: Session) -> Monitor:
        return Monitor(session.input, *self._watching)

    def decide(self, finding: Finding, session: Session) -> Response:
        rung = self._ladder.get(finding.kind)
        if rung is None:
            info = finding.severity is Severity.INFO
            rung = Level.OBSERVE if info else DEFAULT_LADDER.get(finding.kind, _ANY_WARNING)
        level = Level(rung(finding, session) if callable(rung) else rung)
        return Response(level, dry_run=self._observe_only and level is not Level.OBSERVE)
