"""The web application."""

from typing import Annotated, Any

from fastapi import APIRouter, FastAPI, Query

from pilothouse.model.session import SessionStatus
from pilothouse.server.messages import (
    AnswerRequest,
    ControlRequest,
    LiveUpdate,
    ServerInfo,
    Stats,
)
from pilothouse.views.controls import ApprovalState, ApprovalView, ControlView
from pilothouse.views.events import EventView
from pilothouse.views.sessions import SessionDetail, SessionSummary
from pilothouse.views.shape import Page
from pilothouse.views.spans import SpanDetail
from pilothouse.views.timeline import Timeline

router = APIRouter(prefix="/api/v1")


@router.get("/stats")
def stats() -> Stats:
    raise NotImplementedError


@router.get("/server")
def server_info() -> ServerInfo:
    raise NotImplementedError


@router.get("/live")
def poll_live(session: str | None = None, cursor: int | None = None) -> LiveUpdate:
    raise NotImplementedError


@router.get("/sessions")
def list_sessions(
    q: str = "",
    status: Annotated[list[SessionStatus] | None, Query()] = None,
    label: Annotated[list[str] | None, Query()] = None,
    agent: str = "",
    model: str = "",
    tool: str = "",
    since: str | None = None,
    until: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
) -> Page[SessionSummary]:
    raise NotImplementedError


@router.get("/sessions/{session_id}")
def get_session(session_id: str) -> SessionDetail:
    raise NotImplementedError


@router.delete("/sessions/{session_id}")
def delete_session(session_id: str) -> None:
    raise NotImplementedError


@router.get("/sessions/{session_id}/timeline")
def get_timeline(session_id: str) -> Timeline:
    raise NotImplementedError


@router.get("/sessions/{session_id}/spans/{span_id}")
def get_span(session_id: str, span_id: str, trace_id: str | None = None) -> SpanDetail:
    raise NotImplementedError


@router.get("/sessions/{session_id}/events")
def list_events(session_id: str, limit: int = 50, cursor: str | None = None) -> Page[EventView]:
    raise NotImplementedError


@router.get("/sessions/{session_id}/controls")
def list_controls(session_id: str, limit: int = 50, cursor: str | None = None) -> Page[ControlView]:
    raise NotImplementedError


@router.post("/sessions/{session_id}/controls")
def send_control(session_id: str, body: ControlRequest) -> ControlView:
    raise NotImplementedError


@router.get("/sessions/{session_id}/controls/{control_id}")
def get_control(session_id: str, control_id: str) -> ControlView:
    raise NotImplementedError


@router.get("/approvals")
def list_approvals(
    state: ApprovalState | None = None,
    session_id: str | None = None,
    limit: int = 50,
    cursor: str | None = None,
) -> Page[ApprovalView]:
    raise NotImplementedError


@router.post("/approvals/{approval_id}")
def answer_approval(approval_id: str, body: AnswerRequest) -> ApprovalView:
    raise NotImplementedError


def openapi() -> dict[str, Any]:
    app = FastAPI(title="Pilothouse")
    app.include_router(router)
    return app.openapi()
