"""Puts a graph's own `interrupt()` to the operator, and turns the answer into a resume value.

An answer is text, unless it is a JSON object, list or boolean, or the interrupt has a
`response_schema`. Declining fails the run.
"""

import asyncio
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import orjson
from langchain_core.tools import BaseTool
from langgraph.types import Command, Interrupt

from pilothouse.adapters.langchain.memory import memory_of
from pilothouse.adapters.langchain.tools import aliases_of, as_it_would_get
from pilothouse.model.errors import ToolRejected
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json, to_text
from pilothouse.otlp.values import dig
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.gated import ask_human
from pilothouse.runtime.waiting import wait

_ANY = ("approve", "edit", "reject")


async def resumption(interrupts: Collection[Interrupt[Any]]) -> Command[Any]:
    """Raises `NoAnswer` if a question is declined or expires."""
    answers = await asyncio.gather(*map(_answer, interrupts))
    return Command(resume={i.id: answer for i, answer in zip(interrupts, answers, strict=True)})


async def _answer(interrupt: Interrupt[Any]) -> object:
    decide = partial(_decision, memory_of(current_gate()).tools_at.pop(interrupt.id, {}))
    match interrupt.value:  # `HumanInTheLoopMiddleware` asks in these two forms
        case {"action_requests": list(actions), "review_configs": list(reviews)}:
            allowed = {review["action_name"]: review["allowed_decisions"] for review in reviews}
            asked = (decide(action, allowed.get(action["name"], _ANY)) for action in actions)
            return {"decisions": await asyncio.gather(*asked)}
        case {"type": "tool_approval", "name": _, "args": _}:
            return await decide(interrupt.value, _decisions_in(interrupt.response_schema))
    schema = interrupt.response_schema
    as_json = isinstance(schema, dict) and schema.get("type") != "string"
    hint = f"\nAnswer in JSON that fits: {to_json(schema)}" if as_json else ""
    text = await ask_human(to_text(interrupt.value) + hint)
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return text
    return value if as_json or (not schema and isinstance(value, bool | dict | list)) else text


def _decisions_in(schema: Any) -> Collection[str]:
    only = dig(schema, "properties", "type", "const")
    return [only] if only else dig(schema, "discriminator", "mapping") or _ANY


async def _decision(
    tools: Mapping[str, BaseTool], action: dict[str, Any], allowed: Collection[str]
) -> dict[str, Any]:
    """A refusal that the agent has no decision for fails the run."""
    gate, tool = current_gate(), tools.get(action["name"])
    shown = as_it_would_get(tool, action["args"]) if tool else action["args"]
    call = gate.describe(SpanKind.TOOL, action["name"], to_json(shown))
    call.approval = call.joined = True  # it is charged and recorded when it runs
    try:
        edits = (await wait(gate.owner.admit(call))).edits
        if edits and "edit" not in allowed:
            raise ToolRejected(
                f"{call.name} was not run: it was edited, and the agent forbids that."
            )
    except ToolRejected as refusal:
        if kind := next((kind for kind in ("reject", "respond") if kind in allowed), None):
            return {"type": kind, "message": str(refusal)}
        raise
    if tool:
        edits = {aliases_of(tool).get(name, name): value for name, value in edits.items()}
    edited = {"name": action["name"], "args": action["args"] | edits}
    if edits or "approve" not in allowed:
        return {"type": "edit", "edited_action": edited}
    return {"type": "approve"}
