"""Moves that both an agent's reports and the executor make on a task. They need the run's lock."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import StopCause
from pilothouse.model.plan import Task
from pilothouse.model.reducer import RETRY
from pilothouse.model.text import shorten
from pilothouse.model.v1 import events_pb2 as pb

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

_SUMMARY_LENGTH = 280


def start(run: Run, task: Task, agent: str = "") -> None:
    started = (event := pb.Event()).task_started
    started.task_id, started.agent = task.id, agent or task.assignee_agent_id or run.session.agent
    run.publish(event, "task_started")


def complete(run: Run, task: Task, output: str) -> None:
    completed = (event := pb.Event()).task_completed
    completed.task_id, completed.summary = task.id, shorten(output, _SUMMARY_LENGTH)
    if len(output) > _SUMMARY_LENGTH:
        completed.output = output
    run.publish(event, "task_completed")


def complete_early(run: Run, task: Task, summary: str, artifacts: Mapping[str, str]) -> None:
    """Complete a task on its agent's word. If the agent is still at it, its output follows."""
    follows = any(attempt.task is task for attempt in run.attempts.values())
    completed = pb.TaskCompleted(
        task_id=task.id, summary=summary, artifacts=artifacts, output_follows=follows
    )
    run.emit(task_completed=completed)


def fail(
    run: Run,
    task: Task,
    reason: str,
    *,
    kind: DriftKind = DriftKind.TASK_FAILED,
    recoverable: bool = True,
) -> None:
    run.emit(task_failed=pb.TaskFailed(task_id=task.id, reason=reason, recoverable=recoverable))
    detail = f"Task {task.id!r} failed: {reason}"
    if not recoverable:
        run.stop(StopCause.TASK_FAILED, detail)
        return
    agent = task.assignee_agent_id or run.session.agent
    run.ladder.handle(
        Finding(kind=kind, severity=Severity.WARNING, detail=detail, agent=agent, task_id=task.id)
    )
    if run.driver:
        run.driver.cascade_from(task)


def retry_or_fail(
    run: Run, task: Task, reason: str, retries: int = 0, kind: DriftKind = DriftKind.TASK_FAILED
) -> None:
    """After an attempt that failed. `retries` is for a task that sets none of its own."""
    if run.session.retries[task.id] < (retries if task.retries is None else task.retries):
        requeue(run, task, reason, RETRY)
    else:
        fail(run, task, reason, kind=kind)


def cancel(run: Run, task: Task, reason: str) -> None:
    run.emit(task_cancelled=pb.TaskMoved(task_id=task.id, reason=reason))


def skip(run: Run, task: Task, reason: str) -> None:
    run.emit(task_not_needed=pb.TaskMoved(task_id=task.id, reason=reason))


def requeue(run: Run, task: Task, reason: str, cause_id: str = "") -> None:
    run.emit(cause_id, task_requeued=pb.TaskMoved(task_id=task.id, reason=reason))
