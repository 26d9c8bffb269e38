"""Sends ADK's agents, models and tools through the gate, at the methods that they all implement.

A plugin would not do: an `AgentTool` can leave plugins behind, and an agent's own callbacks run
after them, so they could change the arguments that a person approved.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

from google.adk.agents import BaseAgent, Context, InvocationContext
from google.adk.events import Event
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.tools import BaseTool, ToolContext
from google.adk.workflow import BaseNode, Workflow
from google.genai import types

from pilothouse.adapters.adk import content
from pilothouse.adapters.adk.briefing import (
    Invocation,
    Reporter,
    Turn,
    current_invocation,
    current_turn,
)
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import RunStopped, ToolRejected
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import Gate, GatedCall, current_gate, install_gate
from pilothouse.runtime.gated import declared

T = TypeVar("T")
Events = AsyncGenerator[Event, None]
Responses = AsyncGenerator[LlmResponse, None]
Method = Callable[..., Any]

#: ADK puts this label on the requests that an agent makes for its own turn.
_AGENT_LABEL = "adk_agent_name"
#: The tool call in hand, which a subclass or a wrapping tool passes on.
_tool_in_hand: ContextVar[tuple[str, int] | None] = ContextVar("adk_tool", default=None)


@cache
def install() -> None:
    """Outside a run, every method still does just what it did."""
    intercept(BaseNode, "run", _node)
    intercept(BaseAgent, "run_async", _agent)
    _intercept_family(BaseLlm, "generate_content_async", _model)
    _intercept_family(BaseTool, "run_async", _tool)


def _intercept_family(base: Any, name: str, wrapper: Method) -> None:
    """In every subclass, present or future, that has its own method or one from a mixin."""

    def cover(cls: type) -> None:
        source = next(ancestor for ancestor in cls.__mro__ if name in vars(ancestor))
        if source is cls or not issubclass(source, base):
            intercept(cls, name, wrapper)

    def on_subclass(cls: type, /, **options: Any) -> None:
        super(base, cls).__init_subclass__(**options)
        cover(cls)

    family = base.__subclasses__()
    for cls in family:
        cover(cls)
        family += cls.__subclasses__()
    base.__init_subclass__ = classmethod(on_subclass)


def _node(original: Method, node: BaseNode, *, ctx: Context, node_input: Any) -> Events:
    events = original(node, ctx=ctx, node_input=node_input)
    return _work(node, node_input, ctx.get_invocation_context(), events, started=False)


def _agent(original: Method, agent: BaseAgent, parent_context: InvocationContext) -> Events:
    events: Events = original(agent, parent_context)
    turn = current_turn.get()
    if turn and turn.call is current_gate().enclosing and turn.call.info.name == agent.name:
        turn.context = parent_context  # it is being run as a node, which has opened its lane
        return events
    return _work(agent, parent_context.user_content, parent_context, events, started=True)


async def _work(
    node: BaseNode, given: object, context: InvocationContext, events: Events, *, started: bool
) -> Events:
    turn = current_turn.get()
    invocation = current_invocation.get() or (turn.invocation if turn else Invocation())
    gate = invocation.transfers.pop(node.name, None) or current_gate()
    given = content.text_of(given) if isinstance(given, types.Content) else given
    if isinstance(node, BaseAgent | Workflow):
        call: GatedCall = gate.agent(node.name, input=given, kind=type(node).__name__)
        turn = Turn(call, invocation, context if started else None)
    else:
        call = gate.step(node.name, input=given)
    ending: BaseException | str | None = None
    try:
        await call.start()
        inside = call.inside
        while event := await _step(anext(events, None), inside, turn):
            if (answer := content.answer_in(event)) is not None:
                call.record(answer)
            if event.author == node.name and not event.partial:
                ending = content.error_in(event)
                if (to := event.actions.transfer_to_agent) and to != node.name:
                    async with inside.handoff(to):
                        invocation.transfers[to] = inside
            yield event
    except GeneratorExit as error:
        # ADK also closes an agent that has handed over, or that has ended its loop.
        task = asyncio.current_task()
        if context.is_aborted or (task and task.cancelling()):
            ending = error
        raise
    except BaseException as error:
        ending = error
        if isinstance(error, RunStopped) and current_invocation.get() and not invocation.nested:
            context.abort()  # so that ADK answers the tool calls that are still open
        raise
    finally:
        try:
            await _step(events.aclose(), call.inside, turn)
        finally:
            call.end(ending)


async def _step(step: Awaitable[T], gate: Gate, turn: Turn | None) -> T:
    """A generator runs in its consumer's context, so its own is put in place for each step."""
    outer_gate, outer_turn = current_gate(), current_turn.get()
    install_gate(gate)
    current_turn.set(turn)
    try:
        return await step
    finally:
        install_gate(outer_gate)
        current_turn.set(outer_turn)


