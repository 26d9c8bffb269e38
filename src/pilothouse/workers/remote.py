"""The server's side of one assignment: to the scheduler, a worker is an agent like any other."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any

from pilothouse.model.errors import NoAnswer, RunStopped, StopCause, ToolRejected, describe
from pilothouse.model.ids import new_id
from pilothouse.model.plan import Plan, Task, TaskEdge
from pilothouse.model.session import Session
from pilothouse.model.spans import WORKER_LOST, Attr, SpanKind, SpanRecord, SpanStatus
from pilothouse.runtime.gate import GatedCall, current_gate
from pilothouse.runtime.owner import Call, Result
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.protocols import InvocationResult
from pilothouse.runtime.reporting import ReportingTool
from pilothouse.runtime.waiting import wait
from pilothouse.workers import protocol
from pilothouse.workers.pool import Pool, Worker
from pilothouse.workers.protocol import Assignment, Done, Reply, Request, Stop

logger = logging.getLogger("pilothouse")

#: Waits until what the run has recorded is safe. With True, all of it; else nearly all.
type Durable = Callable[[bool], Awaitable[None]]


class RemoteAgent:
    """An `AgentAdapter` for one attempt. It holds one of the worker's slots until `release`."""

    def __init__(self, pool: Pool, worker: Worker, run: Run, task: Task, durable: Durable) -> None:
        self.id, self.started_ns = new_id(), time.time_ns()
        self.run, self.task = run, task
        self.available_agents = [worker.offer.name]
        #: The spans that are open in the worker, oldest first.
        self.spans: dict[bytes, SpanRecord] = {}
        #: The worker has been sent the task; and it has been told to stop.
        self.sent = self.stopping = False
        self._pool, self._worker, self._durable = pool, worker, durable
        self._done: asyncio.Future[Done] = asyncio.get_running_loop().create_future()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._admitted: dict[str, Call] = {}
        self._costs: dict[str, float] = {}
        self._invocation: GatedCall
        worker.work[self.id] = self
        pool.recount(worker)

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        invocation = current_gate().enclosing
        assert invocation
        self._invocation = invocation
        # After a crash, a task that had started must be known to have.
        await self._durable(True)
        self._worker.send(self._assignment(session))
        self.sent = True
        try:
            done = await asyncio.shield(self._done)
        except asyncio.CancelledError:
            self.stopping = True
            reason = self.run.refused.get(invocation.info.attempt, "")
            self._worker.send(Stop(assignment=self.id, reason=reason))
            await asyncio.shield(self._done)  # A second cancel abandons it.
            raise
        finally:
            if self._done.done() and session.plan.implicit:
                session.transcript = self._done.result().transcript
            self._close_calls()
        return InvocationResult(task.id, done.text, error=done.error, waiting_for=done.waiting_for)

    def hear(self, message: protocol.About) -> None:
        match message:
            case Request() if self.sent:
                serving = self._requests[message.number] = asyncio.create_task(self._serve(message))
                serving.add_done_callback(lambda _: self._requests.pop(message.number, None))
            case protocol.Withdraw():
                if pending := self._requests.get(message.number):
                    pending.cancel()
                self._settle(message.call_id, Result(cancelled=True))
            case protocol.Settle():
                self._settle(message.call_id, message.result)
            case protocol.Record():
                self._record(message.span)
            case Done():
                self.release()
                self._done.set_result(message)

    def release(self) -> None:
        if not self._worker.lost_ns and self.id in self._worker.work:
            del self._worker.work[self.id]
            self._pool.recount(self._worker)

    def lose(self) -> None:
        offer = self._worker.offer
        reason = f"Lost: {offer.name} ({offer.place}) went away before it finished."
        if self.sent:
            self._invocation.attributes[Attr.ERROR_TYPE] = WORKER_LOST
            self._close_calls(lost=reason)
        self._done.set_result(Done(assignment=self.id, error=reason))

    def _assignment(self, session: Session) -> Assignment:
        task, graph = self.task, session.graph
        parents = graph.parents[task.id]
        # A change of priority makes the plan explicit, but a prompt is still just a prompt.
        alone = len(graph.tasks) == 1 and task.description == session.input
        return Assignment(
            id=self.id,
            session_id=session.id,
            run_id=session.run_id,
            trace_id=session.trace_id,
            input=session.input,
            labels=session.labels,
            budget=session.budget,
            plan=Plan(
                tasks=[*(graph.tasks[parent] for parent in parents), task],
                edges=[TaskEdge(parent, task.id) for parent in parents],
                implicit=alone,
            ),
            inputs=session.inputs(task),
            history=session.history if alone else [],
            transcript=session.transcript,
            invocation=self._invocation.info,
        )

    async def _serve(self, request: Request) -> None:
        reply = Reply(assignment=self.id, number=request.number)
        # Which attempt a call belongs to is not for the worker to say.
        call = replace(request.call, attempt=self._invocation.info.attempt, task_id=self.task.id)
        try:
            reply.value = await self._carry_out(request.method, call)
        except RunStopped as stop:
            reply.value, reply.raised = stop.reason, stop.cause
        except ToolRejected as refusal:
            reply.value, reply.raised = str(refusal), "rejected"
        except NoAnswer as silence:
            reply.value, reply.raised = str(silence), "no_answer"
        except Exception as error:
            logger.exception("A worker's call could not be dealt with.")
            reply.value, reply.raised = describe(error), StopCause.ERROR
        self._worker.send(reply)

    async def _carry_out(self, method: str, call: Call) -> Any:
        owner = self.run.calls
        if method == "guidance":
            own = call.id == self._invocation.info.id
            return self._invocation.guidance if own else owner.guidance(call)
        if method == "ask":
            return await wait(owner.ask(call))
        if method == "report":
            return await wait(owner.report(call))
        admission = await wait(owner.admit(call))
        if not call.joined:
            self._admitted[call.id] = call
        await self._durable(call.kind is SpanKind.TOOL and not call.idempotent)
        return admission

    def _settle(self, call_id: str, result: Result) -> None:
        call = self._admitted.pop(call_id, None)
        if call and (cost := self.run.calls.settle(call, result)) is not None:
            self._costs[call_id] = cost

    def _record(self, span: SpanRecord) -> None:
        if not span.end_ns:
            self.spans[span.span_id] = span
        elif self.spans.pop(span.span_id, None) is None:
            return  # It was closed when its attempt was given up.
        if (cost := self._costs.pop(span.span_id.hex(), None)) is not None:
            span = span._replace(attributes={**span.attributes, Attr.COST_USD: cost})
        self.run.recorder.adopt(span)

    def _close_calls(self, lost: str = "") -> None:
        """End what the worker left open. Nobody knows whether such a tool had its effect."""
        for request in self._requests.values():
            request.cancel()
        for call_id in reversed(list(self._admitted)):
            self._settle(call_id, Result(cancelled=True, lost=True))
        status = SpanStatus.ERROR if lost else SpanStatus.CANCELLED
        for span in list(self.spans.values()):
            end_ns = max(time.time_ns(), span.start_ns)
            marked = {**span.attributes, Attr.ERROR_TYPE: WORKER_LOST} if lost else span.attributes
            self._record(span._replace(attributes=marked, end_ns=end_ns, status=status, error=lost))
