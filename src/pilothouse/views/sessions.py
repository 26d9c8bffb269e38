"""A session in the list, and in its workspace."""

from typing import Any

from sqlalchemy import Row

from pilothouse.model.session import SessionStatus
from pilothouse.store.state import SessionState
from pilothouse.views.runs import RunView
from pilothouse.views.shape import Shape, millis

_OVER = (SessionStatus.COMPLETED, SessionStatus.FAILED, SessionStatus.CANCELLED, SessionStatus.LOST)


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
    #: What its framework calls it, such as `LlmAgent`.
    kind: str | None


class SessionDetail(SessionSummary):
    #: In order of first appearance. Spans that belong to no agent add their service's lane.
    lanes: list[Lane]
    #: The latest 20, oldest first. A session that only sends OpenTelemetry has none.
    runs: list[RunView]
    #: Why controls can't be sent now, in one line. None if they can.
    uncontrollable: str | None
    #: Why, if only the relay is there to obey, it takes only pause, resume and cancel.
    unsteerable: str | None = None


def summary(row: Row[Any]) -> SessionSummary:
    return SessionSummary(**_fields(row, SessionState.load(row.state)))


def detail(row: Row[Any], runs: list[RunView], *, live: bool) -> SessionDetail:
    state = SessionState.load(row.state)
    fields = _fields(row, state)
    return SessionDetail(
        **fields,
        lanes=[
            Lane(agent=agent, parent=state.lanes[agent][2], kind=state.kinds.get(agent))
            for agent in fields["agents"]
        ],
        runs=runs,
        uncontrollable=None if live or state.at_relay else why_uncontrollable(state),
        unsteerable=why_uncontrollable(state) if state.at_relay and not live else None,
    )


def why_uncontrollable(state: SessionState) -> str:
    """For a session with no live run."""
    if state.at_relay:
        return "The relay can pause or cancel this session. To steer it, wrap its agent."
    if not state.run_count:
        return "This session only sends telemetry. Wrap its agent with Pilothouse to steer it."
    if state.status == SessionStatus.LOST:
        return "The agent has stopped reporting. Controls return if it reconnects."
    if state.status == SessionStatus.WAITING:
        return "The run has ended to wait for an answer in its own application."
    return "The run has ended."


def _fields(row: Row[Any], state: SessionState) -> dict[str, Any]:
    totals = state.totals
    return totals._asdict() | {
        "id": row.id,
        "title": row.title,
        "status": row.status,
        "labels": state.all_labels,
        "agents": sorted(state.lanes, key=lambda agent: (state.lanes[agent][1], agent)),
        "error_count": totals.errors,
        "cost_usd": totals.cost_nano_usd / 1e9 if totals.priced_calls else None,
        "run_count": state.run_count,
        "pending_approvals": state.pending_approvals,
        "open_drift": state.open_drift if state.run_count else state.trace_drift,
        "dropped": sum(state.dropped.values()),
        "started_ms": row.started_ns / 1e6,
        "ended_ms": millis(row.last_ns) if row.status in _OVER else None,
        "updated_ms": row.updated_ns / 1e6,
    }
