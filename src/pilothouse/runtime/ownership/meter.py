"""Charges a run's calls to its budget, and holds or stops the run at a limit."""

from typing import TYPE_CHECKING

from pilothouse.model.control import ApprovalKind, Decision
from pilothouse.model.drift import DriftKind, Finding, Level, Severity
from pilothouse.model.errors import StopCause
from pilothouse.model.prices import Prices
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json
from pilothouse.model.usage import Resource, Tokens
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.owner import Call, Result
from pilothouse.runtime.ownership.approvals import Answer
from pilothouse.runtime.policy import Budget

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run

_SPENDS = {
    SpanKind.LLM: (Resource.MODEL_CALLS, Resource.TOKENS, Resource.COST_USD),
    SpanKind.TOOL: (Resource.TOOL_CALLS,),
}
#: For a call that reports no usage, which must not be free.
_CHARACTERS_PER_TOKEN = 4
_UNLIMITED = Budget()


class Meter:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._budget = run.policy.budget or _UNLIMITED
        self._prices = Prices(self._budget.prices)
        self._models_in_flight = 0
        #: A top-up has been asked for, and everything waits for the answer.
        self.asking = False

    def start(self) -> None:
        run = self._run
        if Resource.SECONDS in run.session.budget:
            run.after_running(self._left(Resource.SECONDS), self._out_of_time)

    def check(self, call: Call) -> None:
        """Ask for more, or stop the run, if this call has nothing left to spend."""
        limits = self._run.session.budget
        if not limits or self.asking or call.joined:
            return
        priced = call.kind is SpanKind.LLM and Resource.COST_USD in limits
        if priced and self._prices.cost(call.name, Tokens()) is None:
            self._run.stop(StopCause.BUDGET, _unpriced(call.name))
            return
        for resource in _SPENDS.get(call.kind, ()):
            if resource in limits and self._left(resource) <= 0:
                self._exhausted(resource, call)
                return

    def model_started(self) -> None:
        self._models_in_flight += 1

    def model_ended(self, call: Call, result: Result) -> float | None:
        self._models_in_flight -= 1
        limits, tokens, cost = self._run.session.budget, result.tokens, None
        if tokens is None:
            counted = not result.failed and limits.keys() & {Resource.TOKENS, Resource.COST_USD}
            sizes = (len(text or "") for text in (call.input, result.output))
            tokens = Tokens(*(size // _CHARACTERS_PER_TOKEN for size in sizes if counted))
        used = (event := pb.Event()).usage_recorded
        used.model, used.input_tokens, used.output_tokens = call.name, tokens.input, tokens.output
        if limits and Resource.COST_USD in limits:
            cost = self._prices.cost(call.name, tokens)
        if cost is not None:
            used.cost_usd = cost
        self._run.publish(event, "usage_recorded")
        return cost if result.tokens else None

    def _used(self, resource: Resource) -> float:
        if resource is Resource.SECONDS:
            return self._run.recorder.elapsed()
        in_flight = self._models_in_flight if resource is Resource.MODEL_CALLS else 0
        return float(getattr(self._run.session.usage, resource) + in_flight)

    def _left(self, resource: Resource) -> float:
        return self._run.session.budget[resource] - self._used(resource)

    def _out_of_time(self) -> None:
        if self._left(Resource.SECONDS) > 0:
            self.start()  # it was topped up along with another limit
        else:
            self._exhausted(Resource.SECONDS, self._run.gate.describe(SpanKind.OTHER, "", None))

    def _exhausted(self, resource: Resource, call: Call) -> None:
        run = self._run
        used, limit = self._used(resource), run.session.budget[resource]
        detail = f"The budget of {resource} is used up: {used:,.10g} of {limit:,.10g}."
        ask = self._budget.on_limit == "pause" and run.reachable
        finding = Finding(
            kind=DriftKind.BUDGET_EXHAUSTED,
            severity=Severity.CRITICAL,
            detail=detail,
            agent=call.agent,
            task_id=call.task_id,
        )
        run.emit(
            drift_detected=finding.to_message(Level.PAUSE_ESCALATE if ask else Level.TERMINATE)
        )
        if not ask:
            run.stop(StopCause.BUDGET, detail, cause_id=finding.id)
            return

        def answered(answer: Answer) -> None:
            self.asking = False
            if answer.yes and answer.message:
                again = {resource.value: self._budget.limits.get(resource) or limit or 1}
                self._raise_limits(dict(answer.message.top_up or again), answer.message.id)
                if resource is Resource.SECONDS:
                    self.start()
            elif answer.decision is not Decision.WITHDRAWN:
                reason = f"{detail} No top-up came: {answer.why_not}."
                run.stop(StopCause.BUDGET, reason, cause_id=finding.id)
            run.wake()

        self.asking = True
        # It is the whole run's request, so stopping one attempt does not withdraw it.
        state = to_json({"resource": resource, "used": used, "limit": limit})
        request = run.gate.describe(SpanKind.OTHER, "", state)
        timeout = run.policy.pause_timeout
        run.approvals.open(
            ApprovalKind.BUDGET, detail, request, answered, timeout=timeout, cause_id=finding.id
        )

    def _raise_limits(self, top_up: dict[str, float], cause_id: str) -> None:
        limits = self._run.session.budget
        raised = {name: limits[name] + amount for name, amount in top_up.items() if name in limits}
        self._run.emit(cause_id, budget_raised=pb.BudgetRaised(budget=raised))


def _unpriced(model: str) -> str:
    return (
        f"The run has a cost budget, but the price of model {model!r} is not known. Give it, in "
        f"dollars per million tokens: Budget(cost_usd=..., prices={{{model!r}: "
        "pilothouse.Price(input=..., output=...)})."
    )
