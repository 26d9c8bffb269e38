"""Watches the steps of one run as they happen."""

import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

from pilothouse.drift.detector import AGENT_STEPS, Check, Detector, Role, Signal
from pilothouse.drift.detectors import DEFAULT_DETECTORS
from pilothouse.drift.profile import Profile, as_profile
from pilothouse.drift.stall import stall
from pilothouse.drift.step import Step
from pilothouse.drift.text import words
from pilothouse.drift.trail import Shared, Trail, Weights
from pilothouse.model.drift import Finding, Severity
from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id

#: Past this many agents, the one heard from longest ago is forgotten.
MAX_AGENTS = 256

_WEIGHTS = Weights()

#: Open findings, by the agent that they are about (None for the run) and by detector.
_Open = dict[str | None, dict[Detector, Finding]]


class Monitor:
    """Turns steps into findings: online, with no look-ahead, in bounded memory. Not thread-safe.

    `tools` are the declared tools' names, if known. `profile` is from `calibrate`, or the path
    of its file. `detectors` may hold plain functions from a `Trail` to a `Signal` or None.
    """

    def __init__(
        self,
        goal: str | None = None,
        tools: Collection[str] | None = None,
        profile: Profile | str | os.PathLike[str] | None = None,
        detectors: Iterable[Detector | Check] = DEFAULT_DETECTORS,
        *,
        weights: Weights = _WEIGHTS,
    ) -> None:
        if isinstance(tools, str):
            raise UsageError(f"tools is the string {tools!r}; give a list of names.")
        self._run = Shared(goal, tools, as_profile(profile), weights)
        self._detectors = _by_kind(tuple(detectors))
        self._trails: dict[str, Trail] = {}
        self._open: _Open = {}
        self._stall: Finding | None = None
        self._position = -1

    def observe(self, step: Step) -> list[Finding]:
        """The findings that this step raises, adds to or clears."""
        self._position += 1
        findings = [replace(self._stall, cleared=True)] if self._stall else []
        self._stall = None
        if step.kind == "user":
            self._hear(step, findings)
        elif step.kind in AGENT_STEPS:
            trail = self._trail(step.agent, findings)
            trail.add(step, self._position)
            for detector in self._detectors[step.kind, trail.troubled or bool(self._open)]:
                signal = detector.check(trail)
                if signal or self._open:
                    self._update(detector, step.agent, signal, findings)
        return findings

    def silence(
        self, seconds: float, *, agent: str = "", waiting_on: str = "", span_id: str = ""
    ) -> list[Finding]:
        """Say that no step has ended for too long. Whoever has the clock decides how long that is.

        It gives one finding for each silence, which the next step clears.
        """
        if self._stall:
            return []
        self._stall = stall(seconds, agent=agent, waiting_on=waiting_on, span_id=span_id)
        return [self._stall]

    def _trail(self, agent: str, findings: list[Finding]) -> Trail:
        trail = self._trails.pop(agent) if agent in self._trails else Trail(self._run)
        self._trails[agent] = trail
        if len(self._trails) > MAX_AGENTS:
            oldest = next(iter(self._trails))
            del self._trails[oldest]
            for detector in list(self._open.get(oldest, ())):
                self._clear(detector, oldest, findings)
        return trail

    def _hear(self, step: Step, findings: list[Finding]) -> None:
        """After the user has spoken, nobody is stuck until they show it anew."""
        run = self._run
        run.vocabulary.learn(words(step.output or ""))
        run.news_at, run.chain = self._position, 0
        for trail in self._trails.values():
            trail.forgive(self._position)
        for about in list(self._open):
            self._clear_stuck(about, findings)

    def _update(
        self, detector: Detector, agent: str, signal: Signal | None, findings: list[Finding]
    ) -> None:
        about = None if detector.whole_run else agent
        standing = self._open[about].get(detector) if about in self._open else None
        if signal is None:
            if standing:
                self._clear(detector, about, findings)
            return
        if not self._is_news(signal, standing):
            return
        if detector.role is Role.SYMPTOM and self._explained(agent, detector):
            return
        if detector.role is Role.PROOF and not standing:
            self._clear_stuck(about, findings)
        positions = tuple([mark.position for mark in signal.evidence])
        finding = Finding(
            id=standing.id if standing else new_id(),
            kind=signal.kind,
            severity=signal.severity,
            detail=f"{signal.detail} ({_name_steps(positions)}).",
            agent=about or "",
            count=signal.count,
            steps=positions,
            span_ids=tuple([mark.span_id for mark in signal.evidence if mark.span_id]),
        )
        self._open.setdefault(about, {})[detector] = finding
        findings.append(finding)

    def _is_news(self, signal: Signal, standing: Finding | None) -> bool:
        if not signal.evidence or signal.evidence[-1].position != self._position:
            return False
        profile = self._run.profile
        if profile and signal.count <= profile.tolerated.get(signal.kind, 0):
            return False
        return standing is None or signal.count > standing.count

    def _explained(self, agent: str, asking: Detector) -> bool:
        """Whether another detector has already warned that this agent, or the run, is stuck."""
        return any(
            other is not asking
            and other.role is not Role.INDEPENDENT
            and finding.severity is not Severity.INFO
            for about in (agent, None)
            for other, finding in self._open.get(about, {}).items()
        )

    def _clear_stuck(self, about: str | None, findings: list[Finding]) -> None:
        for detector in list(self._open.get(about, ())):
            if detector.role is not Role.INDEPENDENT:
                self._clear(detector, about, findings)

    def _clear(self, detector: Detector, about: str | None, findings: list[Finding]) -> None:
        findings.append(replace(self._open[about].pop(detector), cleared=True))
        if not self._open[about]:
            del self._open[about]


@lru_cache(maxsize=16)
def _by_kind(detectors: tuple[Detector | Check, ...]) -> dict[tuple[str, bool], list[Detector]]:
    """By the kind of step, and by whether there is trouble."""
    made = [each if isinstance(each, Detector) else Detector(each) for each in detectors]
    return {
        (kind, trouble): [d for d in made if kind in d.after and (trouble or not d.in_trouble)]
        for kind in AGENT_STEPS
        for trouble in (False, True)
    }


def _name_steps(positions: Sequence[int]) -> str:
    if len(positions) == 1:
        return f"step {positions[0]}"
    if positions[-1] - positions[0] == len(positions) - 1 > 1:
        return f"steps {positions[0]} to {positions[-1]}"
    return "steps " + ", ".join(map(str, positions))
