"""One run as a stream of agents: who is at work, who came before, and what each said."""

import re
from collections import Counter
from collections.abc import Sequence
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


def stream_status(turns: Sequence[Turn], lead: str, asker: str | None, now_ns: int) -> StreamStatus:
    """Of a live run. `turns` are in order of start, and `lead` is the run's own agent.

    `asker` is who waits for a person, if anyone does.
    """
    # An agent that only holds the others is not one of them.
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


def stream_messages(said: Sequence[tuple[str, str]], lead: str) -> list[AgentMessage]:
    """From each agent and its output, in order of end. The lead is left out if it only repeats."""
    messages: list[AgentMessage] = []
    for agent, text in said:
        if text and not (agent == lead and messages and messages[-1].message == text):
            messages.append(AgentMessage(agent=agent, message=text))
    return messages
