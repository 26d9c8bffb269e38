"""A run as its events add up."""

from pilothouse.model.errors import StopCause
from pilothouse.model.plan import TaskStatus
from pilothouse.model.session import SessionStatus
from pilothouse.model.usage import Usage
from pilothouse.views.shape import Shape


class GoalView(Shape):
    id: str
    summary: str


class Attempt(Shape):
    """One stretch of time in which a task ran."""

    agent: str
    started_ms: float
    ended_ms: float | None = None


class TaskView(Shape):
    id: str
    title: str
    description: str
    assignee: str
    priority: int
    status: TaskStatus
    depends_on: list[str]
    #: Why it is failed, blocked, cancelled, not needed or pending again.
    reason: str
    #: From 0 to 1, and the agent's own words, if it reported progress.
    progress: float | None
    detail: str
    summary: str
    attempts: list[Attempt]


class PlanView(Shape):
    id: str
    summary: str
    revision_index: int
    #: It only restates the goals, so there is nothing to draw.
    implicit: bool
    tasks: list[TaskView]


class RunView(Shape):
    id: str
    status: SessionStatus
    agent: str
    input: str
    output: str
    reason: str
    cause: StopCause | None
    goals: list[GoalView]
    plan: PlanView | None
    #: Controls that this run can't honour, with the reason: by kind, or "interrupt".
    unsupported: dict[str, str]
    #: Limits, named as in `usage`.
    budget: dict[str, float]
    usage: Usage
    scores: dict[str, float]
    event_count: int
    started_ms: float
    ended_ms: float | None
