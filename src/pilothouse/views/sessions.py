"""A session in the list, and in its workspace."""

from pilothouse.model.session import SessionStatus
from pilothouse.views.runs import RunView
from pilothouse.views.shape import Shape


class SessionSummary(Shape):
    id: str
    title: str
    status: SessionStatus
    labels: dict[str, str]
    agents: list[str]
    span_count: int
    llm_calls: int
    tool_calls: int
    error_count: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    #: None if no call has a price.
    cost_usd: float | None
    unpriced_calls: int
    run_count: int
    pending_approvals: int
    #: Findings of warning or above that have not cleared.
    open_drift: int
    #: Records that a client had to drop because its spool was full.
    dropped: int
    started_ms: float
    #: None until it is over.
    ended_ms: float | None
    #: When the server last heard of it.
    updated_ms: float


class Lane(Shape):
    """One agent's row in the timeline."""

    agent: str
    #: The agent that first called this one.
    parent: str | None


class SessionDetail(SessionSummary):
    #: In order of first appearance.
    lanes: list[Lane]
    #: Oldest first. A session that only sends OpenTelemetry has none.
    runs: list[RunView]
    #: Why controls can't be sent now, in one line. None if they can.
    uncontrollable: str | None
