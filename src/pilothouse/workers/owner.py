"""A worker's side of the gate: it puts each call to the run's owner, wherever that is."""

import itertools
import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from pilothouse.model.errors import NoAnswer, RunStopped, StopCause, ToolRejected, UsageError
from pilothouse.model.spans import SpanKind, SpanRecord
from pilothouse.runtime.owner import Admission, Call, Result, Trace
from pilothouse.runtime.policy import Policy
from pilothouse.runtime.waiting import Steps, promise
from pilothouse.workers.protocol import Message, Record, Reply, Request, Settle, Withdraw

logger = logging.getLogger("pilothouse")


class RemoteOwner:
    """The `Owner` of one assignment. `policy` is the agent's own, since its rules are code.

    `answer` and `stop` must not be called from a thread that the agent can block.
    """

    #: The run's owner fills these in.
    trace: Trace | None = b"", ""
    #: It may have rules of its own.
    has_rules = True

    def __init__(self, assignment: str, send: Callable[[Message], None], policy: Policy) -> None:
        self._id, self._send, self._policy = assignment, send, policy
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Reply | None]] = {}
        #: Why every call is refused from now on.
        self.stopped = ""
        self.kept: dict[object, Any] = {}

    def admit(self, call: Call) -> Steps[Admission]:
        if problem := self._policy.way_round(call):
            raise RunStopped(StopCause.ERROR, problem)
        if call.kind is SpanKind.TOOL and self._policy.wants_approval(call):
            call = replace(call, approval=True)
        return Admission(**(yield from self._request("admit", call)))

    def settle(self, call: Call, result: Result) -> None:
        """The owner adds the cost to the span itself."""
        try:
            self._send(Settle(assignment=self._id, call_id=call.id, result=result))
        except UsageError:
            self.settle(call, replace(result, output=None))

    def guidance(self, call: Call) -> list[str]:
        steps = self._request("guidance", call)
        try:
            while True:  # Not `block`, which warns on an event loop: no person is waited for.
                next(steps).result()
        except StopIteration as end:
            return list(end.value)

    def ask(self, call: Call) -> Steps[str]:
        return self._request("ask", call)

    def report(self, call: Call) -> Steps[dict[str, Any]]:
        return self._request("report", call)

    def check_tools(self, names: list[str]) -> None:
        self._policy.check_tools(names)

    def record(self, span: SpanRecord) -> None:
        try:
            self._send(Record(assignment=self._id, span=span))
        except ValueError as error:
            logger.warning("The span %r is sent without its attributes. %s", span.name, error)
            self._send(Record(assignment=self._id, span=span._replace(attributes={})))

    def answer(self, reply: Reply) -> None:
        with self._lock:
            waiting = self._waiting.pop(reply.number, None)
        if waiting:
            waiting.set_result(reply)

    def stop(self, reason: str) -> None:
        with self._lock:
            self.stopped = self.stopped or reason
            waiting, self._waiting = self._waiting, {}
        for each in waiting.values():
            each.set_result(None)

    def _request(self, method: Any, call: Call) -> Steps[Any]:
        number, answered = next(self._numbers), promise()
        with self._lock:
            if self.stopped:
                raise RunStopped(StopCause.CANCELLED, self.stopped)
            self._waiting[number] = answered
        try:
            call = replace(call, arguments=None)
            self._send(Request(assignment=self._id, number=number, method=method, call=call))
            yield answered
        except BaseException:
            self._send(Withdraw(assignment=self._id, number=number, call_id=call.id))
            raise
        reply: Reply | None = answered.result()
        if reply is None:
            raise RunStopped(StopCause.CANCELLED, self.stopped)
        match reply.raised:
            case None:
                return reply.value
            case "rejected":
                raise ToolRejected(reply.value)
            case "no_answer":
                raise NoAnswer(reply.value)
            case cause:
                raise RunStopped(cause, reply.value)
