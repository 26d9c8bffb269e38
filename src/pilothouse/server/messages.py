"""What the API takes, and the replies that are about the server rather than a session."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from pilothouse.model.usage import Resource
from pilothouse.views.controls import ApprovalView, ControlView
from pilothouse.views.sessions import SessionDetail, SessionSummary
from pilothouse.views.shape import Shape
from pilothouse.views.timeline import Timeline


class ControlRequest(BaseModel):
    kind: Literal["pause", "resume", "cancel", "steer", "rewind_to", "dismiss"]
    note: str = ""
    interrupt: bool = False
    task_id: str = ""
    agent: str = ""
    finding_id: str = ""
    run_id: str = Field(default="", description="Empty means every live run.")
    id: str = Field(default="", max_length=200, description="Sending an id again is harmless.")


class AnswerRequest(BaseModel):
    # A misspelt `arguments` must not approve the call unedited.
    model_config = ConfigDict(extra="forbid")

    decision: Literal["approve", "reject"]
    arguments: dict[str, Any] | None = Field(default=None, description="The fields to change.")
    answer: str = ""
    top_up: dict[Resource, float] | float | None = Field(
        default=None, description="A bare number tops up the resource that ran out."
    )
    note: str = ""


class Problem(Shape):
    detail: str


class Stats(Shape):
    sessions: int
    spans: int
    #: Stored spans that search and other followers have not reached yet.
    backlog: int


class ServerInfo(Shape):
    version: str
    database: str
    storage_bytes: int
    demo: bool
    #: Records that connected clients report having dropped because their spool was full.
    dropped: int
    #: Who controls and answers from this caller are credited to.
    user: str


class Imported(Shape):
    sessions: list[str]
    spans: int
    events: int
    rejected: int
    #: Why any were rejected.
    message: str


class SessionUpdate(Shape):
    """What changed in the watched session."""

    #: None if the session does not exist: not yet, or no longer.
    detail: SessionDetail | None
    timeline: Timeline | None
    #: Those that changed, oldest first.
    controls: list[ControlView]


class LiveUpdate(Shape):
    """One message of the live socket. With nothing to say, one comes every 10 seconds."""

    cursor: int
    now_ms: float
    #: Sessions that are new or changed.
    sessions: list[SessionSummary] = Field(default_factory=list)
    #: Fetch the list again: this is a first message, a session is gone, or too many changed.
    refetch_sessions: bool = False
    #: Every pending request, whenever that list changes.
    approvals: list[ApprovalView] | None = None
    session: SessionUpdate | None = None
    #: The id of the latest alert. 0 if there has been none.
    alert: int = 0
