"""Holds a hand-off for approval, by the name of the tool that the model calls to make it.

It is not charged or recorded as a tool call. One that is refused leaves the conversation with the
agent that has it, whose model is told why.
"""

import json
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from typing import Any

from agents import Agent, Handoff
from agents.run_internal import turn_resolution
from agents.run_internal.run_steps import ToolRunHandoff

from pilothouse.adapters.arguments import SchemaArguments
from pilothouse.adapters.openai_agents.arguments import fields
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.runtime.gate import current_gate


def names(agent: Agent[Any]) -> Iterator[str]:
    for target in agent.handoffs:
        yield target.tool_name if isinstance(target, Handoff) else Handoff.default_tool_name(target)


async def _decided(run: ToolRunHandoff) -> ToolRunHandoff:
    handoff, use = copy(run.handoff), run.tool_call
    arguments = SchemaArguments(fields(use.arguments), handoff.input_json_schema)
    call = current_gate().tool_call(handoff.tool_name, arguments.shown, call_id=use.call_id)
    try:
        await call.rewrite(arguments.shown)  # asks the gate, and starts nothing
        if arguments.edit(call.arguments):
            edited = json.dumps(arguments.sent)
            handoff.on_invoke_handoff = lambda context, _: run.handoff.on_invoke_handoff(
                context, edited
            )
    except ToolRejected as error:
        message = refusal(error)
        handoff.on_invoke_handoff, handoff.failure_error_function = _refuse, lambda *_: message
    return replace(run, handoff=handoff)


async def _refuse(context: object, arguments: str) -> Agent[Any]:
    raise ToolRejected("The hand-off was refused.")


async def _hand_off(
    original: Callable[..., Any], *, run_handoffs: list[ToolRunHandoff], **how: Any
) -> Any:
    """The SDK makes only the first hand-off of a reply."""
    if current_gate().owner.has_rules:
        run_handoffs = [await _decided(run_handoffs[0]), *run_handoffs[1:]]
    return await original(run_handoffs=run_handoffs, **how)


def install() -> None:
    intercept(turn_resolution, "execute_handoffs", _hand_off, stray=_hand_off)
