"""A flow as the API gives it."""

from typing import Literal

from pydantic import Field

from pilothouse.views.shape import Shape


class FlowState(Shape):
    id: str
    #: `calls` is one call or a repeat, and `gap` counts calls that are left out.
    kind: Literal["prompt", "calls", "gap", "fork", "join", "outcome"]
    title: str = ""
    #: A span's status; for the outcome, the session's.
    status: str = ""
    count: int = 0
    #: The prompt, or the arguments of each distinct call.
    lines: list[str] = Field(default_factory=list)
    error: str = ""
    #: How long it took and, where a session has several agents, who made the call.
    footer: str = ""
    #: Of its first call.
    span_id: str = ""
    #: The states that lead to this one.
    after: list[str] = Field(default_factory=list)


class FlowMetadata(Shape):
    session_id: str
    benchmark_id: str | None
    #: The prompt, each call, repeat or gap, and the outcome.
    state_count: int
    tool_count: int
    failed_count: int
    #: From its start to its end or, while it runs, to its latest activity.
    execution_time_ms: int
    #: Says how it was shortened. None if every call is in a state of its own or a repeat.
    summary: str | None


class Flow(Shape):
    session_id: str
    #: A Mermaid state diagram.
    diagram: str
    metadata: FlowMetadata
    #: The same diagram as data, each state after those that lead to it.
    states: list[FlowState]
