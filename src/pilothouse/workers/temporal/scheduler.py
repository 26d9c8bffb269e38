"""The runtime's scheduler, with Temporal between a task's turn and its start."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from pilothouse.model.plan import TERMINAL, Task, TaskStatus
from pilothouse.model.session import Session
from pilothouse.model.spans import WORKER_LOST, Attr, SpanKind, SpanRecord, SpanStatus
from pilothouse.runtime.execution import transitions
from pilothouse.runtime.execution.attempt import Attempt, Job
from pilothouse.runtime.execution.scheduler import ParallelDAGExecutor
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.protocols import InvocationResult
from pilothouse.runtime.reporting import ReportingTool
from pilothouse.workers.pool import Worker
from pilothouse.workers.protocol import About, Record, Request
from pilothouse.workers.remote import RemoteAgent
from pilothouse.workers.scheduler import QueueingScheduler
from pilothouse.workers.temporal.attempts import LOST, Attempts
from pilothouse.workers.temporal.charter import Charter
from pilothouse.workers.temporal.protocol import Claim, Underway
from pilothouse.workers.temporal.queues import Queues

#: A task that has lost its worker more often than this may well be what kills them.
MAX_LOSSES = 3


async def _at_once(wholly: bool) -> None:
    """Nothing need wait for the journal here, since every answer to a worker does."""


class TemporalAgent(RemoteAgent):
    attempts: Attempts
    underway: Underway | None = None
    lost = False
    #: Called when the attempt has ended.
    on_end: Callable[[], None]

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        for call in self.underway.calls if self.underway else ():
            self._admitted[call.id] = call = replace(call, attempt=current_gate().attempt)
            self.run.calls.adopt(call)
        return await super().invoke(task, session, tools)

    def hear(self, message: About) -> None:
        if isinstance(message, Request) and message.call.kind is SpanKind.TOOL:
            call = message.call
            if not call.idempotent and self.attempts.may_repeat(self.task.id, call.name):
                call.approval = True
                call.doubt = f" This task already ran {call.name} on a worker that was then lost."
        if underway := self.underway:  # Its worker still goes by the invocation that it was given.
            old, new = underway.invocation_id, self._invocation.info.id
            if isinstance(message, Request) and message.call.id == old:
                message.call.id = new
            elif isinstance(message, Record):
                span = message.span
                if span.parent_id.hex() == old and span.span_id not in underway.span_ids:
                    message.span = span._replace(parent_id=bytes.fromhex(new))
        super().hear(message)

    def lose(self) -> None:
        if not self._done.done():
            self.lost = True
            super().lose()


class TemporalScheduler(QueueingScheduler):
    """After a takeover it starts nothing until the tasks that were running are accounted for.

    `leftovers` are the spans that the owner before left open.
    """

    def __init__(
        self,
        job: Job,
        queues: Queues,
        charter: Charter,
        attempts: Attempts,
        leftovers: Collection[SpanRecord],
    ) -> None:
        settings = ParallelDAGExecutor(
            charter.max_concurrency, timeout=charter.timeout, retries=charter.retries
        )
        super().__init__(job, queues, 0, _at_once, settings)
        self._queues, self._attempts, self._leftovers = queues, attempts, leftovers
        self._given: dict[str, TemporalAgent] = {}
        self._awaited = set(attempts.open)
        self._invocation_limit += len(self._awaited)  # Going on with a task counts as a start.
        self._end_leftovers(lambda span: span.attributes.get(Attr.TASK) not in self._awaited)

    @property
    def queued(self) -> int:
        self._current_graph()
        return len(self._tickets)

    def advance(self) -> bool:
        if self._awaited:
            return True
        self.job.loop.call_soon_threadsafe(self._queues.wake)
        return super().advance()

    def waits(self, task: Task, ticket: int) -> bool:
        with self.run.lock:
            self._current_graph()
            return self._tickets.get(task.id) == ticket

    def still_waits(self, task: Task, ticket: int) -> bool:
        waits = super().still_waits(task, ticket)
        if waits and not self.may_start:  # The planner is at work, and may change it.
            self.session.graph.offer(task.id)
        return waits and self.may_start

    def waiting(self) -> dict[str, list[Task]]:
        """The tasks that need only a worker, by assignee."""
        found: dict[str, list[Task]] = {}
        with self.run.lock:
            tasks = self._current_graph().tasks
            for task in [tasks[task_id] for task_id in self._tickets]:
                if task.status is TaskStatus.PENDING:
                    found.setdefault(self._queues.assignee(task), []).append(task)
                else:
                    del self._tickets[task.id]
                    self.wake()
        return found

    def claim(self, claim: Claim, worker: Worker) -> TemporalAgent | None:
        """Start a task on the worker that has drawn its ticket, or go on with one that it has."""
        with self.run.lock:
            self.wake()
            task = self._current_graph().tasks.get(claim.task_id)
            if not claim.underway:
                self._queues.claimed(claim.assignee, claim.task_id)
            if not task or self.session.stop_cause or self._queues.assignee(task) != claim.assignee:
                return None
            if claim.underway:
                if not self._adopt(task, claim.underway):
                    return None
            elif not self.still_waits(task, self._tickets.get(task.id, -1)):
                return None
            self.give(task, worker)
            agent = self._given[task.id]
            agent.underway = claim.underway
            return agent

    def give_up_waiting(self) -> None:
        """The workers that have not called since the takeover are lost too."""
        awaited, self._awaited = self._awaited, set()
        self._end_leftovers(lambda span: True)
        for task_id in awaited & self._attempts.open.keys() & self.session.graph.tasks.keys():
            reason = "Lost: its worker went away before it finished."
            self._requeue_lost(self.session.graph.tasks[task_id], reason)
        self.wake()

    def agent_for(self, task: Task, worker: Worker) -> RemoteAgent:
        agent = self._given[task.id] = TemporalAgent(self._pool, worker, self.run, task, _at_once)
        agent.attempts = self._attempts
        return agent

    def _adopt(self, task: Task, underway: Underway) -> bool:
        if task.id not in self._awaited or self._attempts.open.get(task.id) != underway.attempt:
            return False
        self._awaited.remove(task.id)
        self._ready_ns[task.id] = time.time_ns()
        if task.approval:
            self.approved.add(task.id)
        going_on = set(underway.span_ids)
        self._end_leftovers(
            lambda span: span.attributes.get(Attr.TASK) == task.id, going_on, SpanStatus.OK
        )
        return True

    def _end_leftovers(
        self,
        chosen: Callable[[SpanRecord], bool],
        but: Collection[bytes] = (),
        status: SpanStatus = SpanStatus.ERROR,
    ) -> None:
        mark = {Attr.ERROR_TYPE: WORKER_LOST} if status is SpanStatus.ERROR else {}
        for span in filter(chosen, self._leftovers):
            if span.span_id not in but:
                end_ns, attributes = max(time.time_ns(), span.start_ns), {**span.attributes, **mark}
                ended = SpanStatus.CANCELLED if span.kind is SpanKind.HUMAN else status
                span = span._replace(attributes=attributes, end_ns=end_ns, status=ended)
                self.run.recorder.adopt(span)
        self._leftovers = [span for span in self._leftovers if not chosen(span)]

    def _ended(self, attempt: Attempt) -> None:
        super()._ended(attempt)
        self._given.pop(attempt.task.id).on_end()

    def _retry_or_fail(self, attempt: Attempt) -> None:
        if self._given[attempt.task.id].lost:
            self._requeue_lost(attempt.task, attempt.reason)
        else:
            super()._retry_or_fail(attempt)

    def _requeue_lost(self, task: Task, reason: str) -> None:
        if task.status in TERMINAL:
            return
        if self._attempts.losses[task.id] < MAX_LOSSES:
            transitions.requeue(self.run, task, reason, LOST)
        else:
            transitions.fail(self.run, task, f"{reason} That has happened {MAX_LOSSES + 1} times.")
