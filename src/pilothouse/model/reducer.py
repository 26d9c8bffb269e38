"""The one fold from events to a session, used by the runtime, by resume and by the server."""

from collections.abc import Callable, Iterable
from typing import Any

from pilothouse.model.codec import goal_from_message, map_from_message, plan_from_message
from pilothouse.model.drift import DriftKind, Level
from pilothouse.model.errors import StopCause
from pilothouse.model.graph import TaskGraph
from pilothouse.model.plan import ACTIVE, SATISFIED, TERMINAL, TaskStatus
from pilothouse.model.session import Session
from pilothouse.model.v1 import events_pb2 as pb

#: The `cause_id` of a `task_requeued` that uses up one of the task's retries.
RETRY = "retry"

_Rule = Callable[[Session, Any, pb.Event], None]
_RULES: dict[str, _Rule] = {}


def apply(session: Session, event: pb.Event) -> None:
    """Fold in the run's next event.

    Terminal states absorb: nothing changes a finished run, and only a rewind reopens a finished
    task. A payload or a task that is not known is passed over.
    """
    if not session.finished:
        session.event_count = event.sequence + 1
        fold(session, event, event.WhichOneof("payload") or "", event.time_unix_nano)


def fold(session: Session, event: pb.Event, kind: str, now: int) -> None:
    """`apply` for the event's maker, who knows these of it, and keeps the count."""
    if 0 < session.updated_ns < now and not session.on_hold and kind != "run_resumed":
        session.usage.seconds += (now - session.updated_ns) / 1e9
    session.updated_ns = now
    if rule := _RULES.get(kind):
        rule(session, getattr(event, kind), event)


def replay(events: Iterable[pb.Event]) -> Session:
    """The session after one run's events, given in order."""
    session = Session()
    for event in events:
        apply(session, event)
    return session


def _on(rule: _Rule) -> _Rule:
    """Register a rule for the payload that it is named after."""
    _RULES[rule.__name__.lstrip("_")] = rule
    return rule


# The run


@_on
def _run_started(session: Session, started: pb.RunStarted, event: pb.Event) -> None:
    session.id, session.run_id = event.session_id, event.run_id
    session.input, session.agent = started.input, started.agent
    session.labels = map_from_message(started.labels)
    session.budget = map_from_message(started.budget)
    session.unsupported = map_from_message(started.unsupported)


@_on
def _run_resumed(session: Session, _: pb.RunResumed, event: pb.Event) -> None:
    for task in session.plan.tasks:
        if task.status in ACTIVE:
            task.status = TaskStatus.PENDING
    calls = session.open_calls.items()
    session.uncertain_calls |= {key: call for key, call in calls if not call.idempotent}
    session.stalled = False
    session.open_calls.clear()
    session.pending_approvals.clear()
    session.awaiting_output.clear()
    _index(session)


@_on
def _run_paused(session: Session, _: pb.RunPaused, event: pb.Event) -> None:
    session.paused = True


@_on
def _run_unpaused(session: Session, _: pb.RunUnpaused, event: pb.Event) -> None:
    session.paused = False


@_on
def _run_cancelling(session: Session, stop: pb.RunCancelling, event: pb.Event) -> None:
    session.stop_cause, session.reason = _stop_cause(stop.cause), stop.reason


@_on
def _run_completed(session: Session, completed: pb.RunCompleted, event: pb.Event) -> None:
    session.output, session.waiting_for = completed.output, completed.waiting_for
    _finish(session)


@_on
def _run_aborted(session: Session, stop: pb.RunAborted, event: pb.Event) -> None:
    session.stop_cause, session.reason = _stop_cause(stop.cause), stop.reason
    _finish(session)


def _stop_cause(name: str) -> StopCause:
    return StopCause(name) if name in set(StopCause) else StopCause.ERROR


def _finish(session: Session) -> None:
    session.finished, session.paused = True, False
    session.pending_approvals.clear()


# The plan


@_on
def _goal_derived(session: Session, derived: pb.GoalDerived, event: pb.Event) -> None:
    session.goals = [goal_from_message(goal) for goal in derived.goals]


@_on
def _plan_submitted(session: Session, submitted: pb.PlanSubmitted, event: pb.Event) -> None:
    _adopt(session, submitted.plan, 0)


@_on
def _plan_revised(session: Session, revised: pb.PlanRevised, event: pb.Event) -> None:
    session.replaced.update(revised.replaced)
    _adopt(session, revised.plan, revised.revision_index)


def _adopt(session: Session, message: pb.Plan, revision_index: int) -> None:
    plan, before = plan_from_message(message), session.graph.tasks
    plan.run_id, plan.revision_index = session.run_id, revision_index
    # A task that has started keeps its object, so that its agent's reference stays live.
    for index, task in enumerate(plan.tasks):
        if (old := before.get(task.id)) and old.status is not TaskStatus.PENDING:
            plan.tasks[index] = old
    session.plan = plan
    _index(session)


def _index(session: Session) -> None:
    done = {task.id for task in session.plan.tasks if task.status in SATISFIED}
    session.graph = TaskGraph(session.plan, done - session.awaiting_output)


# Tasks


def _move(session: Session, task_id: str, status: TaskStatus, reason: str = "") -> bool:
    task = session.graph.tasks.get(task_id)
    if task is None or task.status in TERMINAL:
        return False
    task.status = status
    if reason:
        session.task_reasons[task_id] = reason
    else:
        session.task_reasons.pop(task_id, None)
    return True


