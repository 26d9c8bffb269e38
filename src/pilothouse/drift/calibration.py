"""Learning one agent's limits from its past runs, by conformal calibration.

If a new good run is like the n that were seen, it is as likely as any of them to be among the k
most extreme. So limits that k of them reach are passed by at most k / (n + 1) of new good runs,
whatever the runs look like. Every limit that is set, and every good run that a fixed rule warns
about, spends some of that k.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pilothouse.drift.detector import Role
from pilothouse.drift.detectors import DEFAULT_DETECTORS, progress
from pilothouse.drift.monitor import Monitor
from pilothouse.drift.profile import Profile
from pilothouse.drift.step import Step
from pilothouse.drift.trail import Trail
from pilothouse.model.drift import DriftKind, Severity

#: The chance, over the choice of past runs, that the true rate is within the one asked for.
_CONFIDENCE = 0.75
#: One failed call is never drift, even for an agent whose good runs had none.
_LEAST_WASTE = 1.0


class _Peaks:
    """The furthest that one good run went."""

    def __init__(self) -> None:
        self.waste, self.spend = 0.0, 0
        #: The highest count of each kind of fixed rule's warning.
        self.warnings: Counter[str] = Counter()

    def note(self, trail: Trail) -> None:
        self.waste = max(self.waste, progress.waste(trail))
        self.spend = trail.run.spend


def calibrate(
    runs: Iterable[tuple[Iterable[Step], bool]], false_alarm_rate: float = 0.05
) -> Profile:
    """A profile under which at most `false_alarm_rate` of the agent's good runs get a warning.

    Each run is its steps and whether it succeeded. Only good runs set limits. With fewer than
    `runs_needed` of them, the profile keeps the defaults. `Profile.bound` is what can be
    promised: it is above the rate asked for only if too many good runs repeat a failing call,
    which always warns, or show some other fault too rarely for it to be a habit.
    """
    profile = Profile(false_alarm_rate=false_alarm_rate)
    good = [_measure(steps) for steps, succeeded in runs if succeeded]
    if len(good) < runs_needed(false_alarm_rate):
        return replace(profile, good_runs=len(good))
    most = math.floor(false_alarm_rate * (len(good) + 1) + 1e-9)
    budget = max(_affordable(len(good), false_alarm_rate), min(most, 2))
    tolerated, rest = _habits(good, budget)
    left = budget - (len(good) - len(rest))
    for_spend = max(left // 3, left >= 2)
    waste = spend = None
    if rest:
        rest.sort(key=lambda run: -run.waste)
        for_waste = max(left - for_spend, 1)
        waste, rest = max(rest[for_waste - 1].waste, _LEAST_WASTE), rest[for_waste:]
    if for_spend and len(rest) >= for_spend:
        rest.sort(key=lambda run: -run.spend)
        spend, rest = rest[for_spend - 1].spend or None, rest[for_spend:]
    return replace(
        profile,
        good_runs=len(good),
        bound=(len(good) - len(rest)) / (len(good) + 1),
        waste=waste,
        spend=spend,
        usual_spend=spend and max(sorted(run.spend for run in good)[len(good) // 2], 1),
        tolerated=tolerated,
    )


def runs_needed(false_alarm_rate: float) -> int:
    """The fewest good runs from which that rate can be promised."""
    return math.ceil(1 / false_alarm_rate - 1e-9) - 1


def _measure(steps: Iterable[Step]) -> _Peaks:
    peaks = _Peaks()
    fixed = [each for each in DEFAULT_DETECTORS if each is not progress.no_progress]
    # Each on its own, since a warning that is tolerated no longer stands in for the others.
    apart = [replace(each, role=Role.INDEPENDENT) for each in fixed]
    monitor = Monitor(detectors=[*apart, peaks.note])
    for step in steps:
        for finding in monitor.observe(step):
            if finding.severity is not Severity.INFO:
                peaks.warnings[finding.kind] = max(peaks.warnings[finding.kind], finding.count)
    return peaks


def _affordable(runs: int, rate: float) -> int:
    """The highest k for which P(Binomial(runs, rate) >= k) reaches the confidence."""
    k, below = 0, 0.0
    while k < runs:
        ways = math.lgamma(runs + 1) - math.lgamma(k + 1) - math.lgamma(runs - k + 1)
        below += math.exp(ways + k * math.log(rate) + (runs - k) * math.log1p(-rate))
        if below > 1 - _CONFIDENCE:
            break
        k += 1
    return k


def _habits(good: Sequence[_Peaks], budget: int) -> tuple[dict[str, int], list[_Peaks]]:
    """The counts to tolerate, and the runs that neither set one nor get a fixed rule's warning."""
    tolerated: dict[str, int] = {}
    spent: set[_Peaks] = set()
    for kind in sorted({kind for run in good for kind in run.warnings}):
        showing = sorted(
            (run for run in good if kind in run.warnings), key=lambda run: -run.warnings[kind]
        )
        if kind != DriftKind.FAILING_LOOP and len(showing) > max(1, budget // 4):
            tolerated[str(kind)] = highest = showing[0].warnings[kind]
            # A count that two runs share would stand without either, so it costs nothing.
            showing = showing[: showing[1].warnings[kind] < highest]
        spent.update(showing)
    return tolerated, [run for run in good if run not in spent]
