"""Sends ADK's agents, models and tools through the gate, at the methods that they all implement.

A plugin would not do: an `AgentTool` can leave plugins behind, and an agent's own callbacks run
after them, so they could change the arguments that a person approved.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import cache
from typing import Any

from google.adk.agents import BaseAgent, Context, InvocationContext, LlmAgent
from google.adk.events import Event
from google.adk.flows.llm_flows.tools import _caller
from google.adk.models.base_llm import BaseLlm
from google.adk.tools.base_tool import BaseTool
from google.adk.workflow import BaseNode, Workflow
from google.genai import types

from pilothouse.adapters.adk import arguments, calls, content, history
from pilothouse.adapters.adk.briefing import (
    Invocation,
    Turn,
    current_invocation,
    current_turn,
    step,
)
from pilothouse.adapters.seams import intercept, noticed, rely_on
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import RunStopped, ToolRejected, UsageError
from pilothouse.runtime.gate import Gate, GatedCall, ToolCall, current_gate

type Events = AsyncGenerator[Event]
type Method = Callable[..., Any]


@cache
def install() -> None:
    """Outside a run, every method still does just what it did."""
    rely_on(BaseLlm, "generate_content_async")
    rely_on(BaseTool, "run_async", "_get_declaration")
    rely_on(_caller, "_build_response_event")
    arguments.check_seams()
    history.install()
    intercept(BaseNode, "run", _node, stray=_stray_node)
    intercept(BaseAgent, "run_async", _agent)
    intercept(_caller, "_execute_single_prepared_call", calls.around_callbacks)
    _intercept_family(BaseLlm, "generate_content_async", calls.model_call, noticed)
    _intercept_family(BaseTool, "run_async", calls.tool_call, calls.tool_call)


def _intercept_family(base: Any, name: str, wrapper: Method, stray: Method) -> None:
    """In every subclass, present or future, that has its own method or one from a mixin."""

    def cover(cls: type) -> None:
        source = next(ancestor for ancestor in cls.__mro__ if name in vars(ancestor))
        if source is cls or not issubclass(source, base):
            intercept(cls, name, wrapper, stray=stray)

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        cover(cls)

    family = base.__subclasses__()
    for cls in family:
        cover(cls)
        family += cls.__subclasses__()
    base.__init_subclass__ = classmethod(on_subclass)


def _node(original: Method, node: BaseNode, *, ctx: Context, node_input: Any) -> Events:
    def run(given: Any, gate: Gate) -> Events:
        events = original(node, ctx=ctx, node_input=given)
        return _work(node, given, gate, ctx, events)

    return _as_called(node, node_input, run)


def _stray_node(original: Method, node: BaseNode, *, ctx: Context, node_input: Any) -> Events:
    return _as_called(node, node_input, lambda given, _: original(node, ctx=ctx, node_input=given))


def _as_called(node: BaseNode, given: Any, run: Callable[[Any, Gate], Events]) -> Events:
    """To its delegator's model, an agent in task mode is a tool."""
    delegated = isinstance(node, LlmAgent) and node.mode == "task" and node.parent_agent
    if delegated and isinstance(given, dict):
        return _delegate(current_gate().tool_call(node.name, given), given, run)
    return run(given, current_gate())


async def _delegate(
    call: ToolCall, task: dict[str, Any], run: Callable[[Any, Gate], Events]
) -> Events:
    try:
        await call.start()
    except ToolRejected as error:
        yield Event(output={"error": refusal(error)})
        return
    task.update(call.arguments)  # in place: ADK reads the task from the call in the history
    try:
        async with aclosing(run(task, call.inside)) as events:
            async for event in events:
                if event.output is not None:
                    call.record(event.output)
                yield event
    except BaseException as error:
        call.end(error)
        raise
    call.end()


def _agent(original: Method, agent: BaseAgent, parent_context: InvocationContext) -> Events:
    events: Events = original(agent, parent_context)
    turn = current_turn.get()
    if turn and turn.call is current_gate().enclosing and turn.call.info.name == agent.name:
        turn.context = parent_context  # it is being run as a node, which has opened its lane
        return events
    given = parent_context.user_content
    return _work(agent, given, current_gate(), parent_context, events)


def _invocation(context: Context | InvocationContext) -> InvocationContext:
    """A node's is a copy, which is slow to make."""
    return context.get_invocation_context() if isinstance(context, Context) else context


async def _work(
    node: BaseNode,
    given: object,
    gate: Gate,
    context: Context | InvocationContext,
    events: Events,
) -> Events:
    turn = current_turn.get()
    invocation = current_invocation.get() or (turn.invocation if turn else Invocation())
    gate = invocation.transfers.pop(node.name, gate)
    if invocation.session and context.run_config and context.run_config.support_cfc:
        raise UsageError("support_cfc uses a live model, whose calls Pilothouse can't gate.")
    given = content.text_of(given) if isinstance(given, types.Content) else given
    if isinstance(node, BaseAgent | Workflow):
        call: GatedCall = gate.agent(node.name, input=given, kind=type(node).__name__)
        turn = Turn(call, invocation, context if isinstance(context, InvocationContext) else None)
    else:
        call = gate.step(node.name, input=given)
    ending: BaseException | str | None = None
    spent = False
    try:
        await call.start()
        inside = call.inside
        while event := await step(anext(events, None), inside, turn):
            if (answer := content.answer_in(event)) is not None:
                call.record(answer)
            if event.author == node.name and not event.partial:
                ending = content.error_in(event)
                if (to := event.actions.transfer_to_agent) and to != node.name:
                    async with inside.handoff(to):
                        invocation.transfers[to] = inside
            yield event
        spent = True
    except GeneratorExit as error:
        # ADK also closes an agent that has handed over, or that has ended its loop.
        task = asyncio.current_task()
        if _invocation(context).is_aborted or (task and task.cancelling()):
            ending = error
        raise
    except BaseException as error:
        ending = error
        if isinstance(error, RunStopped) and current_invocation.get() and not invocation.nested:
            _invocation(context).abort()  # so that ADK answers the tool calls that are still open
        raise
    finally:
        try:
            if not spent:
                await step(events.aclose(), call.inside, turn)
            if isinstance(ending, BaseException) and turn and turn.call is call:
                await history.keep_results(turn)
        finally:
            call.end(ending)
