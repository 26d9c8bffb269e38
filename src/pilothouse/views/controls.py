"""Controls with their receipts, and requests that wait for a person."""

from enum import StrEnum
from typing import Any

from pilothouse.model.control import ApprovalKind, ControlKind, ControlState
from pilothouse.views.shape import Shape


class RunReceipt(Shape):
    run_id: str
    state: ControlState
    detail: str


class ControlView(Shape):
    id: str
    session_id: str
    kind: ControlKind
    #: Over several runs: the slowest, and at the end the best.
    state: ControlState
    detail: str
    author: str
    note: str
    agent: str
    interrupt: bool
    task_id: str
    approval_id: str
    receipts: list[RunReceipt]
    created_ms: float
    updated_ms: float


class ApprovalState(StrEnum):
    PENDING = "pending"
    #: The answer is stored, and the run has not confirmed it yet.
    ANSWERED = "answered"
    # The rest are the run's own `Decision`.
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    UNAVAILABLE = "unavailable"
    WITHDRAWN = "withdrawn"


class ApprovalView(Shape):
    id: str
    session_id: str
    session_title: str
    run_id: str
    kind: ApprovalKind
    state: ApprovalState
    #: For a question, its text.
    prompt: str
    tool: str
    #: For a budget: `resource`, `used` and `limit`.
    arguments: dict[str, Any]
    agent: str
    task_id: str
    span_id: str
    requested_ms: float
    expires_ms: float | None
    #: The control that carries the answer, once there is one.
    control_id: str | None
    author: str
    note: str
    answer: str
