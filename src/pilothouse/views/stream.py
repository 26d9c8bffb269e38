"""One run as a stream of agents: who is at work, who came before, and what each said."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from pilothouse.model.spans import SpanStatus
from pilothouse.views.shape import Shape

IDLE = (
    "No task is currently running. "
    "Please submit a POST request to /run_agent_stream to start a new task."
)


class Turn(NamedTuple):
    """One agent span."""

    start_ns: int
    end_ns: int
    agent: str
    status: str
    span_id: str
    parent_id: str
    #: Where its span is kept.
    record: int


class PriorAgent(Shape):
    agent: str
    call_count: int


class NodeData(Shape):
    id: str
    label: str
    #: Seconds, over all its calls.
    timeElapsed: float
    number_calls: int
    status: Literal["running", "success", "error"]


class Node(Shape):
    data: NodeData


class StreamStatus(Shape):
    current_agent: str = ""
    #: Seconds that the current agent has been at this call.
    elapsed_time: float = 0.0
    task_active: bool = False
    message: str = IDLE
    current_agent_call_count: int = 0
    prior_agents: Sequence[PriorAgent] = ()
    data: list[Node] | None = None
    human_feedback_requested: bool = False


class AgentMessage(Shape):
    agent: str
    message: str


def agent_id(name: str) -> str:
    """WebScraper is web_scraper."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[\s-]+", "_", name.strip()).lower()


def stream_status(turns: Sequence[Turn], asker: str | None, now_ns: int) -> StreamStatus:
    """Of a live run. `turns` are in order of start.

    `asker` is who waits for a person, if anyone does.
    """
    lead = _lead(turns)
    turns = [turn for turn in turns if turn.agent != lead] or turns
    still_open = [turn for turn in turns if not turn.end_ns]
    asking = [turn for turn in turns if turn.agent == asker]
    latest = (asking or still_open or turns)[-1:]
    calls, nanos = Counter(turn.agent for turn in turns), Counter[str]()
    states: dict[str, Literal["running", "success", "error"]] = {}
    for turn in turns:
        nanos[turn.agent] += max(0, (turn.end_ns or now_ns) - turn.start_ns)
        states[turn.agent] = "success" if turn.status == SpanStatus.OK else "error"
    current = latest[0].agent if latest else asker or ""
    states |= dict.fromkeys([turn.agent for turn in still_open], "running")
    if asker is not None and current in states:
        states[current] = "running"
    elapsed = sum(max(0, (turn.end_ns or now_ns) - turn.start_ns) for turn in latest)
    nodes = [
        NodeData(
            id=agent_id(name),
            label=name,
            timeElapsed=round(nanos[name] / 1e9, 2),
            number_calls=count,
            status=states[name],
        )
        for name, count in calls.items()
    ]
    return StreamStatus(
        current_agent=current,
        elapsed_time=round(elapsed / 1e9, 2),
        task_active=True,
        message="",
        current_agent_call_count=calls[current],
        prior_agents=[PriorAgent(agent=a, call_count=n) for a, n in calls.items() if a != current],
        data=[Node(data=node) for node in nodes],
        human_feedback_requested=asker is not None,
    )


def stream_messages(turns: Sequence[Turn], outputs: Mapping[int, str]) -> list[AgentMessage]:
    """In order of end; `outputs` is by record. The lead is left out where it only repeats."""
    messages: list[AgentMessage] = []
    lead = _lead(turns)
    for turn in sorted(turns, key=lambda turn: turn.end_ns):
        text = outputs.get(turn.record)
        if text and not (turn.agent == lead and messages and messages[-1].message == text):
            messages.append(AgentMessage(agent=turn.agent, message=text))
    return messages


def _lead(turns: Sequence[Turn]) -> str | None:
    """The first agent, if the others work inside it, as the nodes of a graph do."""
    holds_others = any(turn.parent_id == turns[0].span_id for turn in turns)
    return turns[0].agent if holds_others else None