def _model(original: Method, llm: BaseLlm, llm_request: LlmRequest, *args: Any, **kw: Any) -> Any:
    gate = current_gate()
    responses = original(llm, llm_request, *args, **kw)
    if gate.enclosing and gate.enclosing.kind is SpanKind.LLM:
        return responses  # one model is calling another, or its own base class
    return _generate(gate, llm_request.model or llm.model, llm_request, responses)


async def _generate(gate: Gate, model: str, request: LlmRequest, responses: Responses) -> Responses:
    turn = current_turn.get()
    if turn and (request.config.labels or {}).get(_AGENT_LABEL) and turn.call is gate.enclosing:
        turn.brief(request)
    else:
        turn = None  # a summary of the history, or a tool's own use of a model
    call = await gate.model_call(model, input=content.messages(request)).start()
    seen: list[LlmResponse] = []
    sent, whole = 0, True
    try:
        if turn and call.guidance:
            await turn.deliver(call.guidance, request)
            call.info.input = to_json(content.messages(request))
        inside = call.inside
        while response := await _step(anext(responses, None), inside, turn):
            seen.append(response)
            # ADK runs a reply's tools before it reads on, so those wait for the call to end.
            whole = whole and (bool(response.partial) or not response.get_function_calls())
            if response.partial and whole:
                ready, sent = seen[sent:], len(seen)
                for piece in ready:
                    yield piece
    except BaseException as error:
        content.record(call, seen)
        call.end(error)
        await responses.aclose()
        raise
    content.record(call, seen)
    call.end(content.error_in(seen[-1]) if seen else None)
    for response in seen[sent:]:
        yield response


async def _tool(
    original: Method, tool: BaseTool, args: dict[str, Any], tool_context: ToolContext, **kw: Any
) -> Any:
    this = tool.name, id(tool_context)
    if isinstance(tool, Reporter) or _tool_in_hand.get() == this:
        return await original(tool, args=args, tool_context=tool_context, **kw)
    call_id = getattr(tool_context, "function_call_id", None) or ""
    token = _tool_in_hand.set(this)
    try:
        wanted = declared(getattr(tool, "func", None), tool.name, args)
        if (invocation := current_invocation.get()) and call_id in invocation.unconfirmed:
            wanted["approval"] = True
        async with current_gate().tool_call(tool.name, args, call_id=call_id, **wanted) as call:
            args.update(call.arguments)  # in place, so that later callbacks see the edits
            result = await original(tool, args=args, tool_context=tool_context, **kw)
            call.record(result)
            if _is_failure(result):
                call.end(to_json(result))
            return result
    except ToolRejected as error:
        return {"error": refusal(error)}
    finally:
        _tool_in_hand.reset(token)


def _is_failure(result: object) -> bool:
    """An exception ends an ADK run, so tools report failure in what they return."""
    return isinstance(result, dict) and bool(
        result.get("error") or result.get("isError") or result.get("status") == "error"
    )
