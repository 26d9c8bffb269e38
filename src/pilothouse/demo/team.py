"""The team: one ordinary tool loop, wrapped as any agent would be."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pilothouse
from pilothouse import InvocationResult, Session, Task
from pilothouse.adapters.prompt import task_prompt
from pilothouse.demo import planning, script
from pilothouse.demo.tools import TOOLS, speed
from pilothouse.model.errors import describe
from pilothouse.model.text import to_text
from pilothouse.testing import ModelRequest, Reply, ScriptedModel, ToolUse

REQUEST = "Checkout has been slow since Tuesday. Find out why, and send engineering a short report."
MAX_TURNS = 40


def build_runner() -> pilothouse.Runner:
    return pilothouse.wrap(
        pilothouse.CallableAdapter(_do_task, planning.AGENTS),
        planner=pilothouse.LLMPlanner(planning.call_llm, "scripted"),
        executor=pilothouse.ParallelDAGExecutor(),
    )


async def _do_task(task: Task, session: Session, tools: Sequence[object]) -> InvocationResult:
    answer = await _converse(task.id, task_prompt(task, session), task, session)
    gave_up = answer.startswith(script.GIVING_UP)
    return InvocationResult(task.id, answer, error=answer if gave_up else None)


async def _converse(role: str, prompt: str, task: Task, session: Session) -> str:
    actor = script.actor(role, task, session.state.setdefault("steers", []))

    def paced(request: ModelRequest) -> Reply:
        reply = actor(request)
        return replace(reply, seconds=reply.seconds / speed.get())

    async def call(use: ToolUse) -> dict[str, str]:
        try:
            if use.name == "ask_reviewer":
                async with pilothouse.agent("reviewer", input=use.arguments["draft"]) as lane:
                    result = await _converse("review", use.arguments["draft"], task, session)
                    lane.record(result)
            else:
                tool: Any = TOOLS[use.name]
                result = to_text(await tool(**use.arguments))
        except Exception as error:
            result = describe(error)
        return {"role": "tool", "name": use.name, "content": result}

    model = ScriptedModel(*[paced] * MAX_TURNS)
    messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
    while (reply := await model.complete(messages)).tool_calls:
        messages += [{"role": "user", "content": note} for note in model.requests[-1].guidance]
        messages += [reply.message, *await asyncio.gather(*map(call, reply.tool_calls))]
    return reply.text
