"""Offers one agent to a server, and does the tasks that it is given."""

import asyncio
import logging
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from pilothouse.adapters.prompt import task_prompt
from pilothouse.client.transport import Disconnected, Transport
from pilothouse.model.errors import RunStopped, StopCause, UsageError, describe
from pilothouse.model.graph import TaskGraph
from pilothouse.model.plan import Goal, Plan
from pilothouse.model.session import Session
from pilothouse.model.text import clean, to_text
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from pilothouse.runtime.execution.attempt import GRACE_SECONDS
from pilothouse.runtime.gate import Gate, install_gate
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.policy import Budget, Policy
from pilothouse.runtime.protocols import InvocationResult
from pilothouse.runtime.runner import Runner, check_enforceable
from pilothouse.runtime.waiting import promise
from pilothouse.workers.owner import RemoteOwner
from pilothouse.workers.protocol import Assignment, Done, Message, Offer, Reply, read_from_server

logger = logging.getLogger("pilothouse")

#: What a worker calls an agent that has no name of its own.
_UNNAMED = ("agent", "lambda", "LangGraph")


def offer_of(
    runner: Runner, target: str, *, name: str = "", groups: Sequence[str] = (), slots: int
) -> Offer:
    own, budget = runner.agent.available_agents, runner.policy.budget
    unnamed = not own or own[0] in _UNNAMED
    return Offer.model_validate(
        {
            "name": name or (target.rpartition(":")[2] if unnamed else own[0]),
            "groups": groups,
            "slots": slots,
            "place": f"{socket.gethostname()}, process {os.getpid()}",
            "framework": runner.traits.framework,
            "self_directed": runner.traits.self_directed,
            "unsupported": runner.traits.unsupported,
            "limits": budget.limits if budget else {},
        }
    )


class Shift:
    """A worker's time on one connection. Its work ends with that, since the server gives it up."""

    def __init__(self, runner: Runner, offer: Offer, transport: Transport) -> None:
        self._runner, self._offer, self._transport = runner, offer, transport
        self._loop = asyncio.get_running_loop()
        self._owners: dict[str, RemoteOwner] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        #: Gives why the connection ended, from another thread and so even if the agent blocks.
        self.ended = promise()

    async def work(self) -> str:
        """Until the connection ends and the work has stopped. Gives why it ended."""
        self._send(self._offer)
        threading.Thread(target=self._listen, name="pilothouse-worker", daemon=True).start()
        try:
            reason: str = await asyncio.wrap_future(self.ended)
        finally:
            self._transport.close()
        if self._tasks:
            await asyncio.wait(self._tasks.values())
        return reason

    def _send(self, message: Message) -> None:
        frame = AgentFrame(work=message.encode()).SerializeToString()
        with suppress(Disconnected):  # The listener learns of it too.
            self._transport.send(frame)

    def _listen(self) -> None:
        try:
            while True:
                data = self._transport.receive(60)
                if work := data and ServerFrame.FromString(data).work:
                    self._hear(work)
        except Exception as error:
            for assignment in list(self._owners):
                self._stop(assignment, "The worker lost its server.")
            known = isinstance(error, Disconnected)
            self.ended.set_result(str(error) if known else describe(error))

    def _hear(self, data: bytes) -> None:
        message = read_from_server(data)
        if isinstance(message, Assignment):
            self._owners[message.id] = RemoteOwner(message.id, self._send, self._runner.policy)
            self._loop.call_soon_threadsafe(self._begin, message)
        elif not isinstance(message, Reply):
            self._stop(message.assignment, message.reason)
        elif owner := self._owners.get(message.assignment):
            owner.answer(message)

    def _stop(self, assignment: str, reason: str) -> None:
        if owner := self._owners.get(assignment):
            owner.stop(reason or "It was stopped.")
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._interrupt, assignment)

    def _begin(self, assignment: Assignment) -> None:
        task = self._tasks[assignment.id] = asyncio.create_task(self._do(assignment))
        task.add_done_callback(lambda _: self._tasks.pop(assignment.id))

    def _interrupt(self, assignment: str) -> None:
        """A second cancel abandons a thread, which the gate goes on refusing."""
        if task := self._tasks.get(assignment):
            self._loop.call_soon(task.cancel)  # after its first step, so that it always reports
            self._loop.call_later(GRACE_SECONDS + 1, task.cancel)

    async def _do(self, assignment: Assignment) -> None:
        owner, done = self._owners[assignment.id], Done(assignment=assignment.id)
        session = _session(assignment, self._offer)
        try:
            if owner.stopped:
                raise asyncio.CancelledError
            result = await self._invoke(assignment, session, owner)
            if error := result.error:
                done.error = clean(error if isinstance(error, str) else describe(error))
            done.text, done.waiting_for = to_text(result.text), to_text(result.waiting_for)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if not isinstance(error, asyncio.CancelledError | RunStopped):
                logger.exception("Task %r failed.", assignment.plan.tasks[-1].id)
            done.error = clean(describe(error))
        self._owners.pop(assignment.id).stop("Its task has ended.")
        done.transcript = clean(session.transcript)
        try:
            self._send(done)
        except UsageError as error:
            self._send(Done(assignment=assignment.id, error=f"Its result is too large: {error}"))

    async def _invoke(
        self, assignment: Assignment, session: Session, owner: RemoteOwner
    ) -> InvocationResult:
        runner = self._runner
        check_enforceable(Policy(budget=Budget(**assignment.budget)), runner.traits)  # type: ignore[arg-type]
        invocation = Gate(owner).step("")
        invocation.info = assignment.invocation
        install_gate(invocation.inside)
        task = session.plan.tasks[-1]
        self._check_gated(assignment)
        OUTSIDE.enter(assignment.id, runner.policy)
        try:
            result = await runner.agent.invoke(task, session, runner.reporting_tools)
        finally:
            OUTSIDE.leave(assignment.id)
        self._check_gated(assignment)  # The agent may have imported a framework.
        return InvocationResult.of(result)

    def _check_gated(self, assignment: Assignment) -> None:
        limited = self._runner.policy.rules or assignment.budget
        if limited and (why := OUTSIDE.why_unenforceable()):
            raise RunStopped(StopCause.ERROR, why)


def _session(assignment: Assignment, offer: Offer) -> Session:
    """As much of the run as its task needs."""
    plan = assignment.plan
    session = Session(
        id=assignment.session_id,
        run_id=assignment.run_id,
        trace_id=assignment.trace_id,
        input=assignment.input,
        agent=offer.name,
        labels=assignment.labels,
        goals=[Goal("g1", assignment.input)],
        plan=plan,
        graph=TaskGraph(plan),
        completed_outputs=assignment.inputs,
        budget=assignment.budget,
        history=assignment.history,
        transcript=assignment.transcript,
    )
    if plan.implicit or not offer.self_directed:
        return session
    # Such an agent takes a whole request, so it gets its task as one, in a new conversation.
    task = plan.tasks[-1]
    words, alone = task_prompt(task, session), Plan(tasks=[task], implicit=True)
    conversation = f"{session.id}.{assignment.id}"
    return replace(session, id=conversation, input=words, plan=alone, graph=TaskGraph(alone))
