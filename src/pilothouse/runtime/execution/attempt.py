"""One invocation of the agent: started once, stoppable from any thread, and ended once."""

import asyncio
import contextvars
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from pilothouse.model.control import Decision
from pilothouse.model.errors import RunStopped, describe
from pilothouse.model.plan import Task
from pilothouse.model.text import clean, to_text
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.gate import Gate, install_gate
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.protocols import AgentAdapter, AgentTraits, InvocationResult, Planner
from pilothouse.runtime.reporting import ReportingTool
from pilothouse.runtime.waiting import is_interrupt

#: How long stopped work has to end before the run goes on without it.
GRACE_SECONDS = 5.0
#: Work that has timed out is not likely to answer.
TIMEOUT_GRACE_SECONDS = 0.5

_ids = itertools.count(1)


@dataclass(slots=True)
class Job:
    """All that an executor needs to work on one run."""

    run: Run
    agent: AgentAdapter
    traits: AgentTraits
    planner: Planner
    tools: Sequence[ReportingTool]
    max_task_invocations: int | None
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    #: The caller's context. Each attempt gets a copy, so none sees what another has set.
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    #: The result of the last invocation that succeeded.
    result: InvocationResult | None = None


class Ending(Enum):
    RETURNED = auto()
    FAILED = auto()
    TIMED_OUT = auto()
    #: Stopped in order to start again.
    RESTARTED = auto()
    CANCELLED = auto()


class Attempt:
    """`then` is called once, with the run's lock held, when the work has ended or is abandoned."""

    def __init__(
        self,
        job: Job,
        task: Task,
        timeout: float | None,
        then: Callable[[Attempt], None],
        lane: str = "",
    ) -> None:
        run = job.run
        self.id, self.task = next(_ids), task
        self.lane = lane or task.assignee_agent_id or run.session.agent
        #: The agents at work in it, by call id.
        self.agents = {"": self.lane}
        self.ending: Ending | None = None
        self.reason = self.cause_id = self.text = ""
        #: It was still running when its grace ran out.
        self.abandoned = False
        self._job, self._then, self._timeout = job, then, timeout
        self._begun = False
        run.attempts[self.id] = self
        if timeout:
            run.after_running(timeout, self._time_out)
        self._work = job.loop.create_task(self._invoke(), context=job.context.copy())

    def restart(self, reason: str, cause_id: str) -> None:
        self._stop(Ending.RESTARTED, reason, GRACE_SECONDS, cause_id)

    def cancel(self) -> None:
        self._stop(Ending.CANCELLED, self._job.run.session.reason, GRACE_SECONDS)

    def _time_out(self) -> None:
        self._stop(Ending.TIMED_OUT, f"Timed out after {self._timeout:g} s.", TIMEOUT_GRACE_SECONDS)

    def _stop(self, ending: Ending, reason: str, grace: float, cause_id: str = "") -> None:
        if self.ending:
            return
        run = self._job.run
        self.ending, self.reason, self.cause_id = ending, reason, cause_id
        run.refused[self.id] = reason
        run.approvals.close_all(Decision.WITHDRAWN, self.id)
        run.wake()
        self._job.loop.call_soon_threadsafe(self._interrupt, grace)

    def _interrupt(self, grace: float) -> None:
        if self._begun and self._work.cancel():
            timer = self._job.loop.call_later(grace, self._abandon)
            self._work.add_done_callback(lambda _: timer.cancel())

    def _abandon(self) -> None:
        self.abandoned = True
        self._work.cancel()
        self._end(None, "")

    async def _invoke(self) -> None:
        run = self._job.run
        self._begun = True
        if self.ending:
            self._end(None, "")
            return
        try:
            result = await self._call_agent()
        except BaseException as error:
            if isinstance(error, RunStopped) and not self.ending:
                run.stop(error.cause, error.reason)  # an enclosing run was stopped
            elif is_interrupt(error) and not self.ending:
                run.interrupt()
            self._end(None, describe(error))
            if isinstance(error, KeyboardInterrupt):
                raise
        else:
            if failure := result.error:
                self._end(None, failure if isinstance(failure, str) else describe(failure))
            else:
                self._end(result, "")

    async def _call_agent(self) -> InvocationResult:
        job, task, run = self._job, self.task, self._job.run
        owner, own_lanes = run.gate.owner, job.traits.self_directed
        if owner is run.calls and not (owner.trace or run.held or run.guidance.notes):
            # The scheduler has just let it through, and there is no span to record or note to give.
            install_gate(Gate(owner, self.lane, task.id, self.id, depth=0 if own_lanes else 1))
            return InvocationResult.of(await job.agent.invoke(task, run.session, job.tools))
        gate = Gate(owner, self.lane, task.id, self.id, enclosing=run.gate.enclosing)
        brief = task.description or task.title
        open_call, name = (gate.step, "invocation") if own_lanes else (gate.agent, self.lane)
        async with open_call(name, input=brief) as call:
            result = InvocationResult.of(await job.agent.invoke(task, run.session, job.tools))
            run.check(call.info)  # returning after a stop is no success
            call.record(result.text)
            call.end(result.error or None)
            return result

    def _end(self, result: InvocationResult | None, failure: str) -> None:
        run = self._job.run
        with run.lock:
            if run.attempts.pop(self.id, None) is None:
                return
            if self.ending is None and result is not None:
                self.ending, self.text = Ending.RETURNED, to_text(result.text)
                self._job.result, run.waiting_for = result, result.waiting_for
            elif self.ending is None:
                self.ending, self.reason = Ending.FAILED, clean(failure)
            if self.id in run.refused:
                self._doubt_open_calls()
            if self._timeout:
                run.cancel_alarm(self._time_out)
            run.ladder.forget(self.id)
            run.recorder.in_one_commit(self._then, self)

    def _doubt_open_calls(self) -> None:
        """A tool whose thread has outlived the attempt must not be run again unasked."""
        run = self._job.run
        for call in list(run.session.open_calls.values()):
            if self.task.id in ("", call.task_id):
                run.emit(tool_finished=pb.ToolFinished(call_id=call.call_id, lost=True))
