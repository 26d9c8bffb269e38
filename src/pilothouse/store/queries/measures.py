"""The names of the measures in a cell. They are stored, so none may change its meaning."""

import math

from pilothouse.store.queries.rollups import Cell

#: Finished model and tool calls, and those of them that failed.
CALLS, ERRORS = "calls", "errors"
TASKS, COMPLETED, DRIFT = "tasks", "done", "drift"
INPUT, OUTPUT = "in", "out"
#: In billionths of a dollar, with how many calls had a price and how many had none.
COST, PRICED, UNPRICED = "cost", "priced", "unpriced"
#: How many spans were timed, their microseconds, and the microseconds of waits for people.
TIMED, TIME, WAIT = "timed", "time", "wait"
#: Before a score's name: how many there were, and their sum in millionths.
SCORED, SCORE = "scored:", "score:"
#: Before the name of a span in which a cause showed.
SEEN_IN = "at:"

# A measure that is a number counts the durations within 2% of this ratio to that power.
_RATIO = 1.04
_PER_LOG = 1 / math.log(_RATIO)


def timing(micros: list[int]) -> Cell:
    cell = {TIMED: len(micros), TIME: sum(micros)}
    for each in micros:
        step = str(round(math.log(each or 1) * _PER_LOG))
        cell[step] = cell.get(step, 0) + 1
    return cell


def percentiles(cell: Cell, *shares: float) -> list[float | None]:
    """In milliseconds, by nearest rank. `shares` must be in rising order."""
    if not (timed := cell.get(TIMED)):
        return [None] * len(shares)
    steps = iter(sorted(int(measure) for measure in cell if measure.isdecimal()))
    found: list[float | None] = []
    step = seen = 0
    for share in shares:
        while seen < share * timed:
            step = next(steps)
            seen += cell[str(step)]
        found.append((cell.get(TIME, 0) if timed == 1 else _RATIO**step) / 1000)
    return found
