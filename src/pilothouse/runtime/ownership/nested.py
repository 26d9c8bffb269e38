"""A run started inside another answers to both: neither's approvals or budget can be skipped."""

from contextlib import ExitStack, closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import orjson

from pilothouse.model.spans import SpanKind, SpanRecord
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import Gate
from pilothouse.runtime.owner import Admission, Call, Result
from pilothouse.runtime.waiting import Steps

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run


class Nested:
    """An `Owner`. Spans and requests go to the outer run if the inner has nowhere to send them."""

    def __init__(self, inner: Run, outer: Gate) -> None:
        self._run, self._inner, self._outer = inner, inner.calls, outer
        self._anchor = outer.enclosing.info.id if outer.enclosing else ""
        #: This run, then those around it that are in this process.
        self.runs: list[Run] = [inner, *getattr(outer.owner, "runs", ())]
        self.trace = self._inner.trace or outer.owner.trace
        self.has_rules = self._inner.has_rules or outer.owner.has_rules
        self.kept = self._inner.kept

    def admit(self, call: Call) -> Steps[Admission]:
        defer = call.kind is SpanKind.TOOL and not self._run.reachable
        wanted = defer and self._run.policy.wants_approval(call)
        asked = self._outer.owner.admit(replace(self._lifted(call), approval=wanted))
        first = yield from _off_the_clock(asked, [self._run])
        if first.approved:
            edited = to_json(orjson.loads(call.input or "{}") | first.edits)
            call = replace(call, approved=True, input=edited, arguments=None)
        try:
            second = yield from _off_the_clock(self._inner.admit(call), self.runs[1:])
        except BaseException:
            if not call.joined:
                self._outer.owner.settle(self._lifted(call), Result(cancelled=True))
            raise
        approved = first.approved or second.approved
        return Admission(approved, first.edits | second.edits, second.task_id)

    def settle(self, call: Call, result: Result) -> float | None:
        outer_cost = self._outer.owner.settle(self._lifted(call), result)
        cost = self._inner.settle(call, result)
        return outer_cost if cost is None else cost

    def guidance(self, call: Call) -> list[str]:
        """A steer to a session reaches each of its runs, and must be read once."""
        outer = self._outer.owner.guidance(self._lifted(call))
        return outer + [note for note in self._inner.guidance(call) if note not in outer]

    def ask(self, call: Call) -> Steps[str]:
        if self._run.reachable:
            return _off_the_clock(self._inner.ask(call), self.runs[1:])
        return _off_the_clock(self._outer.owner.ask(self._lifted(call)), [self._run])

    def report(self, call: Call) -> Steps[dict[str, Any]]:
        return _off_the_clock(self._inner.report(call), self.runs[1:])

    def check_tools(self, names: list[str]) -> None:
        self._inner.check_tools(names)

    def record(self, span: SpanRecord) -> None:
        if self._inner.trace:
            self._inner.record(span)
        else:
            parent_id = span.parent_id or bytes.fromhex(self._anchor)
            self._outer.owner.record(span._replace(parent_id=parent_id))

    def _lifted(self, call: Call) -> Call:
        outer = self._outer
        return replace(
            call,
            parent_id=self._anchor if self._inner.trace else call.parent_id or self._anchor,
            task_id=outer.task_id,
            attempt=outer.attempt,
            depth=outer.depth + call.depth,
            internal=outer.internal or call.internal,
            aside=call.aside or outer.assists,
        )


def _off_the_clock[T](steps: Steps[T], runs: list[Run]) -> Steps[T]:
    """While one run waits for a person, the others that the call is in use up no time."""
    with closing(steps):
        while True:
            try:
                pending = next(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            with ExitStack() as excuses:
                for run in runs:
                    excuses.enter_context(run.recorder.excuse())
                yield pending
