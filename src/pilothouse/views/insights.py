"""How agents, tools, models or a label's values did over a period, from the roll-ups."""

from collections import defaultdict

from sqlalchemy import Connection

from pilothouse.store.queries import measures as m
from pilothouse.store.queries import rollups
from pilothouse.store.queries.rollups import (
    AGENT,
    ALL,
    CAUSE,
    GRAINS,
    MODEL,
    TOOL,
    WEIGHT,
    Cell,
    merge,
)
from pilothouse.views.shape import Shape

#: How many groups get a series, and how many causes are listed.
CHARTED, MAX_CAUSES = 5, 20
_MAX_POINTS = 90
#: In minutes.
_STEPS = (1, 5, 60, 360, 1440)
_STANDING = (ALL, CAUSE, AGENT, TOOL, MODEL)
_MINUTE_MS = 60_000


class Score(Shape):
    mean: float
    count: int


class Figures(Shape):
    """A rate or a time is None where there is nothing to work it out from."""

    #: Those that completed, failed or were cancelled.
    tasks: int
    completion_rate: float | None
    #: Model and tool calls, and those of them that failed.
    calls: int
    errors: int
    error_rate: float | None
    #: How many spans the latencies are of. The percentiles are within 2%.
    timed: int
    mean_ms: float | None
    p50_ms: float | None
    p95_ms: float | None
    input_tokens: int
    output_tokens: int
    cost_usd: float | None
    unpriced_calls: int
    #: Findings of warning or above.
    drift: int
    #: Spent waiting for people.
    wait_ms: float
    scores: dict[str, Score]


class Point(Shape):
    start_ms: float
    figures: Figures


class Group(Shape):
    name: str
    figures: Figures
    #: Only the steps in which something happened. Empty for all but the five busiest groups.
    series: list[Point]


class Cause(Shape):
    #: The error's type and message, with "…" for what differs from one time to the next.
    cause: str
    count: int
    #: The names of the spans in which it is most common.
    seen_in: list[str]


class Insights(Shape):
    #: The period, widened to whole minutes.
    since_ms: float
    until_ms: float
    #: The length of a point. Points start at multiples of it.
    step_ms: float
    overall: Group
    #: Busiest first.
    groups: list[Group]
    more_groups: bool
    causes: list[Cause]
    #: What else there is to group by, besides agent, tool and model.
    dimensions: list[str]
    #: Whether some of what is stored has yet to be counted.
    behind: bool


def figures(cell: Cell) -> Figures:
    n = defaultdict(int, cell)
    p50, p95 = m.percentiles(cell, 0.5, 0.95)
    scored = sorted(key.removeprefix(m.SCORED) for key in cell if key.startswith(m.SCORED))
    return Figures(
        tasks=n[m.TASKS],
        completion_rate=_ratio(n[m.COMPLETED], n[m.TASKS]),
        calls=n[m.CALLS],
        errors=n[m.ERRORS],
        error_rate=_ratio(n[m.ERRORS], n[m.CALLS]),
        timed=n[m.TIMED],
        mean_ms=_ratio(n[m.TIME], n[m.TIMED] * 1000),
        p50_ms=p50,
        p95_ms=p95,
        input_tokens=n[m.INPUT],
        output_tokens=n[m.OUTPUT],
        cost_usd=n[m.COST] / 1e9 if n[m.PRICED] else None,
        unpriced_calls=n[m.UNPRICED],
        drift=n[m.DRIFT],
        wait_ms=n[m.WAIT] / 1000,
        scores={
            name: Score(mean=n[m.SCORE + name] / 1e6 / count, count=count)
            for name in scored
            if (count := n[m.SCORED + name])
        },
    )


def insights(
    db: Connection, dimension: str, minutes: range, limit: int, *, behind: bool
) -> Insights:
    step = _step(len(minutes))
    names = rollups.busiest(db, dimension, minutes, limit + 1)
    causes = rollups.totals(db, CAUSE, rollups.busiest(db, CAUSE, minutes, MAX_CAUSES), minutes)
    return Insights(
        since_ms=minutes.start * _MINUTE_MS,
        until_ms=minutes.stop * _MINUTE_MS,
        step_ms=step * _MINUTE_MS,
        overall=_groups(db, ALL, [""], minutes, step)[0],
        groups=_groups(db, dimension, names[:limit], minutes, step),
        more_groups=len(names) > limit,
        causes=[_cause(name, cell) for name, cell in causes.items()],
        dimensions=[each for each in rollups.dimensions(db) if each not in _STANDING],
        behind=behind,
    )


def _groups(
    db: Connection, dimension: str, names: list[str], minutes: range, step: int
) -> list[Group]:
    points: defaultdict[str, defaultdict[int, Cell]] = defaultdict(lambda: defaultdict(dict))
    for minute, name, cell in rollups.cells(db, dimension, names[:CHARTED], minutes, coarsest=step):
        merge(points[name][minute - minute % step], cell)
    return [
        Group(
            name=name,
            figures=figures(total),
            series=[
                Point(start_ms=minute * _MINUTE_MS, figures=figures(cell))
                for minute, cell in sorted(points[name].items())
            ],
        )
        for name, total in rollups.totals(db, dimension, names, minutes).items()
    ]


def _cause(name: str, cell: Cell) -> Cause:
    places = sorted((-n, key) for key, n in cell.items() if key.startswith(m.SEEN_IN))
    seen_in = [key.removeprefix(m.SEEN_IN) for _, key in places[:3]]
    return Cause(cause=name, count=cell[WEIGHT], seen_in=seen_in)


def _step(minutes: int) -> int:
    day = GRAINS[0]
    fitting = (step for step in _STEPS if minutes <= step * _MAX_POINTS)
    return next(fitting, (minutes // (day * _MAX_POINTS) + 1) * day)


def _ratio(part: int, whole: int) -> float | None:
    return part / whole if whole else None
