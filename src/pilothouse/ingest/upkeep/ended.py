"""A trace's ended spans, and which of them the roll-ups have yet to count."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select, text

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.store.dialect import Statement, among, listed
from pilothouse.store.queries.spans import revised
from pilothouse.store.schema import spans

_LLM, _AGENT, _ERROR = SpanKind.LLM.value, SpanKind.AGENT.value, SpanStatus.ERROR.value


class Ended(NamedTuple):
    """Columns of `spans`."""

    trace: int
    span_id: str
    parent_id: str
    name: str
    kind: str
    agent: str
    status: str
    model: str
    start_ns: int
    end_ns: int
    record: int
    flags: int
    counted: int
    input_tokens: int
    output_tokens: int
    cost_usd: float


_ALL = select(*(spans.c[name] for name in Ended._fields)).where(text("end_ns > 0"))
_ENDED = Statement(_ALL.where(among(spans.c.trace)))
_REVISED = Statement(_ALL.where(spans.c.trace == bindparam("trace"), revised(bindparam("after"))))


def ended_spans(db: Connection, traces: Iterable[int]) -> dict[int, list[Ended]]:
    found: dict[int, list[Ended]] = {trace: [] for trace in traces}
    for row in _ENDED.rows(db, listed(found)):
        found[row[0]].append(Ended._make(row))
    return found


def changed_spans(db: Connection, trace: int, after: int) -> list[Ended]:
    """Of a trace that was already large at that version."""
    return list(map(Ended._make, _REVISED.rows(db, trace, after)))


class Change(NamedTuple):
    """What to count of a trace, and what to take back first."""

    added: list[Ended]
    #: Spans as they were counted, before a later one gave them another agent, kind or status.
    removed: list[Ended]
    #: Where failures began, leaving out the spans that they passed up through.
    failures: list[Ended]
    #: The agents that have turns of their own. Any other is timed by its root spans.
    take_turns: Collection[str]
    #: Some span's usage may be that of the model calls that give none.
    summed_up: bool


class Counted:
    """What has been counted of one trace, at about 100 bytes a span."""

    def __init__(self) -> None:
        #: By record.
        self._spans: dict[int, dict[str, Any]] = {}
        self._turns: defaultdict[str, int] = defaultdict(int)
        self._summaries = 0
        self._with_roots: set[str] = set()
        self._failed: set[str] = set()
        self._passed_up: set[str] = set()

    def __len__(self) -> int:
        return len(self._spans)

    def take(self, changed: list[Ended]) -> Change:
        known = self._spans
        removed = [span._replace(**known[span.record]) for span in changed if span.record in known]
        known |= {s.record: _revisable(s.kind, s.agent, s.status, s.counted) for s in changed}
        for sign, group in ((-1, removed), (1, changed)):
            for span in group:
                if span.kind == _AGENT:
                    self._turns[span.agent] += sign
                if span.counted and span.kind != _LLM:
                    self._summaries += sign
        self._with_roots.update(span.agent for span in changed if not span.parent_id)
        failed = [s for s in changed if s.status == _ERROR and s.span_id not in self._failed]
        self._failed.update(span.span_id for span in failed)
        self._passed_up.update(span.parent_id for span in failed)
        failures = [span for span in failed if span.span_id not in self._passed_up]
        take_turns = {agent for agent, turns in self._turns.items() if turns}
        return Change(changed, removed, failures, take_turns, bool(self._summaries))

    def take_more(self, changed: list[Ended]) -> Change | None:
        """None if they alter how other spans count. A new `Counted` must then take them all."""
        above = {span.parent_id for span in changed if span.status == _ERROR} - self._passed_up
        if not above.isdisjoint(self._failed):
            return None
        rooted = list(self._with_roots)
        before = bool(self._summaries), [bool(self._turns[agent]) for agent in rooted]
        change = self.take(changed)
        after = change.summed_up, [agent in change.take_turns for agent in rooted]
        return change if after == before else None


@lru_cache(1024)
def _revisable(kind: str, agent: str, status: str, counted: int) -> dict[str, Any]:
    """All that can still change in an ended span. Many spans share one of these."""
    return {"kind": kind, "agent": agent, "status": status, "counted": counted}
