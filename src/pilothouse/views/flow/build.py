"""From a session's tool calls to its flow."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any

from pilothouse.model.spans import SpanStatus
from pilothouse.model.text import counted, duration, shorten, to_json
from pilothouse.otlp.normal import Content
from pilothouse.store.queries.calls import FAILED, OPEN, ToolRow
from pilothouse.views.flow import mermaid
from pilothouse.views.flow.arrange import (
    Fork,
    Gap,
    Repeat,
    Step,
    arrange,
    leaves,
    size,
    summarise,
)
from pilothouse.views.flow.shapes import Flow, FlowMetadata, FlowState
from pilothouse.views.sessions import SessionSummary

#: Past either of these, a flow is summarised.
MAX_CALLS, MAX_STATES = 2000, 200
#: A repeat shows the arguments of this many calls, and a call this many of its arguments.
_SHOWN = 3
#: Lines are cut to the first of these lengths at which a summary fits Mermaid's limit.
_WIDTHS = (72, 24, 8)

type ReadContent = Callable[[Sequence[ToolRow]], Iterable[tuple[ToolRow, Content]]]


def flow(
    session: SessionSummary,
    latest_ms: float,
    calls: list[ToolRow],
    ancestry: Callable[[], Mapping[tuple[int, str], str]],
    read: ReadContent,
) -> Flow:
    """`calls` are in order of start. Only the content that is shown is `read`."""
    elapsed_ms = max(0.0, (session.ended_ms or latest_ms) - session.started_ms)
    ended = session.ended_ms is not None
    steps = arrange(calls, ancestry()) if len(calls) <= MAX_CALLS else None
    whole = [(steps, _WIDTHS[0])] if steps is not None and size(steps) <= MAX_STATES else []
    for given, width in (*whole, *((None, width) for width in _WIDTHS)):
        steps = summarise(calls) if given is None else given
        summary = _summary(len(calls), steps, forked=given is not None)
        states = _Writer(steps, read, width).states(session, elapsed_ms)
        if mermaid.fits(diagram := mermaid.diagram(states, ended=ended, summary=summary)):
            break
    statuses = Counter(map(attrgetter("status"), calls))
    metadata = FlowMetadata(
        session_id=session.id,
        benchmark_id=session.labels.get("benchmark_id"),
        state_count=sum(state.kind not in ("fork", "join") for state in states),
        tool_count=len(calls),
        failed_count=sum(statuses[status] for status in FAILED),
        execution_time_ms=round(elapsed_ms),
        summary=summary,
    )
    return Flow(session_id=session.id, diagram=diagram, metadata=metadata, states=states)


def _summary(total: int, steps: list[Step], *, forked: bool) -> str | None:
    hidden = sum(len(leaf.calls) for leaf in leaves(steps) if isinstance(leaf, Gap))
    notes = [f"{hidden:,} of {total:,} calls are only counted."] if hidden else []
    if not forked:
        notes.append("Parallel calls are listed in order of start.")
    return " ".join(("Summarised.", *notes)) if notes else None


def _sample(calls: list[ToolRow]) -> list[ToolRow]:
    return calls if len(calls) <= _SHOWN else [*calls[: _SHOWN - 1], calls[-1]]


class _Writer:
    def __init__(self, steps: list[Step], read: ReadContent, width: int) -> None:
        repeats = [leaf for leaf in leaves(steps) if isinstance(leaf, Repeat)]
        self._steps, self._width = steps, width
        self._name_agents = len({repeat.calls[0].agent for repeat in repeats}) > 1
        self._states: list[FlowState] = []
        # Payloads can be large, so only their one line is kept.
        self._said = {
            call: (self._arguments(content.arguments), self._error(content))
            for call, content in read([c for repeat in repeats for c in _sample(repeat.calls)])
        }

    def states(self, session: SessionSummary, elapsed_ms: float) -> list[FlowState]:
        prompt = [self._line(session.title, 2)] if session.title != session.id else []
        last = self._series(self._steps, self._add([], kind="prompt", title="Start", lines=prompt))
        title, took = session.status.capitalize(), duration(elapsed_ms) if session.ended_ms else ""
        self._add([last], kind="outcome", title=title, status=session.status, footer=took)
        return self._states

    def _add(self, after: list[str], **fields: Any) -> str:
        self._states.append(FlowState(id=f"s{len(self._states)}", after=after, **fields))
        return self._states[-1].id

    def _series(self, steps: list[Step], last: str) -> str:
        for step in steps:
            if isinstance(step, Fork):
                fork = self._add([last], kind="fork")
                last = self._add([self._series(way, fork) for way in step.branches], kind="join")
            else:
                fields = self._gap(step) if isinstance(step, Gap) else self._repeat(step)
                first = step.calls[0].span_id
                last = self._add([last], count=len(step.calls), span_id=first, **fields)
        return last

    def _repeat(self, repeat: Repeat) -> dict[str, Any]:
        calls, first = repeat.calls, repeat.calls[0]
        said = [self._said[call] for call in _sample(calls)]
        lines = list(dict.fromkeys(arguments for arguments, _ in said if arguments))
        if len(calls) > _SHOWN and lines:
            # The calls between were not read, so nothing says that they were the same.
            lines.insert(max(1, len(lines) - 1), "…")
        took = duration(sum(call.end_ns - call.start_ns for call in calls if call.end_ns) / 1e6)
        timing = took + " in all" * (len(calls) > 1) if first.end_ns else ""
        state = first.status if first.status in (*OPEN, SpanStatus.CANCELLED) else ""
        footer = (self._line(first.agent) if self._name_agents else "", state, timing)
        error = "Lost" if first.status == SpanStatus.LOST else said[-1][1]
        return {
            "kind": "calls",
            "title": self._line(first.name) or "Unnamed tool",
            "status": first.status,
            "lines": lines,
            "error": error if first.status in FAILED else "",
            "footer": " · ".join(filter(None, footer)),
        }

    def _gap(self, gap: Gap) -> dict[str, Any]:
        names = Counter(map(attrgetter("name"), gap.calls))
        statuses = Counter(map(attrgetter("status"), gap.calls))
        failed = sum(statuses[status] for status in FAILED)
        others = len(names) - _SHOWN
        return {
            "kind": "gap",
            "title": counted(len(gap.calls), "more call"),
            "lines": [f"{self._line(name)} ×{n:,}" for name, n in names.most_common(_SHOWN)],
            "error": f"{failed:,} failed" if failed else "",
            "footer": f"and {counted(others, 'other tool')}" if others > 0 else "",
        }

    def _arguments(self, arguments: Any) -> str:
        if not isinstance(arguments, dict):
            return "" if arguments is None else self._line(_value(arguments))
        shown = [pair for _, pair in zip(range(_SHOWN), arguments.items(), strict=False)]
        room = max(self._width // max(1, len(shown)), self._width // 3)
        pairs = [f"{name} = {shorten(_value(value), room)}" for name, value in shown]
        return self._line(", ".join(pairs + ["…"] * (len(arguments) > _SHOWN)))

    def _error(self, content: Content) -> str:
        reason = content.error and (content.error.message or content.error.type)
        return self._line(f"Failed: {reason}" if reason else "Failed")

    def _line(self, text: str, lines: int = 1) -> str:
        limit = self._width * lines
        printable = (c if c.isprintable() else " " for c in text[: limit * 8])
        return shorten(" ".join("".join(printable).split()), limit)


def _value(value: Any) -> str:
    return value if isinstance(value, str) and value.strip() else to_json(value)
