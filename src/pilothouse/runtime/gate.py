"""The gate: every agent start, model call and tool call passes through here.

An adapter takes `current_gate()`, makes a call from it, and either enters the call as a context
manager or, from a pair of hooks, uses `start` and `end`.
"""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any

from pilothouse.model.ids import new_span_id
from pilothouse.model.spans import Attr, SpanKind
from pilothouse.model.text import clean, to_json, to_text
from pilothouse.runtime.gate_calls import AgentCall, GatedCall, Handoff, ModelCall, ToolCall
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.runtime.owner import Call, Owner

__all__ = [
    "AgentCall",
    "Gate",
    "GatedCall",
    "ModelCall",
    "ToolCall",
    "current_gate",
    "install_gate",
]


@dataclass(slots=True)
class Gate:
    """A place in a run: its lane, its task and the call that encloses it. Never changed."""

    owner: Owner = OUTSIDE
    lane: str = ""
    task_id: str = ""
    attempt: int = 0
    depth: int = 0
    internal: bool = False
    enclosing: GatedCall | None = None
    assists: str = ""

    @property
    def active(self) -> bool:
        """Whether this is inside a run."""
        return self.owner is not OUTSIDE

    def aside(self) -> Gate:
        """For work that only assists this lane. It takes no note but one for a lane of its own."""
        return replace(self, assists=self.lane)

    def agent(self, name: str, *, input: object = None, kind: str = "") -> AgentCall:
        """An agent's work, in its own lane. `kind` is what its framework calls it."""
        call = AgentCall(self, name, _captured(input))
        call.info.agent = call.info.name or self.lane
        call.info.depth += 1
        if kind:
            call.attributes[Attr.AGENT_KIND] = kind
        return call

    def step(self, name: str, *, input: object = None) -> GatedCall:
        """Work that is neither an agent, a model nor a tool."""
        return GatedCall(self, name, _captured(input))

    def model_call(
        self,
        model: str,
        *,
        input: object = None,
        provider: str = "",
        hosted_tools: Iterable[str] = (),
    ) -> ModelCall:
        call = ModelCall(self, model, _captured(input))
        call.info.hosted_tools = tuple(hosted_tools)
        if type(self.enclosing) is ToolCall:  # a tool's own use of a model is not the agent's turn
            call.info.aside = self.lane
        call.attributes[Attr.MODEL] = call.info.name
        if provider:
            call.attributes[Attr.PROVIDER] = provider
        return call

    def tool_call(
        self,
        name: str,
        arguments: Mapping[str, Any],
        *,
        call_id: str = "",
        approval: bool = False,
        idempotent: bool = False,
        function: object = None,
    ) -> ToolCall:
        """`function` is the `tool`-decorated one that the call will run, where that is known."""
        call = ToolCall(self, name, to_json(arguments := dict(arguments)))
        call.arguments = call.info.arguments = arguments
        call.function = function
        call.info.approval, call.info.idempotent = approval, idempotent
        call.attributes[Attr.TOOL] = call.info.name
        if call_id:
            call.attributes[Attr.TOOL_CALL_ID] = call_id
        return call

    def handoff(self, to: str) -> GatedCall:
        """This lane's agent passes the conversation to another, and does not get it back."""
        call = Handoff(self, to, None)
        call.attributes[Attr.HANDOFF_TO] = call.info.name
        return call

    def describe(self, kind: SpanKind, name: str, input: str | None) -> Call:
        parent = self.enclosing.info.id if self.enclosing else ""
        return Call(
            new_span_id().hex(),
            parent,
            kind,
            clean(name),
            self.lane,
            self.task_id,
            self.attempt,
            self.depth,
            input,
            self.internal,
            self.assists,
        )

    def within(self, call: Call, enclosing: GatedCall) -> Gate:
        return Gate(
            self.owner,
            call.agent,
            call.task_id,
            call.attempt,
            call.depth,
            call.internal,
            enclosing,
            self.assists,
        )

    def install(self) -> Gate:
        """Make this the current gate, and give the one that was."""
        previous = _current.get()
        _current.set(self)
        return previous

    def installed(self) -> _Installed:
        """Make this the current gate for a block, where a framework has lost the context."""
        return _Installed(self)


class _Installed:
    __slots__ = ("_gate",)

    def __init__(self, gate: Gate) -> None:
        self._gate = gate

    def __enter__(self) -> Gate:
        gate, self._gate = self._gate, _current.get()
        _current.set(gate)
        return gate

    def __exit__(self, *exception: object) -> None:
        _current.set(self._gate)


_current: ContextVar[Gate] = ContextVar("pilothouse_gate", default=Gate())  # noqa: B039
current_gate = _current.get
#: For hooks that can't wrap the work in `installed`.
install_gate = _current.set


def _captured(value: object) -> str | None:
    return None if value is None else to_text(value)
