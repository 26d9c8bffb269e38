"""A trace's share of its session, brought up to date from the rows that have just changed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from pilothouse.model.session import SessionStatus
from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.otlp import content
from pilothouse.otlp.reader import labels
from pilothouse.otlp.rows import SpanRow
from pilothouse.otlp.trace import Trace
from pilothouse.otlp.wire import Origin
from pilothouse.store.queries.blocks import Record
from pilothouse.store.state import Tally

#: A trace keeps this many tool and model names to be filtered by.
MAX_TAGS = 1000
#: A million dollars. A sender may state any cost, and sums must fit 64 bits.
_MAX_NANO_USD = 10**15
_TITLE_TRIES = 3
_TOOL, _HUMAN, _OTHER = SpanKind.TOOL, SpanKind.HUMAN, SpanKind.OTHER
_RUNNING = SessionStatus.RUNNING.value
_OUTCOMES = {
    SpanStatus.OK: SessionStatus.COMPLETED.value,
    SpanStatus.ERROR: SessionStatus.FAILED.value,
    SpanStatus.CANCELLED: SessionStatus.CANCELLED.value,
}

type Arrival = tuple[SpanRow, Record]
_labels: Callable[[Origin], dict[str, str]] = lru_cache(maxsize=128)(labels)


def updated(old: Tally, trace: Trace, changed: list[SpanRow], new: Sequence[Arrival]) -> Tally:
    """`new` are those of the `changed` rows that have just arrived, with their records."""
    tally = old.copy()
    tally.start_ns, tally.last_ns, tally.lost = trace.start_ns, trace.last_ns, False
    tally.status = _OUTCOMES.get(top.status, _RUNNING) if (top := trace.outermost) else _RUNNING
    _note_arrivals(tally, new)
    _note_lanes(tally, trace, changed)
    _note_title(tally, new)
    t = trace.totals
    tally.sums = [
        1, +(tally.status == _RUNNING), len(tally.waiting), t.span_count, t.errors, t.llm_calls,
        t.tool_calls, t.input_tokens, t.output_tokens, t.cache_read_tokens, t.cache_write_tokens,
        min(t.cost_nano_usd, _MAX_NANO_USD), t.priced_calls, t.unpriced_calls,
    ]  # fmt: skip
    return tally


def with_lost(old: Tally, lost: bool) -> Tally:
    """A lost trace neither runs nor waits."""
    tally = old.copy()
    tally.lost = lost
    live = [0, 0] if lost else [int(old.status == _RUNNING), len(old.waiting)]
    tally.sums = [old.sums[0], *live, *old.sums[3:]]
    return tally


def _note_arrivals(tally: Tally, new: Sequence[Arrival]) -> None:
    found, kinds, seen = set(), {}, None
    for row, (origin, _) in new:
        if row.own_kind is _TOOL:
            found.add(f"tool:{row.name}")
        elif row.model:
            found.add(f"model:{row.model}")
        elif row.own_kind is _HUMAN:
            others = [span for span in tally.waiting if span != row.span_id.hex()]
            tally.waiting = others if row.end_ns else [*others, row.span_id.hex()]
        elif row.agent_kind:
            kinds[row.own_agent] = row.agent_kind
        if origin is not seen or not row.parent_id:
            seen, known = origin, _labels(origin)
            if not known.items() <= tally.labels.items():  # Of several senders, the root's counts.
                tally.labels = known | tally.labels if row.parent_id else tally.labels | known
        if row.benchmark_id:
            tally.labels = tally.labels | {"benchmark_id": row.benchmark_id}
    if kinds:
        tally.kinds = tally.kinds | kinds
    if gained := found.difference(tally.tags):
        tally.tags = [*tally.tags, *gained][:MAX_TAGS]


def _note_lanes(tally: Tally, trace: Trace, changed: list[SpanRow]) -> None:
    agents, lanes = trace.totals.agents, tally.lanes
    if not trace.root and agents.keys() == lanes.keys():
        # Spans that began after every lane did can neither start one nor be above one.
        latest = max([lane[0] for lane in lanes.values()], default=0)
        if min([row.start_ns for row in changed]) > latest:
            return
    firsts = {agent: lane for agent, lane in lanes.items() if agent in agents}
    for row in changed:
        lane = firsts.get(row.agent)
        if row.start_ns < lane[0] if lane else row.agent in agents:
            firsts[row.agent] = [row.start_ns, row.span_id.hex(), None]
    tally.lanes = {agent: _with_caller(trace, agent, lane) for agent, lane in firsts.items()}


def _with_caller(trace: Trace, agent: str, lane: list[Any]) -> list[Any]:
    row = trace.get(bytes.fromhex(lane[1]))
    for _ in range(16):  # A lane's first span is at or near its top.
        if row is None or row.agent != agent:
            break
        row = trace.get(row.parent_id)
    named = row and row.agent != agent and row.agent in trace.totals.agents
    return [lane[0], lane[1], row.agent if row and named else None]


def _note_title(tally: Tally, new: Sequence[Arrival]) -> None:
    """What the earliest span that says so was asked; failing that, the root's name."""
    best = tally.title_rank or [2]
    candidates = []
    for row, (_, raw) in new:
        if best[0] == 0 and row.start_ns > best[1]:
            continue
        if not row.parent_id or (row.own_kind is not _TOOL and row.own_kind is not _OTHER):
            rank = [0, row.start_ns, len(row.parent_id)]
            if rank < best:
                candidates.append((rank, row.name, raw))
    for rank, name, raw in sorted(candidates)[:_TITLE_TRIES]:
        if title := content.title(raw):
            tally.title, tally.title_rank = title, rank
            return
        if not rank[2] and [1, rank[1]] < best:
            tally.title, tally.title_rank = name, (best := [1, rank[1]])
