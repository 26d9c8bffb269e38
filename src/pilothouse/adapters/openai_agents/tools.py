"""Gates function tools, which include MCP servers' tools and agents used as tools."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import agents.tool
from agents import FunctionTool
from agents.run_internal import tool_execution
from agents.tool import _FunctionToolInvocationResult
from agents.tool_context import ToolContext

from pilothouse.adapters.openai_agents.arguments import Use
from pilothouse.adapters.openai_agents.guardrails import check_changed
from pilothouse.adapters.openai_agents.runs import current_relay, is_held
from pilothouse.adapters.per_run import working
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import RunStopped, ToolRejected, UsageError
from pilothouse.runtime.gate import ToolCall, current_gate
from pilothouse.runtime.gated import declared


async def _invoke(
    original: Callable[..., Any],
    *,
    function_tool: FunctionTool,
    context: ToolContext[Any],
    arguments: str,
    **how: Any,
) -> Any:
    """Outside the tool's timeout, so that waiting for a person does not count against it."""
    use, call_id = Use(function_tool, arguments), context.tool_call_id
    name, shown = function_tool.name, use.arguments.shown
    options: dict[str, Any] = {}
    function = getattr(function_tool, "__wrapped__", None)
    with suppress(ToolRejected):  # its rule raises again inside the tool, and that refuses the call
        options = declared(function, name, use.arguments.values or shown)
    if is_held(call_id):
        options["approval"] = True
    try:
        async with current_gate().tool_call(name, shown, call_id=call_id, **options) as call:
            approved = use.hand_over(call.arguments, context)
            if approved != arguments:
                await check_changed(function_tool, context, approved)
            with working():
                result = await original(
                    function_tool=function_tool, context=context, arguments=approved, **how
                )
            call.record(result.output)
            if result.is_sdk_generated_error:
                call.end(str(result.output))
            return result
    except ToolRejected as error:
        return _FunctionToolInvocationResult(refusal(error), is_sdk_generated_error=True)


def _in_thread(
    original: Callable[..., Any], function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    return original(working()(function), *args, **kwargs)


async def _report_failure(original: Callable[..., Any], *, error: BaseException, **how: Any) -> Any:
    """The SDK tells the model only that something went wrong. The span gets the cause."""
    if isinstance(call := current_gate().enclosing, ToolCall):
        if isinstance(error, ToolRejected):
            raise error
        call.end(error)
    return await original(error=error, **how)


async def _hold_at_gate(
    original: Callable[..., Any], tool: FunctionTool, context: object, arguments: str, call_id: str
) -> Any:
    """Turns `needs_approval` into a wait at the gate, in place of the end of the SDK's run."""
    evaluation = await original(tool, context, arguments, call_id)
    relay = current_relay()
    if relay.asks and evaluation.outcome == "require_approval":
        relay.held.add(call_id)
        evaluation.outcome = "invoke"
    return evaluation


def _report_late(original: Callable[..., Any], task: asyncio.Task[Any], **how: Any) -> None:
    """The SDK would log a held tool's stop as a fatal error."""
    if task.cancelled() or not isinstance(task.exception(), RunStopped):
        original(task, **how)


def install() -> None:
    intercept(tool_execution, "_invoke_function_tool_with_metadata", _invoke, stray=_invoke)
    intercept(tool_execution, "evaluate_function_tool_approval", _hold_at_gate)
    intercept(agents.tool, "run_sync_tool", _in_thread)
    intercept(agents.tool, "maybe_invoke_function_tool_failure_error_function", _report_failure)
    with suppress(UsageError):  # Nothing is gated here.
        intercept(tool_execution, "_consume_function_tool_task_result", _report_late)
