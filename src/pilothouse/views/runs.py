"""A run as its events add up."""

from collections.abc import Sequence
from dataclasses import replace

from pilothouse.model.errors import StopCause
from pilothouse.model.plan import Task, TaskStatus
from pilothouse.model.session import SessionStatus
from pilothouse.model.usage import Usage
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.views.fold import RunFold
from pilothouse.views.shape import Shape, millis


class GoalView(Shape):
    id: str
    summary: str


class Attempt(Shape):
    """One stretch of time in which a task ran."""

    agent: str
    started_ms: float
    ended_ms: float | None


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
    #: False only on the live socket, where `tasks` may be just those that changed since the
    #: socket's last message. Each then replaces the one with its id.
    complete: bool
    tasks: list[TaskView]
    #: How many are completed, of those that were neither replaced nor found to be needless.
    done: int
    needed: int


class RunView(Shape):
    id: str
    status: SessionStatus
    agent: str
    input: str
    output: str
    reason: str
    #: Set if it ended to wait for a person in its framework's own way.
    waiting_for: str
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


def run_view(
    run_id: str, status: SessionStatus, fold: RunFold, news: Sequence[Event] | None = None
) -> RunView:
    """`status` is the stored one, which knows whether the run is lost.

    `news` are the fold's latest events, for a viewer that has the plan as it was before them.
    """
    run = fold.session
    return RunView(
        id=run_id,
        status=status,
        agent=run.agent,
        input=run.input,
        output=run.output,
        reason=run.reason,
        waiting_for=run.waiting_for,
        cause=run.stop_cause,
        goals=[GoalView(id=goal.id, summary=goal.summary) for goal in run.goals],
        plan=_plan(fold, None if news is None else _moved_by(news)) if run.plan.tasks else None,
        unsupported=run.unsupported,
        budget=run.budget,
        usage=replace(run.usage),
        scores=run.scores,
        event_count=fold.count,
        started_ms=fold.started_ns / 1e6,
        ended_ms=millis(fold.ended_ns),
    )


def _moved_by(events: Sequence[Event]) -> set[str] | None:
    """The ids of the tasks that they may have changed. None if that is any of them."""
    moved = set()
    for event in events:
        kind = event.WhichOneof("payload") or ""
        if kind.startswith("task_"):
            moved.add(getattr(event, kind).task_id)
        elif kind.startswith(("tasks_", "plan_", "run_")):
            return None
    return moved


def _plan(fold: RunFold, moved: set[str] | None) -> PlanView:
    plan, by_id = fold.session.plan, fold.session.graph.tasks
    shown = plan.tasks if moved is None else [by_id[name] for name in by_id.keys() & moved]
    done = [task.status for task in plan.tasks].count(TaskStatus.COMPLETED)
    return PlanView(
        id=plan.id,
        summary=plan.summary,
        revision_index=plan.revision_index,
        implicit=plan.implicit,
        complete=moved is None,
        tasks=[_task(task, fold) for task in shown],
        done=done,
        needed=done + len(fold.session.unmet()),
    )


def _task(task: Task, fold: RunFold) -> TaskView:
    run = fold.session
    return TaskView(
        id=task.id,
        title=task.title,
        description=task.description,
        assignee=task.assignee_agent_id,
        priority=task.priority,
        status=task.status,
        depends_on=run.graph.parents[task.id],
        reason=run.task_reasons.get(task.id, ""),
        progress=run.task_progress.get(task.id),
        detail=fold.details.get(task.id, ""),
        summary=run.completed_results.get(task.id, ""),
        attempts=[
            Attempt(agent=s.agent, started_ms=s.start_ns / 1e6, ended_ms=millis(s.end_ns))
            for s in fold.stretches.get(task.id, ())
        ],
    )
