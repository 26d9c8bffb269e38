"""What is kept about each trace and session, so that neither is ever summed from its spans.

These are stored as JSON. A new field needs a default, so that older rows still load.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import add, sub
from typing import Any, NamedTuple, Self

import orjson

from pilothouse.model.session import SessionStatus

#: The kind of a lane whose messages this server's own relay carries.
RELAYED_PEER = "Relayed peer"
LABEL_TAG = "label:"
_AGENT_TAG = "agent:{}".format


class Sums(NamedTuple):
    """The numbers that add up from traces to their session. Append only."""

    traces: int = 0
    open_traces: int = 0
    waiting_spans: int = 0
    span_count: int = 0
    errors: int = 0
    llm_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost_nano_usd: int = 0
    priced_calls: int = 0
    unpriced_calls: int = 0


def label_tags(labels: Mapping[str, str]) -> list[str]:
    return [f"{LABEL_TAG}{name}:{value}" for name, value in labels.items()]


def _zeros() -> list[int]:
    return list(Sums())


#: The next batch mostly continues the traces and sessions of the last few.
_RECENT = 1024
_recent: dict[bytes, object] = {}


class _Stored:
    @classmethod
    def load(cls, data: bytes) -> Self:
        return cls(**orjson.loads(data))

    @classmethod
    def take(cls, data: bytes) -> Self:
        """As `load`, but it skips the parsing if this is what `put` recently gave."""
        kept = _recent.pop(data, None)
        return kept if isinstance(kept, cls) else cls.load(data)

    def put(self) -> bytes:
        """Its stored form. The object now belongs to the next `take`, so stop changing it."""
        data = orjson.dumps(self.__dict__)
        if len(_recent) >= _RECENT:
            _recent.clear()
        if len(data) < 2**14:
            _recent[data] = self
        return data


@dataclass
class Tally(_Stored):
    """One trace's share of its session."""

    sums: list[int] = field(default_factory=_zeros)
    #: Such as `tool:search`. A trace only gains them.
    tags: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    #: By agent: the start and id of its first span, and the agent that called it.
    lanes: dict[str, list[Any]] = field(default_factory=dict)
    #: By agent: what its framework calls it.
    kinds: dict[str, str] = field(default_factory=dict)
    #: Spans that wait for a person.
    waiting: list[str] = field(default_factory=list)
    title: str = ""
    #: The lower, the better its title would suit the session.
    title_rank: list[int] = field(default_factory=list)
    #: What its root says: running until that has ended.
    status: str = SessionStatus.RUNNING.value
    lost: bool = False
    #: From the server's own findings: whether one is a stall, and how many warnings stand.
    stalled: bool = False
    open_drift: int = 0
    start_ns: int = 0
    last_ns: int = 0

    def copy(self) -> Tally:
        """A shallow one: replace its lists and dicts rather than change them."""
        twin = object.__new__(Tally)
        twin.__dict__ = self.__dict__.copy()
        return twin


