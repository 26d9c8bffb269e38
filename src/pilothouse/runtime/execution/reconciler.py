"""Invokes a self-directed agent once, in the user's words, and maps its work onto the plan."""

from functools import partial

from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import StopCause
from pilothouse.model.plan import ACTIVE, TERMINAL, Task, TaskStatus
from pilothouse.model.text import shorten
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.execution.attempt import Attempt, Ending, Job
from pilothouse.runtime.execution.driver import Driver
from pilothouse.runtime.owner import Call, Result
from pilothouse.runtime.planning import revision


class Reconciler(Driver):
    """An agent that starts takes up the first pending task assigned to it, in any order."""

    def __init__(self, job: Job, timeout: float | None) -> None:
        super().__init__(job)
        self._timeout = timeout
        #: The task that each agent call has taken up.
        self._claims: dict[str, Task] = {}
        #: Why a task's last agent failed. The tree may still have another go at it.
        self._failures: dict[str, str] = {}
        self._visited = {self.session.agent}
        self._over = False
        self._invocations = 0
        self.run.calls.on_agent = self._on_agent

    def advance(self) -> bool:
        run, session = self.run, self.session
        if self._over or run.attempts:
            return not self._over
        if self.may_start and self._all_approved():
            limit = self.job.max_task_invocations
            if limit is not None and self._invocations >= limit:
                run.stop(
                    StopCause.INVOCATION_LIMIT, f"It would pass max_task_invocations ({limit})."
                )
                return True
            self._invocations += 1
            words = session.input
            whole = Task("", shorten(words, 80), words)
            Attempt(self.job, whole, self._timeout, self._ended)
        return True

    def _all_approved(self) -> bool:
        """The agent picks its own order, so every approval is asked for before it starts."""
        wanted = [
            task
            for task in self.session.plan.tasks
            if task.approval and task.id not in self.approved
        ]
        for task in wanted:
            if task.status is TaskStatus.PENDING:
                self.ask_approval(task)
            if task.status is TaskStatus.CANCELLED:
                reason = f"Task {task.id!r}: {self.session.task_reasons[task.id]}"
                self.run.stop(StopCause.TASK_FAILED, reason)
        return all(task.status is TaskStatus.COMPLETED for task in wanted)

    def _on_agent(self, call: Call, result: Result | None) -> str:
        if result is None:
            self._visited.add(call.agent)
            task = self._task_for(call)
            if task is None:
                return ""
            self._claims[call.id] = task
            transitions.start(self.run, task, call.agent)
            if task.timeout:
                self.run.after_running(task.timeout, partial(self._time_out, call.id))
            return task.id
        task = self._claims.pop(call.id, None)
        if task is None or task.status is not TaskStatus.RUNNING:
            return ""
        if result.failed or result.cancelled:
            self._failures[task.id] = result.output or "Its agent was stopped."
            transitions.requeue(self.run, task, self._failures[task.id])
        else:
            transitions.complete(self.run, task, result.output or "")
        return ""

    def _time_out(self, call_id: str) -> None:
        """One agent can't be stopped without the rest of its tree."""
        task = self._claims.get(call_id)
        if task and task.status in ACTIVE:
            transitions.fail(
                self.run, task, f"Timed out after {task.timeout:g} s.", recoverable=False
            )

    def _task_for(self, call: Call) -> Task | None:
        session = self.session
        own = [
            t for t in session.plan.tasks if (t.assignee_agent_id or session.agent) == call.agent
        ]
        if own or call.agent == session.agent:
            return next((task for task in own if task.status is TaskStatus.PENDING), None)
        unplanned = Finding(
            kind=DriftKind.NEW_WORK,
            severity=Severity.INFO,
            detail=f"{call.agent} took on work that was not in the plan.",
            agent=call.agent,
        )
        task = Task("unplanned", shorten(call.input or f"Work by {call.agent}", 80), "", call.agent)
        return revision.add_task(self.run, task, "", unplanned)

    def _ended(self, attempt: Attempt) -> None:
        run = self.run
        self._claims.clear()
        self._over = attempt.ending is not Ending.RESTARTED
        left = [task for task in self.session.plan.tasks if task.status not in TERMINAL]
        if attempt.ending is Ending.RETURNED:
            for task in left:
                self._close(task, attempt.text)
        elif attempt.ending is Ending.RESTARTED:
            self._failures.clear()
            for task in left:
                if task.status in ACTIVE:
                    transitions.requeue(run, task, attempt.reason, attempt.cause_id)
        elif attempt.ending is not Ending.CANCELLED:
            reason = self.note_abandoned(attempt)
            run.stop(StopCause.TASK_FAILED, f"{attempt.lane} failed: {reason}")
            for task in left:
                if task.status in ACTIVE or task.id in self._failures:
                    transitions.fail(run, task, self._failures.get(task.id, reason))
        self.wake()

    def _worth_revising(self, cause: Finding) -> bool:
        return not self._over and super()._worth_revising(cause)

    def _close(self, task: Task, answer: str) -> None:
        if task.status is TaskStatus.RUNNING:
            transitions.complete(self.run, task, answer)
        elif task.status is TaskStatus.BLOCKED or task.id in self._failures:
            reason = self.session.task_reasons.get(task.id, "")
            transitions.fail(self.run, task, reason)
        elif self._is_owed(task):
            reason = f"The answer was given, but {task.assignee_agent_id} never ran."
            transitions.cancel(self.run, task, reason)
        else:
            transitions.skip(self.run, task, "The agent gave its answer without this step.")

    def _is_owed(self, task: Task) -> bool:
        """A model's plan is a forecast, which a tree need not follow. Any other is an order."""
        forecast = getattr(self.job.planner, "forecasts", False)
        return not forecast and (task.assignee_agent_id or self.session.agent) not in self._visited
