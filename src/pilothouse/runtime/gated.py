"""What an agent's own code calls to pass through the gate."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, cast, overload

from pilothouse.model.errors import UsageError
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import AgentCall, ModelCall, ToolCall, current_gate
from pilothouse.runtime.policy import ApprovalRule, rule_holds
from pilothouse.runtime.waiting import Steps, block, is_async, wait

_DECLARED = "__pilothouse_tool__"
#: The name of every function that `tool` has decorated so far.
TOOL_NAMES: set[str] = set()


def agent(name: str, *, input: object = None) -> AgentCall:
    """A lane for one agent's work: `with` or `async with`."""
    return current_gate().agent(name, input=input)


def model_call(model: str, *, input: object = None, provider: str = "") -> ModelCall:
    """One request to a model: `with` or `async with`.

    Put `call.guidance` in front of the model, and give its reply and usage to `call.record`.
    """
    return current_gate().model_call(model, input=input, provider=provider)


async def ask_human(question: str) -> str:
    """Wait for a person's answer. Raises `NoAnswer` if none is given."""
    return await wait(_ask(question))


def ask_human_sync(question: str) -> str:
    """`ask_human` for sync code."""
    return block(_ask(question))


def _ask(question: str) -> Steps[str]:
    gate = current_gate()
    return gate.owner.ask(gate.describe(SpanKind.HUMAN, "question", to_text(question)))


@overload
def tool[F: Callable[..., Any]](function: F, /) -> F: ...
@overload
def tool[F: Callable[..., Any]](
    *, name: str | None = ..., approval: bool | ApprovalRule = ..., idempotent: bool = ...
) -> Callable[[F], F]: ...
def tool[F: Callable[..., Any]](
    function: F | None = None,
    /,
    *,
    name: str | None = None,
    approval: bool | ApprovalRule = False,
    idempotent: bool = False,
) -> F | Callable[[F], F]:
    """Send each call of a function, sync or async, through the gate.

    `approval` holds the call for a person: always, or when `approval(tool, arguments)` is true.
    A refusal raises `ToolRejected`. `idempotent` says that running it twice does no harm, so a
    resumed run may repeat it without asking.
    """

    def decorate(function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise UsageError(f"{function!r} is a generator, whose body would run past the gate.")
        signature = _Signature(function)
        tool_name = name or getattr(function, "__name__", type(function).__name__)

        declaration = _Declaration(tool_name, approval, idempotent)
        TOOL_NAMES.add(tool_name)

        def gated(bound: inspect.BoundArguments) -> ToolCall:
            arguments = signature.fields(bound)
            options = declaration.options(arguments)
            call = current_gate().tool_call(tool_name, arguments, function=wrapper, **options)
            call.defaults = signature.defaults
            call.joinable = False  # a call inside this one is another call, even of this tool
            return call

        @functools.wraps(function)
        def run_sync(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(args, kwargs)
            with gated(bound) as call:
                if call.info.approved:
                    args, kwargs = signature.edited(bound, call.arguments)
                call.record(result := function(*args, **kwargs))
                return result

        @functools.wraps(function)
        async def run_async(*args: Any, **kwargs: Any) -> Any:
            bound = signature.bind(args, kwargs)
            async with gated(bound) as call:
                if call.info.approved:
                    args, kwargs = signature.edited(bound, call.arguments)
                call.record(result := await function(*args, **kwargs))
                return result

        wrapper = run_async if is_async(function) else run_sync
        setattr(wrapper, _DECLARED, declaration)
        return cast(F, wrapper)

    return decorate(function) if function else decorate


def declared(function: object, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """What `tool` was told about a function, as options for `Gate.tool_call`.

    With these an adapter does the waiting in its own async hook, and not in a sync tool that may
    be on the event loop. Raises `ToolRejected` if the tool's approval rule raises.
    """
    declaration: _Declaration | None = getattr(function, _DECLARED, None)
    if not (declaration and declaration.name == name):
        return {}
    return declaration.options(arguments) | {"function": getattr(function, "__func__", function)}


@dataclass(frozen=True, slots=True)
class _Declaration:
    name: str
    approval: bool | ApprovalRule
    idempotent: bool

    def options(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        rule = self.approval
        wanted = rule_holds(rule, self.name, arguments) if callable(rule) else bool(rule)
        return {"approval": wanted, "idempotent": self.idempotent}


class _Signature:
    """Turns a call's arguments into the named fields that a person sees and edits, and back."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = inspect.signature(function, annotation_format=Format.STRING)
        parameters = self._signature.parameters.values()
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        self._extra = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), "")
        self._hidden = {self._extra} | {"self", "cls"}.intersection(
            list(self._signature.parameters)[:1]
        )

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> inspect.BoundArguments:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound

    def fields(self, bound: inspect.BoundArguments) -> dict[str, Any]:
        named = {key: value for key, value in bound.arguments.items() if key not in self._hidden}
        return named | bound.arguments[self._extra] if self._extra else named

    def edited(
        self, bound: inspect.BoundArguments, fields: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        extra = bound.arguments.get(self._extra, {})
        for key, value in fields.items():
            (extra if key in extra else bound.arguments)[key] = value
        return bound.args, bound.kwargs
