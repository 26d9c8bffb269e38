"""Starts each task as soon as what it depends on is done, highest priority first."""

import math
from dataclasses import dataclass

from pilothouse.model.control import ControlMessage, ControlState
from pilothouse.model.drift import DriftKind
from pilothouse.model.errors import StopCause, UsageError
from pilothouse.model.plan import TERMINAL, Task, TaskStatus
from pilothouse.model.text import suggestion
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.execution.attempt import Attempt, Ending, Job
from pilothouse.runtime.execution.driver import Driver
from pilothouse.runtime.execution.reconciler import Reconciler
from pilothouse.runtime.steering.channel import Report


class ParallelDAGExecutor:
    """Runs up to `max_concurrency` tasks at once; None is no limit.

    `timeout` and `retries` are for tasks that don't set their own. When a task fails, those that
    depend on it are cancelled and the others go on.
    """

    def __init__(
        self, max_concurrency: int | None = None, *, timeout: float | None = None, retries: int = 0
    ) -> None:
        if max_concurrency is not None and max_concurrency < 1:
            raise UsageError(f"max_concurrency is {max_concurrency}; use 1 or more, or None.")
        if (timeout is not None and not timeout > 0) or retries < 0:
            raise UsageError(
                f"timeout ({timeout}) must be above 0, and retries ({retries}) not below."
            )
        self.max_concurrency, self.timeout, self.retries = max_concurrency, timeout, retries

    async def run(self, job: Job) -> None:
        plan = job.run.session.plan
        if job.traits.self_directed and not (plan.implicit and len(plan.tasks) == 1):
            await Reconciler(job, self.timeout).drive()
        else:
            await Scheduler(job, self).drive()


class SequentialExecutor(ParallelDAGExecutor):
    """Runs one task at a time."""

    def __init__(self, *, timeout: float | None = None, retries: int = 0) -> None:
        super().__init__(1, timeout=timeout, retries=retries)


@dataclass(frozen=True, slots=True)
class _Rewind:
    message: ControlMessage
    report: Report


