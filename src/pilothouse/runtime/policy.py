"""The limits that a run is held to, and what it must ask a person about."""

import logging
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any, Literal, TypedDict

import orjson

from pilothouse.model.control import ApprovalKind
from pilothouse.model.errors import ToolRejected, UsageError, describe
from pilothouse.model.prices import Price
from pilothouse.model.text import suggestion
from pilothouse.model.usage import Resource
from pilothouse.runtime.owner import Call

logger = logging.getLogger("pilothouse")

_UNMATCHED = (
    "approve=%r matches none of the tools that can be seen.%s If it names a nested agent's "
    "tool, or one that is not imported yet, that tool will be held and nothing is wrong. A plain "
    "function is held only with @pilothouse.tool."
)

#: Given a tool's name and arguments, whether the call needs approval.
type ApprovalRule = Callable[[str, Mapping[str, Any]], bool]


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits on a whole run, nested agents included. Calls in flight may overshoot them."""

    tokens: int | None = None
    cost_usd: float | None = None
    model_calls: int | None = None
    tool_calls: int | None = None
    #: Time spent paused or waiting for people doesn't count.
    seconds: float | None = None
    #: "pause" asks a person for a top-up, by default the same amount again, and stops the run if
    #: none comes in `pause_timeout`.
    on_limit: Literal["pause", "stop"] = "pause"
    #: For models whose price is not public, by name.
    prices: Mapping[str, Price] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.on_limit not in ("pause", "stop"):
            raise UsageError(f"on_limit is {self.on_limit!r}; it must be 'pause' or 'stop'.")
        for resource, limit in self.limits.items():
            if not limit >= 0:
                raise UsageError(f"The budget of {resource} is {limit}; it must be 0 or more.")

    @property
    def limits(self) -> dict[str, float]:
        limits = {resource.value: getattr(self, resource) for resource in Resource}
        return {resource: limit for resource, limit in limits.items() if limit is not None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """What a run is waiting for a person to answer."""

    id: str
    kind: ApprovalKind
    prompt: str
    tool: str
    arguments: dict[str, Any]
    agent: str
    session_id: str
    run_id: str


class PolicyOptions(TypedDict, total=False):
    """The keyword arguments that `Runner`, `wrap` and `watch` share. See `Policy`."""

    approve: str | ApprovalRule | Sequence[str | ApprovalRule]
    budget: Budget | None
    approval_timeout: float
    pause_timeout: float
    on_waiting: Callable[[Request], Awaitable[None] | None] | None
    max_delegation_depth: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    #: Tools that need approval: name patterns such as "delete_*", or rules.
    approve: str | ApprovalRule | Sequence[str | ApprovalRule] = ()
    budget: Budget | None = None
    #: Seconds that a request waits before it counts as a no.
    approval_timeout: float = 3600
    #: Seconds that a run paused by the ladder or its budget waits before it is stopped.
    pause_timeout: float = 600
    #: Called, sync or async, each time the run starts to wait for a person.
    on_waiting: Callable[[Request], Awaitable[None] | None] | None = None
    max_delegation_depth: int = 16
    rules: Sequence[str | ApprovalRule] = field(init=False)
    _checked: set[str] = field(default_factory=set, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in ("approval_timeout", "pause_timeout", "max_delegation_depth"):
            if not (isinstance(getattr(self, name), int | float) and getattr(self, name) > 0):
                raise UsageError(f"{name} is {getattr(self, name)}; it must be above 0.")
        if not isinstance(self.budget, Budget | None):
            raise UsageError(
                f"budget takes a Budget, such as Budget(cost_usd=2), not {self.budget!r}."
            )
        if not (self.on_waiting is None or callable(self.on_waiting)):
            raise UsageError(f"on_waiting takes a function, not {self.on_waiting!r}.")
        if self.approve is None:
            object.__setattr__(self, "approve", ())
        single = isinstance(self.approve, str) or not isinstance(self.approve, Iterable)
        object.__setattr__(self, "rules", (self.approve,) if single else (*self.approve,))  # type: ignore[misc]
        for rule in self.rules:
            if not isinstance(rule, str) and not callable(rule):
                raise UsageError(f"approve takes name patterns and functions, not {rule!r}.")
            if callable(rule) and hasattr(rule, "__wrapped__"):
                name = getattr(rule, "__name__", "")
                raise UsageError(f"approve takes a tool's name, not the tool: approve=[{name!r}].")

    def check_tools(self, names: Collection[str]) -> None:
        """Warn, once, of a pattern that matches none of an agent's tools: it may be a typo."""
        for rule in self.rules:
            if isinstance(rule, str) and rule not in self._checked:
                self._checked.add(rule)
                if not any(matches(name, rule) for name in names):
                    logger.warning(_UNMATCHED, rule, suggestion(rule, names))

    def unenforceable(self, hosted_tools: Iterable[str]) -> str:
        """What is wrong, if a pattern asks to hold a tool that the model's provider runs."""
        for tool in hosted_tools:
            for rule in self.rules:
                if isinstance(rule, str) and matches(tool, rule):
                    return (
                        f"approve={rule!r} matches {tool!r}, which the model's provider runs, so "
                        "it can't be held. Narrow the pattern, or take the tool from the agent."
                    )
        return ""

    def way_round(self, call: Call) -> str:
        """What is wrong, if the call could get past a rule unseen."""
        held = (not isinstance(rule, str) or matches(call.name, rule) for rule in self.rules)
        if call.unseen and any(held):
            return f"approve can't be enforced for {call.name}: {call.unseen}"
        return self.unenforceable(call.hosted_tools)

    def wants_approval(self, call: Call) -> bool:
        """By the tool's own wish or by a rule, unless a person has already approved it."""
        if call.approved or call.approval:
            return not call.approved
        for rule in self.rules:
            if isinstance(rule, str):
                if matches(call.name, rule):
                    return True
            elif rule_holds(rule, call.name, call.arguments or orjson.loads(call.input or "{}")):
                return True
        return False


def matches(tool: str, pattern: str) -> bool:
    """An MCP tool, "mcp__server__name", also goes by its own name."""
    own = tool.split("__", 2)[-1] if tool.startswith("mcp__") else tool
    return fnmatchcase(tool, pattern) or fnmatchcase(own, pattern)


def rule_holds(rule: ApprovalRule, tool: str, arguments: Mapping[str, Any]) -> bool:
    """A rule that raises refuses the call."""
    try:
        return bool(rule(tool, arguments))
    except Exception as error:
        raise ToolRejected(
            f"{tool} was refused because its approval rule raised {describe(error)}"
        ) from error
