"""How many failed runs the detectors flag, how many good ones, how early, and at what cost.

    python -m bench.drift FOLDER

FOLDER holds `*.jsonl.gz`, a run on each line: `id` (source/task), `source`, `goal`, `tools`,
`steps` (the fields of `Step`) and `label.success`.

With no profile, three weights and the limit are chosen on nine folds for 1.5% false alarms.
Profiles are calibrated for each source with the shipped weights; a source with under 19 good runs
keeps the defaults. Steps still ahead are pooled over the failed runs that got a warning.
"""

import argparse
import gzip
import hashlib
import itertools
import json
import statistics
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path

from bench.drift_peers import PEERS
from bench.report import figure
from pilothouse.drift import DEFAULT_DETECTORS, Monitor, Severity, Step, Trail, calibrate
from pilothouse.drift.detectors import progress
from pilothouse.drift.trail import Weights

FOLDS = 10
#: What tuning may choose from, and the share of false alarms that it may use.
WEIGHTS = [
    Weights(repeated=repeated, restated=restated, kept=kept)
    for repeated, restated, kept in itertools.product((0.5, 1.0), (0.5, 1.0), (0.5, 0.7))
]
LIMITS = (1.25, 1.5, 1.75, 2.0, 2.5)
TUNED_FOR = 0.015


@dataclass(frozen=True, eq=False)
class Run:
    source: str
    task: str
    goal: str | None
    tools: list[str] | None
    steps: list[Step]
    succeeded: bool


#: For each run, the position of its first warning, if it got one.
Flags = dict[Run, int | None]


@dataclass(frozen=True)
class Score:
    """In percent. `ahead` pools the steps of the flagged failed runs."""

    caught: float | None
    false_alarms: float | None
    ahead: float | None

    @classmethod
    def of(cls, flags: Flags, runs: Sequence[Run]) -> Score:
        good = [run for run in runs if run.succeeded]
        hits = [
            (len(r.steps), at) for r in runs if not r.succeeded and (at := flags[r]) is not None
        ]
        return cls(
            _percent(len(hits), len(runs) - len(good)),
            _percent(sum(flags[run] is not None for run in good), len(good)),
            _percent(sum(size - 1 - at for size, at in hits), sum(size for size, _ in hits)),
        )

    def __str__(self) -> str:
        parts = ((self.caught, 1), (self.false_alarms, 1), (self.ahead, 0))
        return " / ".join("–" if value is None else f"{value:.{n}f}" for value, n in parts)


def _percent(part: int, whole: int) -> float | None:
    return 100 * part / whole if whole else None


def load(folder: Path) -> list[Run]:
    runs = []
    for path in sorted(folder.rglob("*.jsonl.gz")):
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            for record in map(json.loads, lines):
                # An id is source/task, or source/task/trial.
                task = "/".join(record["id"].split("/")[:2])
                steps = [Step(**step) for step in record["steps"]]
                about = (record["goal"], record["tools"], steps, record["label"]["success"])
                runs.append(Run(record["source"], task, *about))
    return runs


def first_warning(run: Run, monitor: Monitor) -> int | None:
    for position, step in enumerate(run.steps):
        if any(finding.severity is not Severity.INFO for finding in monitor.observe(step)):
            return position
    return None


def by_task(run: Run) -> int:
    return int.from_bytes(hashlib.sha256(run.task.encode()).digest()) % FOLDS


def by_limit(run: Run, weights: Weights) -> dict[float, int | None]:
    """The run's first warning under each limit of `no_progress`, from one replay."""
    scores: list[tuple[int, float]] = []

    def note(trail: Trail) -> None:
        scores.append((trail.last.position, progress.relative_waste(trail)))

    fixed = [each for each in DEFAULT_DETECTORS if each is not progress.no_progress]
    by_rule = first_warning(
        run, Monitor(run.goal, run.tools, None, [*fixed, note], weights=weights)
    )
    return {limit: next((at for at, s in scores if s > limit), by_rule) for limit in LIMITS}


