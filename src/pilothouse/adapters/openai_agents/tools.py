"""Gates function tools, which include MCP servers' tools and agents used as tools."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import agents.tool
from agents import FunctionTool
from agents.run_internal import tool_execution
from agents.tool import _FunctionToolInvocationResult
from agents.tool_context import ToolContext

from pilothouse.adapters.openai_agents.runs import current_relay
from pilothouse.adapters.per_run import working
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.runtime.gate import ToolCall, current_gate
from pilothouse.runtime.gated import declared


def fields(arguments: str) -> dict[str, Any]:
    """Arguments that are not a JSON object are shown as they came. The tool will object to them."""
    with suppress(ValueError):
        if isinstance(parsed := json.loads(arguments or "{}"), dict):
            return parsed
    return {"input": arguments}


async def _invoke(
    original: Callable[..., Any],
    *,
    function_tool: FunctionTool,
    context: ToolContext[Any],
    arguments: str,
    **how: Any,
) -> Any:
    """Outside the tool's timeout, so that waiting for a person does not count against it."""
    given, call_id = fields(arguments), context.tool_call_id
    options: dict[str, Any] = {}
    with suppress(ToolRejected):  # its rule may need the arguments as the function gets them
        options = declared(getattr(function_tool, "__wrapped__", None), function_tool.name, given)
    if call_id in current_relay().held:
        options["approval"] = True
    try:
        async with current_gate().tool_call(
            function_tool.name, given, call_id=call_id, **options
        ) as call:
            if call.info.approved and call.arguments != given:
                arguments = context.tool_arguments = json.dumps(call.arguments)
                context._function_tool_arguments = None  # parsed before any edit
            with working():
                result = await original(
                    function_tool=function_tool, context=context, arguments=arguments, **how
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


def install() -> None:
    intercept(tool_execution, "_invoke_function_tool_with_metadata", _invoke)
    intercept(tool_execution, "evaluate_function_tool_approval", _hold_at_gate)
    intercept(agents.tool, "run_sync_tool", _in_thread)
    intercept(agents.tool, "maybe_invoke_function_tool_failure_error_function", _report_failure)
