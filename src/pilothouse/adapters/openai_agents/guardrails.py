"""Keeps an agent's guardrails working as they do without Pilothouse."""

from collections.abc import Callable
from copy import copy
from typing import Any

import agents.run
from agents import (
    FunctionTool,
    InputGuardrail,
    OutputGuardrail,
    RunConfig,
    ToolInputGuardrail,
    ToolOutputGuardrail,
)
from agents.run_internal import run_loop, tool_execution
from agents.tool_context import ToolContext

from pilothouse.adapters.openai_agents.runs import current_relay
from pilothouse.adapters.seams import aside, intercept, rely_on
from pilothouse.model.errors import ToolRejected


async def check_changed(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> None:
    """Put arguments that are no longer the model's to the tool's input guardrails.

    Raises `ToolRejected`, or the SDK's error for a tripwire.
    """
    context = copy(context)  # the SDK knows a call by the identity of its `tool_call`
    if context.tool_call:
        context.tool_call = context.tool_call.model_copy(update={"arguments": arguments})
    check: Callable[..., Any] = tool_execution._execute_tool_input_guardrails
    objection = await check(
        func_tool=tool, tool_context=context, agent=context.agent, tool_input_guardrail_results=[]
    )
    if objection is not None:
        raise ToolRejected(
            f"{tool.name} was not run: its arguments were changed to {arguments}, which a "
            f"guardrail refused: {objection}"
        )


async def _check_input(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    result = await aside(original, *args, **kwargs)
    if (relay := current_relay(None)) and not result.output.tripwire_triggered:
        relay.invocation.checks_passed += 1
    return result


def _new_input(original: Callable[..., Any], input: object, config: RunConfig, **how: Any) -> Any:
    """Every turn is checked as a first one is, without the history that was put before it."""
    asked = current_relay().invocation.asked
    return original(input if asked is None else asked, config, **how)


def install() -> None:
    rely_on(tool_execution, "_execute_tool_input_guardrails")
    intercept(InputGuardrail, "run", _check_input)
    for guardrail in (OutputGuardrail, ToolInputGuardrail, ToolOutputGuardrail):
        intercept(guardrail, "run", aside)
    for loop in (agents.run, run_loop):
        intercept(loop, "prepare_initial_guardrail_input", _new_input)
