"""An agent that is a plain function, sync or async."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pilothouse.adapters.prompt import task_prompt
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool
from pilothouse.runtime.waiting import call_either, is_async


class CallableAdapter:
    """Takes `(task, session, tools)` or `(prompt)`. A sync function runs in a thread.

    The function may return an `InvocationResult`, text, or anything else, which becomes JSON.
    """

    def __init__(
        self, function: Callable[..., Any], available_agents: Sequence[str] | None = None
    ) -> None:
        self._call = function if is_async(function) else partial(call_either, function)
        self._takes_prompt = _takes_prompt(function)
        name = getattr(function, "__name__", "agent").strip("<>")
        self.available_agents = list(available_agents or [name])
        self.traits = AgentTraits(tool_names=())

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        if not self._takes_prompt:
            returned = await self._call(task, session, tools)
        else:
            # Until its model calls take guidance, it can be steered only through its prompt.
            invocation = current_gate().enclosing
            notes = invocation.guidance if invocation else []
            prompt = "\n\n".join([task_prompt(task, session), *notes])
            returned = await self._call(prompt)
        return InvocationResult.of(returned)


def _takes_prompt(function: Callable[..., Any]) -> bool:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"{function!r} is a generator. Return its answer, or use watch().")
    signature = inspect.signature(function, annotation_format=Format.STRING)
    # One that takes both, such as (prompt, model="a", temperature=0), is given a prompt.
    for arguments in (("prompt",), ("task", "session", "tools")):
        try:
            signature.bind(*arguments)
        except TypeError:
            continue
        return len(arguments) == 1 and list(signature.parameters)[1:3] != ["session", "tools"]
    written = signature.format(quote_annotation_strings=False)
    raise UsageError(
        f"{getattr(function, '__name__', function)}{written} can't be an agent. "
        "It must take (prompt) or (task, session, tools)."
    )
