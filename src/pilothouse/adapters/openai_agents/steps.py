"""Follows each step of a run, from a model's reply to the last of its results."""

from collections.abc import Callable
from typing import Any

import agents.run
from agents import RunItem
from agents.run_internal import run_loop, turn_resolution

from pilothouse.adapters.openai_agents.runs import current_relay
from pilothouse.adapters.seams import intercept


async def _step(original: Callable[..., Any], **how: Any) -> Any:
    relay = current_relay()
    relay.sends_deltas = how["server_manages_conversation"]
    progress = relay.invocation.progress
    progress.begin(how["processed_response"].new_items)
    result = await original(**how)
    guards = how["bindings"].public_agent.output_guardrails or how["run_config"].output_guardrails
    progress.settle(result, guarded=bool(guards))
    return result


def _commit(original: Callable[..., Any], committer: object, item: RunItem) -> None:
    """The SDK commits a result once the tool's output guardrails have passed it."""
    original(committer, item)
    current_relay().invocation.progress.step.append(item)


async def _take_live_input(original: Callable[..., Any], **how: Any) -> Any:
    current_relay().invocation.progress.begin(items := await original(**how))
    return items


def install() -> None:
    intercept(turn_resolution, "execute_tools_and_side_effects", _step)
    intercept(turn_resolution._ToolOutputCommitter, "__call__", _commit)
    for loop in (agents.run, run_loop):
        intercept(loop, "admit_pending_input", _take_live_input)