@_on
def _task_started(session: Session, started: pb.TaskStarted, event: pb.Event) -> None:
    session.invocations += _move(session, started.task_id, TaskStatus.RUNNING)


@_on
def _task_progress(session: Session, progress: pb.TaskProgress, event: pb.Event) -> None:
    if progress.HasField("fraction"):
        session.task_progress[progress.task_id] = progress.fraction


@_on
def _task_completed(session: Session, completed: pb.TaskCompleted, event: pb.Event) -> None:
    task_id = completed.task_id
    if not _move(session, task_id, TaskStatus.COMPLETED):
        return
    summary = session.completed_results[task_id] = completed.summary
    session.completed_outputs[task_id] = completed.output or summary
    if completed.output_follows:
        session.awaiting_output.add(task_id)
    else:
        session.graph.release(task_id)


@_on
def _task_output(session: Session, result: pb.TaskOutput, event: pb.Event) -> None:
    if result.task_id in session.awaiting_output:
        session.awaiting_output.remove(result.task_id)
        if result.output:
            session.completed_outputs[result.task_id] = result.output
        session.graph.release(result.task_id)


@_on
def _task_failed(session: Session, failed: pb.TaskFailed, event: pb.Event) -> None:
    _move(session, failed.task_id, TaskStatus.FAILED, failed.reason)


@_on
def _task_blocked(session: Session, blocked: pb.TaskBlocked, event: pb.Event) -> None:
    needed = f" (needs {blocked.needed})" if blocked.needed else ""
    _move(session, blocked.task_id, TaskStatus.BLOCKED, blocked.blocker + needed)


@_on
def _task_unblocked(session: Session, moved: pb.TaskMoved, event: pb.Event) -> None:
    _move(session, moved.task_id, TaskStatus.RUNNING)


@_on
def _task_requeued(session: Session, moved: pb.TaskMoved, event: pb.Event) -> None:
    if _move(session, moved.task_id, TaskStatus.PENDING, moved.reason):
        session.retries[moved.task_id] += event.cause_id == RETRY
        session.graph.offer(moved.task_id)


@_on
def _task_cancelled(session: Session, moved: pb.TaskMoved, event: pb.Event) -> None:
    _move(session, moved.task_id, TaskStatus.CANCELLED, moved.reason)


@_on
def _task_not_needed(session: Session, moved: pb.TaskMoved, event: pb.Event) -> None:
    if _move(session, moved.task_id, TaskStatus.NOT_NEEDED, moved.reason):
        session.graph.release(moved.task_id)


@_on
def _tasks_rewound(session: Session, rewound: pb.TasksRewound, event: pb.Event) -> None:
    for task_id in rewound.task_ids:
        if task := session.graph.tasks.get(task_id):
            task.status = TaskStatus.PENDING
        for by_task in (
            session.completed_results,
            session.completed_outputs,
            session.task_progress,
            session.task_reasons,
            session.retries,
        ):
            by_task.pop(task_id, None)
        session.replaced.discard(task_id)
        session.awaiting_output.discard(task_id)
    _index(session)


# Steering and people


@_on
def _drift_detected(session: Session, drift: pb.DriftDetected, event: pb.Event) -> None:
    if drift.kind == DriftKind.STALL:
        session.stalled = not drift.cleared
    if drift.cleared:
        session.nudges.pop(drift.id, None)
    elif drift.level == Level.NUDGE:
        session.nudges[drift.id] += 1


@_on
def _finding_dismissed(session: Session, dismissed: pb.FindingDismissed, event: pb.Event) -> None:
    session.dismissed.add(dismissed.id)


@_on
def _steer_received(session: Session, steer: pb.SteerReceived, event: pb.Event) -> None:
    session.unread_steers[event.cause_id] = steer
    session.steers = [*session.steers[-4:], steer.note]


@_on
def _guidance_read(session: Session, _: pb.GuidanceRead, event: pb.Event) -> None:
    session.unread_steers.pop(event.cause_id, None)


@_on
def _approval_requested(session: Session, request: pb.ApprovalRequested, event: pb.Event) -> None:
    session.pending_approvals[request.id] = request


@_on
def _approval_resolved(session: Session, resolved: pb.ApprovalResolved, event: pb.Event) -> None:
    session.pending_approvals.pop(resolved.id, None)


# Calls and their cost


@_on
def _tool_started(session: Session, call: pb.ToolStarted, event: pb.Event) -> None:
    session.open_calls[call.call_id] = call
    session.usage.tool_calls += 1


@_on
def _tool_finished(session: Session, call: pb.ToolFinished, event: pb.Event) -> None:
    started = session.open_calls.pop(call.call_id, None)
    if call.lost and started and not started.idempotent:
        session.uncertain_calls[call.call_id] = started
    elif session.uncertain_calls:
        session.uncertain_calls.pop(call.call_id, None)


@_on
def _usage_recorded(session: Session, used: pb.UsageRecorded, event: pb.Event) -> None:
    session.usage.model_calls += 1
    session.usage.tokens += used.input_tokens + used.output_tokens
    session.usage.cost_usd += used.cost_usd


@_on
def _budget_raised(session: Session, raised: pb.BudgetRaised, event: pb.Event) -> None:
    session.budget.update(raised.budget)


@_on
def _score_recorded(session: Session, score: pb.ScoreRecorded, event: pb.Event) -> None:
    session.scores[score.name] = score.value
