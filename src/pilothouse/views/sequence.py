"""Calls, returns and hand-offs in the order in which they happened."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Literal

from pilothouse.store.queries.calls import Crossing, ToolRow
from pilothouse.views.graph import passages
from pilothouse.views.shape import Shape

Kind = Literal["call", "return", "handoff", "refusal", "tool"]
#: Its time, its rank among those at the same time, its kind, its two ends, and its span.
_Entry = tuple[int, int, Kind, str | None, str | None, Crossing | ToolRow]


class SequenceStep(Shape):
    kind: Kind
    #: Agents. None is outside the session. A tool call has the same at both ends.
    source: str | None
    target: str | None
    name: str
    status: str
    span_id: str
    #: For a call to an agent, the task that it is given.
    task_id: str
    time_ms: float
    #: None while it runs.
    duration_ms: float | None
    #: The agents that have a call open after this step.
    busy: list[str]


class CallSequence(Shape):
    #: In order of first appearance, over the whole session.
    participants: list[str | None]
    total: int
    #: The place of the first of `steps`.
    offset: int
    steps: list[SequenceStep]


def call_sequence(
    crossings: Sequence[Crossing], tools: Sequence[ToolRow], offset: int, limit: int
) -> CallSequence:
    entries: list[_Entry] = [(c.start_ns, 2, "tool", c.agent, c.agent, c) for c in tools]
    for caller, callee, way, span in passages(crossings):
        # Of two that start together, the one from outside comes first, and returns last.
        outer = caller is None
        entries.append((span.start_ns, 0 if outer else 1, way, caller, callee, span))
        if span.end_ns and way == "call":
            rank = -1 if span.end_ns > span.start_ns and not outer else 3 + outer
            entries.append((span.end_ns, rank, "return", callee, caller, span))
    entries.sort(key=itemgetter(0, 1))

    participants = dict.fromkeys(end for entry in entries for end in entry[3:5])
    calls: dict[str, int] = {}
    steps = []
    for at, (time_ns, _, kind, source, target, row) in enumerate(entries[: offset + limit]):
        if kind == "call":
            calls[row.agent] = calls.get(row.agent, 0) + 1
        elif kind == "return" and (left := calls.pop(row.agent) - 1):
            calls[row.agent] = left
        if at >= offset:
            steps.append(
                SequenceStep(
                    kind=kind,
                    source=source,
                    target=target,
                    name=row.name,
                    status=row.status,
                    span_id=row.span_id,
                    task_id=row.task_id if isinstance(row, Crossing) else "",
                    time_ms=time_ns / 1e6,
                    duration_ms=(row.end_ns - row.start_ns) / 1e6 if row.end_ns else None,
                    busy=list(calls),
                )
            )
    return CallSequence(
        participants=list(participants), total=len(entries), offset=offset, steps=steps
    )
