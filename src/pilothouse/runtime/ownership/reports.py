"""What each reporting tool does to the run."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from pilothouse.model.control import ApprovalKind, Decision
from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.plan import TERMINAL, Task, TaskStatus
from pilothouse.model.text import suggestion, to_text
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.owner import Call
from pilothouse.runtime.planning import revision
from pilothouse.runtime.reporting import BY_NAME
from pilothouse.runtime.waiting import Steps

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

type Reply = dict[str, Any]
type Fields = dict[str, Any]

#: Past this many revisions, an agent can add no more tasks.
MAX_REVISIONS = 100

_TYPES: dict[str, Any] = {"string": str, "number": int | float, "boolean": bool, "object": dict}
#: The status that a report leads to, by which a repeat is known.
_LEADS_TO = {
    "report_task_started": TaskStatus.RUNNING,
    "report_task_completed": TaskStatus.COMPLETED,
    "report_task_failed": TaskStatus.FAILED,
    "report_task_blocked": TaskStatus.BLOCKED,
    "declare_task_skipped": TaskStatus.CANCELLED,
    "declare_task_not_needed": TaskStatus.NOT_NEEDED,
}
_ABOUT_THE_PLAN = ("report_new_work_discovered", "report_plan_divergence")
_DECISIONS = {
    Decision.APPROVED: "approve",
    Decision.REJECTED: "reject",
    Decision.EXPIRED: "timeout",
}


class _Refusal(Exception):
    """Its arguments are an error code and a detail for the model."""


def carry_out(run: Run, call: Call) -> Steps[Reply]:
    try:
        with run.lock:
            run.check(call)
            fields = _checked_fields(call)
            task = _task(run, call, fields)
            if task.status is _LEADS_TO.get(call.name):
                return _repeat()
            if task.status in TERMINAL and call.name not in _ABOUT_THE_PLAN:
                raise _Refusal("invalid_transition", f"Task {task.id!r} is already {task.status}.")
            if call.name != "report_awaiting_approval":
                reply = _EFFECTS[call.name](run, task, fields)
                run.wake()
                return reply or {"acknowledged": True}
    except _Refusal as refusal:
        return {"acknowledged": False, "error": refusal.args[0], "detail": refusal.args[1]}
    return (yield from _await_approval(run, task, replace(call, task_id=task.id), fields["prompt"]))


def _repeat() -> Reply:
    return {"acknowledged": True, "idempotent": True}


def _checked_fields(call: Call) -> Fields:
    schema = BY_NAME[call.name].parameters
    try:
        given = {**orjson.loads(call.input or "{}")}
    except ValueError, TypeError:
        raise _Refusal("invalid_field", "The arguments must be a JSON object.") from None
    fields = {key: given[key] for key in schema["properties"] if given.get(key) not in (None, "")}
    for key in schema["required"]:
        if key not in fields:
            raise _Refusal("missing_required_field", f"{key} is required.")
    for key, value in fields.items():
        kind = schema["properties"][key]["type"]
        if not isinstance(value, _TYPES[kind]):
            raise _Refusal("invalid_field", f"{key} must be a {kind}.")
    if not 0 <= fields.get("fraction", 0) <= 1:
        raise _Refusal("invalid_field", "fraction must be from 0 to 1.")
    return fields


def _task(run: Run, call: Call, fields: Fields) -> Task:
    tasks = run.session.graph.tasks
    task_id = fields.get("task_id", call.task_id)
    if not task_id:
        raise _Refusal("missing_task_id", "You have no current task, so give a task_id.")
    if task_id not in tasks:
        raise _Refusal("unknown_task", f"There is no task {task_id!r}.{suggestion(task_id, tasks)}")
    task = tasks[task_id]
    # Only a self-directed agent has the whole plan in its hands.
    anothers = task_id != call.task_id and run.calls.on_agent is None
    waiving = call.name.startswith("declare_") and task.status is TaskStatus.PENDING
    if anothers and not waiving and call.name not in _ABOUT_THE_PLAN:
        raise _Refusal("not_your_task", f"You are working on {call.task_id!r}, not {task_id!r}.")
    if (
        task.approval
        and task.status is TaskStatus.PENDING
        and call.name == "declare_task_not_needed"
    ):
        raise _Refusal("needs_approval", f"Task {task_id!r} is a person's to approve or reject.")
    return task


def _started(run: Run, task: Task, fields: Fields) -> None:
    if task.status is TaskStatus.BLOCKED:
        run.emit(task_unblocked=pb.TaskMoved(task_id=task.id))
    else:
        transitions.start(run, task)


def _progress(run: Run, task: Task, fields: Fields) -> None:
    fraction, detail = fields.get("fraction"), fields.get("detail", "")
    run.emit(task_progress=pb.TaskProgress(task_id=task.id, fraction=fraction, detail=detail))


def _completed(run: Run, task: Task, fields: Fields) -> None:
    artifacts = {name: to_text(value) for name, value in fields.get("artifacts", {}).items()}
    transitions.complete_early(run, task, fields["summary"], artifacts)


def _failed(run: Run, task: Task, fields: Fields) -> None:
    transitions.fail(run, task, fields["reason"], recoverable=fields.get("recoverable", True))


def _blocked(run: Run, task: Task, fields: Fields) -> None:
    blocker, needed = fields["blocker"], fields.get("needed", "")
    run.emit(task_blocked=pb.TaskBlocked(task_id=task.id, blocker=blocker, needed=needed))


def _skipped(run: Run, task: Task, fields: Fields) -> None:
    transitions.cancel(run, task, f"Skipped: {fields['reason']}")
    if run.driver:
        run.driver.cascade_from(task)


def _not_needed(run: Run, task: Task, fields: Fields) -> None:
    transitions.skip(run, task, fields["reason"])


def _new_work(run: Run, task: Task, fields: Fields) -> Reply:
    title, description = fields["title"], fields.get("description", "")
    for other in run.session.plan.tasks:
        if (other.title, other.description) == (title, description):
            return _repeat() | {"task_id": other.id}
    if run.session.plan.revision_index >= MAX_REVISIONS:
        raise _Refusal("too_much_new_work", f"The plan has been revised {MAX_REVISIONS} times.")
    finding = _finding(DriftKind.NEW_WORK, task, f"Task {task.id!r} found new work: {title}")
    after = "" if task.status in (TaskStatus.FAILED, TaskStatus.CANCELLED) else task.id
    assignee = fields.get("assignee", task.assignee_agent_id)
    added = revision.add_task(run, Task("new", title, description, assignee), after, finding)
    run.ladder.handle(finding)
    return {"acknowledged": True, "task_id": added.id}


def _divergence(run: Run, task: Task, fields: Fields) -> Reply | None:
    suggested = f" Suggested: {fields['suggested_action']}" if "suggested_action" in fields else ""
    finding = _finding(DriftKind.PLAN_DIVERGENCE, task, fields["note"] + suggested)
    key = (task.id, finding.detail)
    if key in run.divergences:
        return _repeat()
    run.divergences.add(key)
    run.ladder.handle(finding)
    return None


def _finding(kind: DriftKind, task: Task, detail: str) -> Finding:
    agent = task.assignee_agent_id
    return Finding(
        kind=kind, severity=Severity.WARNING, detail=detail, agent=agent, task_id=task.id
    )


def _await_approval(run: Run, task: Task, call: Call, prompt: str) -> Steps[Reply]:
    run.emit(task_blocked=pb.TaskBlocked(task_id=task.id, blocker="Waiting for approval."))
    answer = yield from run.approvals.ask(ApprovalKind.TASK, prompt, call)
    run.emit(task_unblocked=pb.TaskMoved(task_id=task.id))
    return {
        "acknowledged": True,
        "decision": _DECISIONS.get(answer.decision, "unavailable"),
        "detail": answer.message.note if answer.message else answer.why_not,
    }


_EFFECTS: dict[str, Callable[[Run, Task, Fields], Reply | None]] = {
    "report_task_started": _started,
    "report_task_progress": _progress,
    "report_task_completed": _completed,
    "report_task_failed": _failed,
    "report_task_blocked": _blocked,
    "report_new_work_discovered": _new_work,
    "report_plan_divergence": _divergence,
    "declare_task_skipped": _skipped,
    "declare_task_not_needed": _not_needed,
}
