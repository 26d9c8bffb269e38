"""What the scheduler and the reconciler share: waking up, revising the plan and task approvals."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import replace

from pilothouse.model.control import ApprovalKind, ControlMessage, ControlState, Decision
from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import describe
from pilothouse.model.plan import Task, TaskStatus
from pilothouse.model.spans import SpanKind
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.execution.attempt import Attempt, Job
from pilothouse.runtime.ownership.approvals import Answer
from pilothouse.runtime.planning import revision
from pilothouse.runtime.steering.channel import Report
from pilothouse.runtime.waiting import resolve

#: Revisions that the run's own trouble may cause, so that it can't replan for ever.
MAX_REPLANS = 10


class Driver(ABC):
    """Works on one run. Except for `drive`, its methods need the run's lock."""

    def __init__(self, job: Job) -> None:
        self.job, self.run, self.session = job, job.run, job.run.session
        #: Tasks that a person has approved, and that have not started since.
        self.approved: set[str] = set()
        self._dead = [
            task
            for task in self.session.plan.tasks
            if task.status in (TaskStatus.FAILED, TaskStatus.CANCELLED)
        ]
        self._woken: asyncio.Future[None] = job.loop.create_future()
        self._revising = False
        self._replans = 0

    @abstractmethod
    def advance(self) -> bool:
        """Start what can start. False when nothing is left to start or to wait for."""

    def rewind(self, message: ControlMessage, report: Report) -> None:
        report(ControlState.FAILED, "This agent chooses its own order, so it can't be rewound.")

    async def drive(self) -> None:
        run = self.run
        run.driver = self
        try:
            while not self.session.stop_cause:
                if self._woken.done():
                    self._woken = self.job.loop.create_future()
                if run.revisions:
                    await self._revise()
                    continue
                with run.lock:
                    busy = bool(run.revisions) or run.recorder.in_one_commit(self.advance)
                    if not (busy or run.held):
                        run.driver = None
                        return
                await self._woken
        finally:
            run.driver = None

    def wake(self) -> None:
        """Have `advance` called again. Safe from any thread."""
        if asyncio._get_running_loop() is self.job.loop:
            resolve(self._woken)
        else:
            self.job.loop.call_soon_threadsafe(self.wake)

    @property
    def may_start(self) -> bool:
        run = self.run
        return not (run.held or run.revisions or self._revising or self.session.stop_cause)

    def cascade_from(self, task: Task) -> None:
        """Cancel what depends on a task that is over and not done, unless a revision saves it."""
        self._dead.append(task)
        self.wake()

    def cascade(self) -> None:
        graph = self.session.graph
        while self._dead:
            task = self._dead.pop()
            if task.status not in (TaskStatus.FAILED, TaskStatus.CANCELLED):
                continue  # it was rewound
            for child in map(graph.tasks.__getitem__, graph.children[task.id]):
                if child.status is TaskStatus.PENDING:
                    reason = f"It depends on {task.id!r}, which is {task.status}."
                    transitions.cancel(self.run, child, reason)
                    self._dead.append(child)

    def ask_approval(self, task: Task) -> str:
        """Hold a task for a person. It then becomes pending and approved, or is cancelled."""
        run = self.run

        def answered(answer: Answer) -> None:
            if answer.yes:
                self.approved.add(task.id)
                transitions.requeue(run, task, "")
            elif answer.decision is not Decision.WITHDRAWN:
                transitions.cancel(run, task, f"It was not approved: {answer.why_not}.")
                self.cascade_from(task)
            self.wake()

        run.emit(task_blocked=pb.TaskBlocked(task_id=task.id, blocker="Waiting for approval."))
        call = run.gate.describe(SpanKind.OTHER, task.id, None)
        call.task_id, call.agent = task.id, task.assignee_agent_id or call.agent
        prompt = "\n".join(filter(None, (f"Start {task.title or task.id!r}?", task.description)))
        return run.approvals.open(ApprovalKind.TASK, prompt, call, answered)

    def note_abandoned(self, attempt: Attempt) -> str:
        """Why an attempt was stopped, and whether it really has."""
        still = " Its code is still running, and is refused at the gate."
        return attempt.reason + still * attempt.abandoned

    def _worth_revising(self, cause: Finding) -> bool:
        return cause.kind is DriftKind.USER_STEER or self._replans < MAX_REPLANS

    async def _revise(self) -> None:
        run, job = self.run, self.job
        self._revising = True
        cause = run.revisions.popleft()
        steer = run.answering_steer = cause.kind is DriftKind.USER_STEER
        try:
            if not self._worth_revising(cause):
                return
            started = revision.started(self.session)
            proposal = await job.planner.refine(self.session, job.agent.available_agents, cause)
            with run.lock:
                if (
                    proposal
                    and self._worth_revising(cause)
                    and revision.revise(run, proposal, cause, started)
                ):
                    self._replans += not steer
                    if cause.task_id in self.session.replaced:
                        run.ladder.handle(replace(cause, cleared=True))
                    if steer and (note := run.guidance.notes.get(cause.id)) and note.report:
                        note.report(ControlState.APPLIED, "The planner revised the plan.")
        except Exception as error:
            detail = f"The plan could not be revised, so it stays as it was. {describe(error)}"
            failed = Finding(kind=DriftKind.REVISION_FAILED, severity=Severity.INFO, detail=detail)
            run.emit(cause.id, drift_detected=failed.to_message())
        finally:
            self._revising = run.answering_steer = False
