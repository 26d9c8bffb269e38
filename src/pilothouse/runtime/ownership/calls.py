"""A run's side of the gate: who may go on, who must wait, and what each call used."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from pilothouse.model.control import ApprovalKind, ControlState, Decision
from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import NoAnswer, StopCause, ToolRejected
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import shorten, to_json
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.owner import ADMITTED, Admission, Call, Result
from pilothouse.runtime.ownership import reports
from pilothouse.runtime.steering.channel import Report
from pilothouse.runtime.waiting import Steps

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

# A member of an enum takes several times as long to look up as a name.
_AGENT, _LLM, _TOOL = SpanKind.AGENT, SpanKind.LLM, SpanKind.TOOL
_WORK = (_LLM, _TOOL)
_STEPS = (*_WORK, SpanKind.HANDOFF)
_UNANSWERED = (Decision.UNAVAILABLE, Decision.EXPIRED)


class Calls:
    """The `Owner` of a run in this process."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.runs, self.record = [run], run.recorder.record
        self.trace = run.recorder.trace if run.recorder.span_sinks else None
        self.has_rules = bool(run.policy.rules)
        self.kept: dict[object, Any] = {}
        #: Told when an agent starts (it may answer with the task that it takes up) and ends.
        self.on_agent: Callable[[Call, Result | None], str] | None = None
        #: Receipts of pauses that wait for the calls in flight.
        self.pauses: list[Report] = []
        self._in_flight = 0

    def admit(self, call: Call) -> Steps[Admission]:
        run, admission = self._run, ADMITTED
        if (call.unseen or call.hosted_tools) and (problem := run.policy.way_round(call)):
            run.stop(StopCause.ERROR, problem)
        if call.kind is _TOOL and (run.policy.wants_approval(call) or self._uncertain(call)):
            yield from self._hold(call)
            admission = yield from self._approve(call)
        elif call.kind is _AGENT and call.depth > run.policy.max_delegation_depth:
            self._too_deep(call)
        while True:
            with run.lock:
                if self._may_pass(call):
                    return admission if call.joined else self._begin(call, admission)
                changed = run.changed()
            yield changed

    def settle(self, call: Call, result: Result) -> float | None:
        run, cost = self._run, None
        with run.lock:
            if run.guidance.notes:
                wasted = result.failed or result.cancelled or call.attempt in run.refused
                run.guidance.settle(call, succeeded=not wasted)
            if call.kind is _TOOL:
                finished = (event := pb.Event()).tool_finished
                finished.call_id = call.id
                finished.lost = result.lost or (result.cancelled and run.recorder.suspended)
                run.publish(event, "tool_finished")
            elif call.kind is _LLM:
                cost = run.meter.model_ended(call, result)
            elif call.kind is _AGENT:
                self._track_agent(call, result)
            if call.kind in _WORK:
                self._in_flight -= 1
                self.confirm_pauses()
            if call.kind in _STEPS and not (call.internal or result.cancelled):
                run.ladder.observe(call, result)
        return cost

    def adopt(self, call: Call) -> None:
        """Count a call that an earlier owner of the run admitted as in flight here."""
        with self._run.lock:
            if call.kind is _LLM:
                self._run.meter.model_started()
            self._in_flight += call.kind in _WORK

    def guidance(self, call: Call) -> list[str]:
        with self._run.lock:
            return [] if call.internal else self._run.guidance.take(call)

    def ask(self, call: Call) -> Steps[str]:
        answer = yield from self._run.approvals.ask(ApprovalKind.QUESTION, call.input or "", call)
        if not (answer.yes and answer.message):
            raise NoAnswer(f"The question got no answer: {answer.why_not}.")
        return answer.message.answer or answer.message.note

    def report(self, call: Call) -> Steps[dict[str, Any]]:
        return reports.carry_out(self._run, call)

    def check_tools(self, names: list[str]) -> None:
        self._run.policy.check_tools(names)

    def confirm_pauses(self, *, held: bool = False) -> None:
        """A pause has had its effect once a call is held, or none is in flight."""
        if self.pauses and (held or not self._in_flight):
            self.resolve_pauses(ControlState.APPLIED, "")

    def resolve_pauses(self, state: ControlState, detail: str) -> None:
        reports, self.pauses = self.pauses, []
        for report in reports:
            report(state, detail)

    def _hold(self, call: Call) -> Steps[None]:
        """Wait until the call could pass, so that nobody is asked about one that can't."""
        while True:
            with self._run.lock:
                if self._may_pass(call):
                    return
                changed = self._run.changed()
            yield changed

    def _may_pass(self, call: Call) -> bool:
        run = self._run
        run.check(call)
        # An operator who pauses and then steers gets to see the new plan before resuming.
        paused = run.session.paused and not (call.internal and run.answering_steer)
        if not paused and run.session.budget:
            run.meter.check(call)
            run.check(call)
        if paused or run.meter.asking:
            self.confirm_pauses(held=True)
            return False
        return True

    def _begin(self, call: Call, admission: Admission) -> Admission:
        run = self._run
        if call.kind is _TOOL:
            arguments = call.input or "{}"
            if admission.edits:
                arguments = to_json(orjson.loads(arguments) | admission.edits)
            started = (event := pb.Event()).tool_started
            started.call_id, started.tool, started.arguments = call.id, call.name, arguments
            started.task_id, started.idempotent = call.task_id, call.idempotent
            run.publish(event, "tool_started")
            run.check(call)  # the journal may have refused it
        elif call.kind is _LLM:
            run.meter.model_started()
        elif call.kind is _AGENT and (task_id := self._track_agent(call, None)):
            return Admission(task_id=task_id)
        self._in_flight += call.kind in _WORK
        return admission

    def _track_agent(self, call: Call, result: Result | None) -> str:
        if attempt := self._run.attempts.get(call.attempt):
            if result is None:
                attempt.agents[call.id] = call.agent
            else:
                attempt.agents.pop(call.id, None)
        return self.on_agent(call, result) if self.on_agent and not call.internal else ""

    def _uncertain(self, call: Call) -> list[pb.ToolStarted]:
        """This task's calls of this tool that a crash or a stop left with no result."""
        uncertain = self._run.session.uncertain_calls
        if not uncertain or call.approved or call.idempotent:
            return []
        with self._run.lock:
            key = (call.name, call.task_id)
            return [old for old in uncertain.values() if (old.tool, old.task_id) == key]

    def _approve(self, call: Call) -> Steps[Admission]:
        run, earlier = self._run, self._uncertain(call)
        prompt = f"Run {call.name}?"
        doubt = call.doubt
        if earlier:
            same = [old for old in earlier if old.arguments == call.input]
            doubt = (
                f" Outcome unknown: {call.name}({shorten((same or earlier)[0].arguments, 500)}) "
                "started earlier and was not seen to end, so it may have had its effect."
            )
            earlier = same[:1]
        answer = yield from run.approvals.ask(ApprovalKind.TOOL, prompt + doubt, call)
        if doubt and not answer.message and run.resumed and answer.decision in _UNANSWERED:
            run.suspend(
                StopCause.ERROR, f"{call.name} waits for a person: {answer.why_not}.{doubt}"
            )
            run.check(call)
        if not (answer.yes and answer.message):
            refusal = f"{call.name} was not run: {answer.why_not}.{doubt}"
            with run.lock:
                if not call.joined:
                    run.ladder.observe(replace(call, id=""), Result(refusal, failed=True))
            raise ToolRejected(refusal)
        for old in earlier:
            run.emit(answer.message.id, tool_finished=pb.ToolFinished(call_id=old.call_id))
        return Admission(approved=True, edits=dict(answer.message.arguments or {}))

    def _too_deep(self, call: Call) -> None:
        limit = self._run.policy.max_delegation_depth
        # After a person lets it go on, it may go as deep again.
        if call.depth % limit == 1 % limit:
            finding = Finding(
                kind=DriftKind.RUNAWAY_DELEGATION,
                severity=Severity.CRITICAL,
                detail=f"{call.agent} is {call.depth} agents deep; the limit is {limit}.",
                agent=call.agent,
                task_id=call.task_id,
            )
            with self._run.lock:
                self._run.ladder.handle(finding, call.attempt)