class Scheduler(Driver):
    def __init__(self, job: Job, settings: ParallelDAGExecutor) -> None:
        super().__init__(job)
        self._settings = settings
        self._slots = settings.max_concurrency or math.inf
        limit = job.max_task_invocations
        self._invocation_limit = math.inf if limit is None else limit
        #: The request that each task is waiting on.
        self._asking: dict[str, str] = {}
        self._rewinds: list[_Rewind] = []

    async def drive(self) -> None:
        try:
            await super().drive()
        finally:
            for rewind in self._rewinds:
                rewind.report(ControlState.EXPIRED, "The run ended first.")

    @property
    def queued(self) -> int:
        """How many tasks that were set aside count against the limits, as if they had started."""
        return 0

    def advance(self) -> bool:
        run, session = self.run, self.session
        while self._rewinds and self._try_rewind(self._rewinds[0]):
            del self._rewinds[0]
        if self._rewinds or not self.may_start:
            return bool(run.attempts or self._rewinds or run.revisions or run.held)
        self.cascade()
        while len(run.attempts) + self.queued < self._slots and (
            task := session.graph.next_ready()
        ):
            if session.invocations + self.queued >= self._invocation_limit:
                if not (run.attempts or self.queued):
                    reason = f"Task {task.id!r} would pass max_task_invocations"
                    run.stop(StopCause.INVOCATION_LIMIT, f"{reason} ({self._invocation_limit}).")
                break
            if task.approval and task.id not in self.approved:
                self._asking[task.id] = self.ask_approval(task)
                self.cascade()
            else:
                self.ready(task)
            if session.stop_cause:
                break
        return bool(run.attempts) or any(
            request in session.pending_approvals for request in self._asking.values()
        )

    def ready(self, task: Task) -> None:
        """Nothing in the run holds the task back. A subclass may set it aside, to start later."""
        self.start(task, self.job)

    def start(self, task: Task, job: Job, agent: str = "") -> None:
        if task.approval:
            self.approved.remove(task.id)
        transitions.start(self.run, task, agent)
        if not self.session.stop_cause:  # the journal may have refused it
            Attempt(job, task, task.timeout or self._settings.timeout, self._ended, agent)

    def _ended(self, attempt: Attempt) -> None:
        run, task = self.run, attempt.task
        if task.status in TERMINAL:  # its agent reported on it
            if task.id in self.session.awaiting_output:
                if attempt.ending in (Ending.FAILED, Ending.TIMED_OUT):
                    reason = f"Task {task.id!r} was reported complete, but then: {attempt.reason}"
                    run.stop(StopCause.TASK_FAILED, reason)
                run.emit(task_output=pb.TaskOutput(task_id=task.id, output=attempt.text))
        elif attempt.ending is Ending.RESTARTED:
            transitions.requeue(run, task, attempt.reason, attempt.cause_id)
        elif attempt.ending is Ending.CANCELLED:
            transitions.cancel(run, task, self.note_abandoned(attempt))
        elif attempt.ending is not Ending.RETURNED:
            self._retry_or_fail(attempt)
        elif task.status is TaskStatus.BLOCKED:
            reason = f"Blocked: {self.session.task_reasons.get(task.id, '')}"
            transitions.fail(run, task, reason, kind=DriftKind.TASK_BLOCKED)
        elif run.waiting_for and len(self.session.plan.tasks) > 1:
            reason = f"It waits for {run.waiting_for}, but a task gets no next turn to hear of it."
            run.waiting_for = ""
            transitions.fail(run, task, reason, kind=DriftKind.TASK_BLOCKED)
        else:
            transitions.complete(run, task, attempt.text)
        # Starting the next task from here saves a turn of the event loop for each.
        if run.driver is not self or not self.advance():
            self.wake()

    def _retry_or_fail(self, attempt: Attempt) -> None:
        timed_out, reason = attempt.ending is Ending.TIMED_OUT, self.note_abandoned(attempt)
        kind = DriftKind.TASK_TIMEOUT if timed_out else DriftKind.TASK_FAILED
        transitions.retry_or_fail(self.run, attempt.task, reason, self._settings.retries, kind)

    def rewind(self, message: ControlMessage, report: Report) -> None:
        report(ControlState.DELIVERED, "Waiting for the tasks that it affects to stop.")
        self._rewinds.append(_Rewind(message, report))
        self._stop_affected(message)
        self.wake()

    def _stop_affected(self, message: ControlMessage) -> list[str] | None:
        """The ids of the tasks to rewind, or None while any of them is still running."""
        graph = self.session.graph
        if message.task_id not in graph.tasks:
            return []
        affected = [message.task_id, *(task.id for task in graph.descendants(message.task_id))]
        wanted = set(affected)
        running = [attempt for attempt in self.run.attempts.values() if attempt.task.id in wanted]
        for attempt in running:
            attempt.restart(f"Rewound to {message.task_id!r}.", message.id)
        return None if running else affected

    def _try_rewind(self, rewind: _Rewind) -> bool:
        message, tasks = rewind.message, self.session.graph.tasks
        affected = self._stop_affected(message)
        if affected:
            for task_id in affected:
                self.run.approvals.withdraw(self._asking.pop(task_id, ""))
            rewound = pb.TasksRewound(task_ids=affected, author=message.author)
            self.run.emit(message.id, tasks_rewound=rewound)
            for task in tasks.values():
                if task.status in (TaskStatus.FAILED, TaskStatus.CANCELLED):
                    self.cascade_from(task)
            rewind.report(ControlState.APPLIED, "")
        elif affected is not None:
            hint = suggestion(message.task_id, tasks)
            rewind.report(ControlState.FAILED, f"The plan has no task {message.task_id!r}.{hint}")
        return affected is not None
