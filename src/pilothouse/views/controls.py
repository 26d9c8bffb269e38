"""Controls with their receipts, and requests that wait for a person."""

from typing import Any

import orjson
from sqlalchemy import Row

from pilothouse.model.control import ApprovalKind, ControlKind, ControlState
from pilothouse.model.v1.events_pb2 import ApprovalRequested, ApprovalResolved
from pilothouse.otlp.values import parsed
from pilothouse.store.queries.controls import ApprovalState, StoredControl
from pilothouse.views.shape import Shape, millis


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
    finding_id: str = ""
    receipts: list[RunReceipt]
    created_ms: float
    updated_ms: float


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
    #: The same as text, since JavaScript would round a large integer.
    arguments_json: str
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


def control_view(session_id: str, control: StoredControl) -> ControlView:
    row = control.row
    receipts = [
        RunReceipt(run_id=receipt.run_id, state=receipt.state, detail=receipt.detail)
        for receipt in control.receipts
    ]
    details = {receipt.state: receipt.detail for receipt in receipts}
    state = ControlState.combine(details)
    return ControlView(
        **orjson.loads(row.message),
        session_id=session_id,
        state=state,
        detail=details.get(state, ""),
        receipts=receipts,
        created_ms=row.created_ns / 1e6,
        updated_ms=row.updated_ns / 1e6,
    )


def arguments_of(request: ApprovalRequested) -> dict[str, Any]:
    arguments = parsed(request.arguments or "{}")
    return arguments if isinstance(arguments, dict) else {"value": arguments}


def approval_view(row: Row[Any]) -> ApprovalView:
    request = ApprovalRequested.FromString(row.request)
    sent = orjson.loads(row.message or b"{}")
    resolution = ApprovalResolved.FromString(row.resolution or b"")
    said = {
        name: getattr(resolution, name) if row.resolution else sent.get(name, "")
        for name in ("author", "note", "answer")
    }
    return ApprovalView(
        id=row.id,
        session_id=row.session_id,
        session_title=row.title,
        run_id=row.run_id,
        kind=ApprovalKind(request.kind if request.kind in set(ApprovalKind) else "question"),
        state=row.state,
        prompt=request.prompt,
        tool=request.tool,
        arguments=arguments_of(request),
        arguments_json=request.arguments or "{}",
        agent=request.agent,
        task_id=request.task_id,
        span_id=request.span_id,
        requested_ms=row.requested_ns / 1e6,
        expires_ms=millis(row.expires_ns),
        control_id=sent.get("id"),
        **said,
    )
