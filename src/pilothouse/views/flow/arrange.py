"""Puts tool calls in order: repeats fold, parallel work forks, and too much is summarised."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf
from operator import attrgetter

from pilothouse.store.queries.calls import FAILED, OPEN, ToolRow

#: The most branches of one fork.
WIDEST = 12
#: A summary keeps this many steps at each end, and at most this many failures between them.
_ENDS, _FAILURES = 15, 10
#: Some SDKs round times to this, so calls that follow each other can seem to overlap.
_CLOCK_NS = 10**6

_likeness = attrgetter("name", "agent", "status")


@dataclass(slots=True)
class Repeat:
    """One call, or several in a row of the same tool, agent and status."""

    calls: list[ToolRow]


@dataclass(slots=True)
class Gap:
    """Calls that are only counted."""

    calls: list[ToolRow]


@dataclass(slots=True)
class Fork:
    branches: list[list[Step]]


Step = Repeat | Gap | Fork
_Span = tuple[int, str]


@dataclass(slots=True)
class _Stretch:
    """The tool calls at or under one span, from the first one's start to the last one's end."""

    start: int
    end: float
    agent: str
    steps: list[Step]


def arrange(calls: Sequence[ToolRow], parents: Mapping[_Span, str]) -> list[Step]:
    """`calls` are in order of start. Those under one span stay together, in one branch."""
    own = {(call.trace, call.span_id): call for call in calls}
    parents = {**parents, **{span: call.parent_id for span, call in own.items()}}
    children: dict[_Span | None, list[_Span]] = defaultdict(list)
    for span, parent_id in parents.items():
        parent = (span[0], parent_id)
        children[parent if parent in parents else None].append(span)
    downward = list(children[None])
    for span in downward:
        downward += children.get(span, ())

    stretches: dict[_Span, _Stretch] = {}
    for span in reversed(downward):
        inner = [stretches.pop(child) for child in children.get(span, ()) if child in stretches]
        if call := own.get(span):
            end = inf if call.status in OPEN else max(call.start_ns, call.end_ns)
            stretch = _Stretch(call.start_ns, end, call.agent, [Repeat([call])])
            if inner:
                _extend(stretch, _combine(inner))
            stretches[span] = stretch
        elif inner:
            stretches[span] = _combine(inner)
    roots = [stretches[span] for span in children[None] if span in stretches]
    return _combine(roots).steps if roots else []


def _combine(stretches: list[_Stretch]) -> _Stretch:
    """One after another, with a fork wherever they overlap."""
    stretches.sort(key=lambda stretch: (stretch.start, _first(stretch.steps).span_id))
    whole = _Stretch(stretches[0].start, 0, stretches[0].agent, [])
    branches: list[_Stretch] = []
    busy_until = 0.0
    for stretch in stretches:
        free_by = stretch.start + int(min(_CLOCK_NS, (stretch.end - stretch.start) / 2))
        if branches and busy_until <= free_by:
            _extend(whole, _forked(branches))
            branches = []
        free = [branch for branch in branches[:WIDEST] if branch.end <= free_by]
        if free:
            _extend(min(free, key=lambda branch: branch.agent != stretch.agent), stretch)
        else:
            branches.append(stretch)
        busy_until = max(busy_until, stretch.end)
    _extend(whole, _forked(branches))
    return whole


def _forked(branches: list[_Stretch]) -> _Stretch:
    first = branches[0]
    if len(branches) == 1:
        return first
    ways = _narrowed([branch.steps for branch in branches])
    steps: list[Step] = [Fork(ways)] if len(ways) > 1 else ways[0]
    return _Stretch(first.start, max(branch.end for branch in branches), first.agent, steps)


def _narrowed(ways: list[list[Step]]) -> list[list[Step]]:
    """In too wide a fork, like calls fold side by side, and what still does not fit is counted."""
    if len(ways) <= WIDEST:
        return ways
    kept: list[list[Step]] = []
    alike: dict[object, Repeat] = {}
    for way in ways:
        step = way[0]
        if len(way) == 1 and isinstance(step, Repeat):
            twin = alike.setdefault(_likeness(step.calls[0]), step)
            if twin is not step:
                twin.calls += step.calls
                continue
        kept.append(way)
    if len(kept) > WIDEST:
        rest = (call for way in kept[WIDEST - 1 :] for leaf in leaves(way) for call in leaf.calls)
        kept[WIDEST - 1 :] = [[Gap(sorted(rest))]]
    return kept


def _extend(stretch: _Stretch, following: _Stretch) -> None:
    steps, added = stretch.steps, following.steps
    last, first = steps[-1] if steps else None, added[0]
    if (
        isinstance(last, Repeat)
        and isinstance(first, Repeat)
        and _likeness(last.calls[0]) == _likeness(first.calls[0])
    ):
        last.calls += first.calls
        added = added[1:]
    steps += added
    stretch.end = max(stretch.end, following.end)


def _first(steps: list[Step]) -> ToolRow:
    step = steps[0]
    while isinstance(step, Fork):
        step = step.branches[0][0]
    return step.calls[0]


def _walk(steps: Iterable[Step]) -> Iterator[Step]:
    stack = list(steps)[::-1]
    while stack:
        yield (step := stack.pop())
        if isinstance(step, Fork):
            stack += (inner for branch in step.branches[::-1] for inner in branch[::-1])


def leaves(steps: Iterable[Step]) -> list[Repeat | Gap]:
    return [step for step in _walk(steps) if not isinstance(step, Fork)]


def size(steps: Iterable[Step]) -> int:
    """How many states they take. A fork takes two."""
    return sum(2 if isinstance(step, Fork) else 1 for step in _walk(steps))


def summarise(calls: list[ToolRow]) -> list[Step]:
    """In order of start, with no forks: the first steps, the last, and failures between them."""
    head = list(_repeats(calls, _ENDS))
    start = sum(len(repeat) for repeat in head)
    tail = [repeat[::-1] for repeat in _repeats(calls[start:][::-1], _ENDS)][::-1]
    middle = calls[start : len(calls) - sum(len(repeat) for repeat in tail)]

    steps: list[Step] = [Repeat(repeat) for repeat in head]
    failures = [at for at, call in enumerate(middle) if call.status in FAILED]
    done = 0
    for at in failures[:: -(-len(failures) // _FAILURES) or 1]:
        if at >= done:
            [repeat] = _repeats(middle[at:], 1)
            steps += [Gap(middle[done:at]), Repeat(repeat)] if at > done else [Repeat(repeat)]
            done = at + len(repeat)
    if done < len(middle):
        steps.append(Gap(middle[done:]))
    return steps + [Repeat(repeat) for repeat in tail]


def _repeats(calls: list[ToolRow], most: int) -> Iterator[list[ToolRow]]:
    for _, (_, alike) in zip(range(most), groupby(calls, _likeness), strict=False):
        yield list(alike)