class Tuning:
    """Chooses weights and a limit as the defaults were chosen, from whichever runs it is shown."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self._runs = runs
        self._flags: dict[tuple[Weights, float], Flags] = {}
        for weights, run in itertools.product(WEIGHTS, runs):
            for limit, at in by_limit(run, weights).items():
                self._flags.setdefault((weights, limit), {})[run] = at

    def choose(self, runs: Sequence[Run]) -> tuple[Weights, float]:
        def merit(setting: tuple[Weights, float]) -> tuple[float, float, float]:
            score = Score.of(self._flags[setting], runs)
            false_alarms = score.false_alarms or 0
            return -max(false_alarms, 100 * TUNED_FOR), score.caught or 0, -false_alarms

        return max(self._flags, key=merit)

    def held_out(self, group: Callable[[Run], Hashable]) -> Flags:
        flags: Flags = {}
        for left_out in set(map(group, self._runs)):
            chosen = self._flags[self.choose([r for r in self._runs if group(r) != left_out])]
            flags |= {run: chosen[run] for run in self._runs if group(run) == left_out}
        return flags


def with_profiles(sources: dict[str, list[Run]]) -> Flags:
    flags: Flags = {}
    for runs, fold in itertools.product(sources.values(), range(FOLDS)):
        profile = calibrate((run.steps, run.succeeded) for run in runs if by_task(run) != fold)
        for run in runs:
            if by_task(run) == fold:
                flags[run] = first_warning(run, Monitor(run.goal, run.tools, profile))
    return flags


def step_times(runs: Sequence[Run]) -> list[float]:
    """In microseconds."""
    times = []
    for run in runs:
        observe = Monitor(run.goal, run.tools).observe
        for step in run.steps:
            start = time.perf_counter_ns()
            observe(step)
            times.append((time.perf_counter_ns() - start) / 1000)
    return times


def print_table(columns: dict[str, Flags], rows: dict[str, list[Run]]) -> None:
    print("Failed runs flagged / good runs flagged / steps still ahead, in percent\n")
    print("| Source | Failed | Good | " + " | ".join(columns) + " |")
    print("|---" * (3 + len(columns)) + "|")
    for source, runs in rows.items():
        good = sum(run.succeeded for run in runs)
        cells = " | ".join(str(Score.of(flags, runs)) for flags in columns.values())
        print(f"| {source} | {len(runs) - good} | {good} | {cells} |")
    print()


def print_targets(
    name: str, flags: Flags, sources: dict[str, list[Run]], caught: float, false_alarms: float
) -> None:
    score = Score.of(flags, list(flags))
    large = [runs for runs in sources.values() if sum(run.succeeded for run in runs) >= 40]
    worst = max((Score.of(flags, runs).false_alarms or 0 for runs in large), default=0)
    figure(f"{name}: failed runs flagged", score.caught or 0, "%", at_least=caught)
    figure(f"{name}: good runs flagged", score.false_alarms or 0, "%", at_most=false_alarms)
    figure(f"{name}: steps still ahead", score.ahead or 0, "%", at_least=35)
    figure(f"{name}: good runs flagged, worst source", worst, "%", at_most=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    if not (runs := load(folder)):
        parser.error(f"There is no *.jsonl.gz file in {folder}.")
    sources = {
        name: [r for r in runs if r.source == name] for name in sorted({r.source for r in runs})
    }
    tuning = Tuning(runs)
    columns = {"No profile": tuning.held_out(by_task), "Profile": with_profiles(sources)}
    for name, rule in PEERS.items():
        columns[name] = {run: next(rule(run.steps), None) for run in runs}
    print_table(columns, sources | {"all": runs})
    shipped = {run: first_warning(run, Monitor(run.goal, run.tools)) for run in runs}
    print("As shipped, on these runs: ", Score.of(shipped, runs))
    print("Tuned without the source:  ", Score.of(tuning.held_out(lambda run: run.source), runs))
    print("Tuning on all would choose:", *tuning.choose(runs), "\n")
    print_targets("no profile", columns["No profile"], sources, caught=15, false_alarms=2)
    print_targets("profile", columns["Profile"], sources, caught=30, false_alarms=5)
    times = step_times(runs)
    figure("a step, median", statistics.median(times), "µs", at_most=50)
    figure("a step, 99th percentile", statistics.quantiles(times, n=100)[-1], "µs")


if __name__ == "__main__":
    main()
