"""Gates the tools of every toolset, and brings the agent's own approvals to the gate."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved
from pydantic_ai.capabilities import CombinedCapability
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ModelRetry, ToolFailed
from pydantic_ai.messages import ToolReturn
from pydantic_ai.tool_manager import ToolManager, ValidatedToolCall

from pilothouse.adapters.arguments import as_json, coerced, defaults
from pilothouse.adapters.seams import intercept, rely_on
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import ToolCall, current_gate
from pilothouse.runtime.gated import declared


@dataclass(slots=True)
class Approvals:
    """Those that agents ask for under `run`, where no application is there to take them."""

    #: Calls that the framework was told to go on with, for the gate to hold.
    held: set[tuple[object, str]] = field(default_factory=set)
    #: The arguments of calls that a person approved before the tool itself asked.
    given: dict[tuple[object, str], dict[str, Any]] = field(default_factory=dict)


approvals: ContextVar[Approvals | None] = ContextVar("pilothouse_approvals", default=None)


class _Edited(BaseException):
    """Takes a call that a person edited back out through the agent's hooks, to meet them again."""

    def __init__(self, call: ToolCall, shown: dict[str, Any]) -> None:
        self.call, self.shown = call, shown
        self.edits = {name: new for name, new in call.arguments.items() if new != shown[name]}
        #: Edits of fields that the hooks convert. The person saw them converted, and meant that.
        self.final: dict[str, Any] = {}


#: The edited call that is on its way in again.
_returning: ContextVar[_Edited | None] = ContextVar("pilothouse_edited_call", default=None)


async def _execute_with_hooks(
    original: Callable[..., Any], manager: ToolManager[Any], validated: Any, **how: Any
) -> Any:
    try:
        return await original(manager, validated, **how)
    except _Edited as raised:
        edited, call = raised, raised.call
    token = _returning.set(edited)
    try:
        before = _settled(validated)[1]
        validated = await _with_edits(manager, validated, edited.edits)
        shown = _settled(validated)[1]
        for name in edited.edits.keys() & shown.keys():
            call.arguments[name] = shown[name]
            if before.get(name) != edited.shown[name]:
                edited.final[name] = edited.edits[name]
        return await _execute_with_hooks(original, manager, validated, **how)
    except BaseException as error:
        call.end(error)
        if isinstance(error, ToolRejected):
            failed = ToolFailed(refusal(error))
            raise manager._wrap_error_as_failed(call.info.name, validated.call, failed) from error
        raise
    finally:
        _returning.reset(token)
        call.end("The agent's hooks did not let it run as it was edited.")


async def _execute(
    original: Callable[..., Any], manager: ToolManager[Any], validated: Any, **how: Any
) -> Any:
    own, key = approvals.get() or Approvals(), (validated.ctx.run_id, validated.call.tool_call_id)
    try:
        if (edited := _returning.get()) and edited.final:
            validated = await _with_edits(manager, validated, edited.final)
        validated, shown = _settled(validated)
        call = await _admitted(validated, shown, own, key)
        try:
            with call.inside.installed():
                result = await original(manager, validated, **how)
        except (ApprovalRequired, CallDeferred) as deferral:
            if call.info.approved and isinstance(deferral, ApprovalRequired):
                own.given[key] = call.arguments
            call.record("Deferred.")
            call.end()
            raise
        except BaseException as error:
            call.end(error)
            raise
    except ToolRejected as error:
        raise ToolFailed(refusal(error)) from error
    call.record(result.return_value if isinstance(result, ToolReturn) else result)
    call.end()
    return result


async def _admitted(
    validated: Any, shown: dict[str, Any], own: Approvals, key: tuple[object, str]
) -> ToolCall:
    name = validated.call.tool_name
    if edited := _returning.get():
        _returning.set(None)
        if (edited.call.info.name, edited.call.arguments) == (name, shown):
            return edited.call
    options = declared(_function(validated.tool), name, validated.validated_args)
    if edited or key in own.held:  # what a hook made of an edit, nobody has seen
        own.held.discard(key)
        options["approval"] = True
    call = current_gate().tool_call(name, shown, call_id=key[1], **options)
    call.info.approved = own.given.pop(key, None) == shown
    await call.start()
    if call.info.approved and call.arguments != shown:
        raise _Edited(call, shown)
    return call


def _function(tool: object) -> object:
    """The Python function behind a tool, if there is one."""
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _settled(validated: Any) -> tuple[Any, dict[str, Any]]:
    """The call to make, and its arguments as the tool gets them, by the names the model knows."""
    args, schema = validated.validated_args, validated.tool.tool_def.parameters_json_schema
    given = validated.call.args_as_dict()
    if args == given and repr(typed := coerced(schema, args)) != repr(args):
        validated = replace(validated, validated_args=(args := typed))  # no function has read them
    shown = as_json(args, given)
    if not args.keys() <= (known := schema.get("properties", args)).keys():
        # A function's only parameter can stand for all the fields, or they can have aliases.
        whole = next(iter(shown.values())) if len(shown) == 1 else None
        fits = isinstance(whole, dict) and whole.keys() == known.keys()
        shown = whole if fits else coerced(schema, given)  # type: ignore[assignment]
    return validated, defaults(schema) | shown


async def _with_edits(
    manager: ToolManager[Any], validated: ValidatedToolCall[Any], edits: dict[str, Any]
) -> ValidatedToolCall[Any]:
    """A person's edit is checked and converted as the model's arguments were."""
    call = replace(validated.call, args=to_json(validated.call.args_as_dict() | edits))
    try:
        checked = await manager.validate_tool_call(
            call, approved=True, wrap_validation_errors=False
        )
    except (ValidationError, ModelRetry) as error:
        problem = f"{call.tool_name} was not run: a person's edit is not valid. {error}"
        raise ToolRejected(problem) from error
    args = checked.validated_args or {}
    if edits.keys() <= args.keys():  # the rest stay as the person saw them
        args = (validated.validated_args or {}) | {name: args[name] for name in edits}
    return replace(validated, validated_args=args)


async def _resolve(
    original: Callable[..., Any],
    manager: ToolManager[Any],
    requests: DeferredToolRequests,
    **how: Any,
) -> DeferredToolResults | None:
    """Lets through what the agent's own handlers left, only to hold it at the gate."""
    results: DeferredToolResults | None = await original(manager, requests, **how)
    left = requests.remaining(results) if results else requests
    if not ((own := approvals.get()) and left and left.approvals and manager.ctx):
        return results
    keys = [(manager.ctx.run_id, call.tool_call_id) for call in left.approvals]
    own.held.update(keys)
    passes = {key[1]: ToolApproved(override_args=own.given.get(key)) for key in keys}
    ours = left.build_results(approvals=passes)
    if results:
        ours.update(results)
    return ours


def _resolves(original: Callable[..., Any], capability: object, ctx: object) -> bool:
    """`run_stream` ends at a deferred call unless it knows that something will answer it."""
    return approvals.get() is not None or bool(original(capability, ctx))


def install() -> None:
    rely_on(ToolManager, "_wrap_error_as_failed")
    intercept(ToolManager, "_run_execute_hooks", _execute_with_hooks)
    intercept(ToolManager, "_raw_execute", _execute, stray=_execute)
    intercept(ToolManager, "resolve_deferred_tool_calls", _resolve)
    intercept(CombinedCapability, "_handles_deferred_tool_calls", _resolves)