@dataclass
class SessionState(_Stored):
    # From its traces.
    sums: list[int] = field(default_factory=_zeros)
    tags: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    #: By agent: how many traces it works in, its first start, and the agent that called it.
    lanes: dict[str, list[Any]] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    title: str = ""
    title_rank: list[int] = field(default_factory=list)
    #: Of the trace that was active last.
    outcome: str = SessionStatus.LOST.value
    start_ns: int = 0
    last_ns: int = 0
    active_ns: int = 0
    stalled_traces: int = 0
    trace_drift: int = 0
    #: The version at which a trace last left it. A viewer from before must start afresh.
    reset: int = 0

    # From its runs.
    run_count: int = 0
    run_title: str = ""
    run_labels: dict[str, str] = field(default_factory=dict)
    run_status: str = ""
    first_run_ns: int = 0
    latest_run_ns: int = 0
    run_ended_ns: int = 0
    open_drift: int = 0
    pending_approvals: int = 0

    # From people, to the relay: whether it holds the messages, and when it last cancelled.
    held: bool = False
    cancelled_ns: int = 0

    #: The labels that have had more than one value. `labels` and `run_labels` hold the latest.
    varied: list[str] = field(default_factory=list)
    #: By client id.
    dropped: dict[str, int] = field(default_factory=dict)

    @property
    def totals(self) -> Sums:
        return Sums(*self.sums)

    @property
    def all_labels(self) -> dict[str, str]:
        return self.labels | self.run_labels

    @property
    def shared_labels(self) -> dict[str, str]:
        """Those that hold for the whole of it, its runs' first."""
        return {
            name: value
            for name, value in (self.run_labels | self.all_labels).items()
            if name not in self.varied and self.labels.get(name, value) == value
        }

    def relabelled(self, known: dict[str, str], labels: dict[str, str]) -> dict[str, str]:
        """`labels` or `run_labels`, with those of one more trace or run."""
        differing = [name for name, value in labels.items() if known.get(name, value) != value]
        self.varied = list(dict.fromkeys(self.varied + differing))
        return known | labels

    @property
    def at_relay(self) -> bool:
        """Whether, with no live run, the relay has anything to pause or cancel."""
        going_on = not self.run_count or self.sums[1] or self.run_status == SessionStatus.LOST
        return self.held or bool(going_on and RELAYED_PEER in self.kinds.values())

    @property
    def status(self) -> str:
        if self.held:
            return SessionStatus.PAUSED.value
        if self.run_status:
            return self.run_status
        _, open_traces, waiting_spans = self.sums[:3]
        if waiting_spans:
            return SessionStatus.WAITING.value
        if self.stalled_traces:
            return SessionStatus.STALLED.value
        if open_traces:
            return SessionStatus.RUNNING.value
        return SessionStatus.CANCELLED.value if self.cancelled_ns > self.active_ns else self.outcome

    def all_tags(self) -> set[str]:
        """Besides those of its labels, since it is found by every value that they have had."""
        return {*self.tags, *map(_AGENT_TAG, self.lanes)}

    def update(self, old: Tally, new: Tally) -> list[str] | None:
        """Take in how a trace has changed.

        Returns what `all_tags` has gained, or None if it may have changed in other ways too.
        """
        change = map(sub, new.sums, old.sums, strict=True)
        self.sums = list(map(add, self.sums, change, strict=True))
        self.stalled_traces += (new.stalled and not new.lost) - (old.stalled and not old.lost)
        self.trace_drift += new.open_drift - old.open_drift
        if new.last_ns >= self.last_ns:
            self.last_ns = new.last_ns
            self.outcome = SessionStatus.LOST.value if new.lost else new.status
        if new.start_ns != old.start_ns:
            self.start_ns = min(self.start_ns or new.start_ns, new.start_ns)
            self.active_ns = max(self.active_ns, new.start_ns)
        if new.title and (not self.title or new.title_rank <= self.title_rank):
            self.title, self.title_rank = new.title, new.title_rank
        if new.kinds is not old.kinds:
            self.kinds = self.kinds | new.kinds
        gained: list[str] = []
        only_gained = True
        if new.lanes is not old.lanes:
            before = set(self.lanes)
            self._update_lanes(old, new)
            if before != self.lanes.keys():
                gained += map(_AGENT_TAG, self.lanes.keys() - before)
                only_gained = before <= self.lanes.keys()
        if new.tags is not old.tags and (tags := set(new.tags).difference(self.tags)):
            self.tags = [*self.tags, *tags]
            gained += tags
        if new.labels is not old.labels and not new.labels.items() <= self.labels.items():
            self.labels = self.relabelled(self.labels, new.labels)
        return gained if only_gained else None

    def without_traces(self) -> SessionState:
        blank = SessionState().__dict__
        names = list(blank)[: list(blank).index("reset")]
        return SessionState(**self.__dict__ | {name: blank[name] for name in names})

    def _update_lanes(self, old: Tally, new: Tally) -> None:
        for agent in old.lanes.keys() - new.lanes.keys():
            self.lanes[agent][0] -= 1
            if not self.lanes[agent][0]:
                del self.lanes[agent]
        for agent, (start_ns, _, caller) in new.lanes.items():
            lane = self.lanes.setdefault(agent, [0, start_ns, caller])
            lane[0] += agent not in old.lanes
            if start_ns <= lane[1]:
                lane[1:] = start_ns, caller
