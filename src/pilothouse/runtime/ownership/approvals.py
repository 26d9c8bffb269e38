"""A run's open requests to people. Each ends exactly once: answered, expired or withdrawn."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import orjson

from pilothouse.model.control import (
    ApprovalKind,
    ControlKind,
    ControlMessage,
    ControlState,
    Decision,
    misfit,
)
from pilothouse.model.ids import new_id, new_span_id
from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanStatus
from pilothouse.model.text import to_json
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime import clock
from pilothouse.runtime.owner import Call
from pilothouse.runtime.waiting import Steps, promise

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

logger = logging.getLogger("pilothouse")


@dataclass(frozen=True, slots=True)
class Answer:
    decision: Decision
    #: The person's message, if it was a person who ended the request.
    message: ControlMessage | None = None

    @property
    def yes(self) -> bool:
        return self.decision is Decision.APPROVED

    @property
    def why_not(self) -> str:
        if message := self.message:
            note = message.note or message.answer
            return f"{message.author or 'a person'} said no" + (f": {note}" if note else "")
        return _WHY_NOT[self.decision]


_WAITS = {
    ApprovalKind.TOOL: "approve {}",
    ApprovalKind.TASK: "approve task",
    ApprovalKind.QUESTION: "question",
    ApprovalKind.BUDGET: "top up budget",
}
_WHY_NOT = {
    Decision.EXPIRED: "nobody answered in time",
    Decision.UNAVAILABLE: "there is nobody to ask (observe the run, or give it a ControlChannel)",
    Decision.WITHDRAWN: "the request was withdrawn",
}


@dataclass(slots=True)
class _Open:
    request: pb.ApprovalRequested
    wait: Call
    start_ns: int
    then: Callable[[Answer], None]
    alarm: clock.Alarm | None = None


class Approvals:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[str, _Open] = {}

    def ask(self, kind: ApprovalKind, prompt: str, call: Call) -> Steps[Answer]:
        """Ask on behalf of `call`, and wait. Raises `RunStopped` if it is stopped meanwhile."""
        answer: Future[Answer] = promise()
        with self._run.lock:
            self._run.check(call)
            request_id = self.open(kind, prompt, call, answer.set_result)
        try:
            if not answer.done():
                yield answer
        finally:
            self.withdraw(request_id)
        self._run.check(call)
        return answer.result()

    def open(
        self,
        kind: ApprovalKind,
        prompt: str,
        call: Call,
        then: Callable[[Answer], None],
        *,
        timeout: float | None = None,
        cause_id: str = "",
    ) -> str:
        """Ask without waiting. `then` is called once, with the run's lock held."""
        run, now = self._run, time.time_ns()
        timeout = min(timeout or run.policy.approval_timeout, run.policy.approval_timeout, 1e9)
        name = _WAITS[kind].format(call.name)
        wait = replace(call, id=new_span_id().hex(), kind=SpanKind.HUMAN, name=name)
        request = pb.ApprovalRequested(
            id=new_id(),
            kind=kind,
            prompt=prompt,
            tool=call.name if kind is ApprovalKind.TOOL else "",
            arguments=call.input if kind in (ApprovalKind.TOOL, ApprovalKind.BUDGET) else "{}",
            agent=call.agent,
            task_id=call.task_id,
            span_id=wait.id,
            expires_unix_nano=now + int(timeout * 1e9),
        )
        entry = self._open[request.id] = _Open(request, wait, now, then)
        run.emit(cause_id, approval_requested=request)
        run.recorder.record(wait.span(run.recorder.trace, {Attr.INPUT: prompt}, now))
        if run.reachable:
            logger.info("Waiting up to %g s for a person: %s", timeout, prompt)
            expired = Answer(Decision.EXPIRED)
            entry.alarm = clock.after(timeout, lambda: self._close(request.id, expired))
        else:
            self._close(request.id, Answer(Decision.UNAVAILABLE))
        run.calls.confirm_pauses(held=True)
        return request.id

    def answer(self, message: ControlMessage) -> tuple[ControlState, str]:
        entry = self._open.get(message.approval_id)
        if entry is None:
            return ControlState.FAILED, "That request is not open: it was answered, or it ended."
        if message.kind is ControlKind.REJECT:
            self._close(message.approval_id, Answer(Decision.REJECTED, message))
            return ControlState.APPLIED, ""
        if problem := misfit(message, orjson.loads(entry.request.arguments), entry.request.kind):
            return ControlState.FAILED, problem
        self._close(message.approval_id, Answer(Decision.APPROVED, message))
        return ControlState.APPLIED, ""

    def withdraw(self, request_id: str) -> None:
        self._close(request_id, Answer(Decision.WITHDRAWN))

    def close_all(self, decision: Decision, attempt: int | None = None) -> None:
        for request_id, entry in list(self._open.items()):
            if attempt in (None, entry.wait.attempt):
                self._close(request_id, Answer(decision))

    def _close(self, request_id: str, answer: Answer) -> None:
        run = self._run
        with run.lock:
            entry = self._open.pop(request_id, None)
            if entry is None:
                return
            if entry.alarm:
                entry.alarm.cancel()
            resolved = pb.ApprovalResolved(id=request_id, decision=answer.decision)
            if message := answer.message:
                resolved.author, resolved.note = message.author, message.note
                resolved.answer = message.answer
                resolved.arguments = to_json(message.arguments) if message.arguments else ""
            run.emit(message.id if message else "", approval_resolved=resolved)
            attributes: dict[str, AttributeValue] = {
                Attr.INPUT: entry.request.prompt,
                Attr.OUTPUT: (resolved.answer or "approved") if answer.yes else answer.why_not,
            }
            status = SpanStatus.OK if message else SpanStatus.CANCELLED
            end_ns = time.time_ns()
            span = entry.wait.span(run.recorder.trace, attributes, entry.start_ns, end_ns, status)
            run.recorder.record(span)
            entry.then(answer)
