"""ADK's model calls and tool calls, as gate calls."""

from collections.abc import AsyncGenerator, Callable
from contextvars import ContextVar
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.flows.llm_flows.tools import _caller
from google.adk.models.base_llm import BaseLlm
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext

from pilothouse.adapters.adk import content
from pilothouse.adapters.adk.arguments import arguments_of, to_run_with
from pilothouse.adapters.adk.briefing import (
    Reporter,
    current_invocation,
    current_turn,
    step,
)
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import Gate, current_gate
from pilothouse.runtime.gated import declared

type Responses = AsyncGenerator[LlmResponse]
type Method = Callable[..., Any]

#: ADK puts this label on the requests that an agent makes for its own turn.
_AGENT_LABEL = "adk_agent_name"
#: The tool call in hand, which a subclass or a wrapping tool passes on.
_tool_in_hand: ContextVar[tuple[str, int] | None] = ContextVar("adk_tool", default=None)


def model_call(
    original: Method, llm: BaseLlm, llm_request: LlmRequest, *args: Any, **kw: Any
) -> Any:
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
    hosted = content.hosted_tools(request)
    call = await gate.model_call(
        model, input=content.messages(request), hosted_tools=hosted
    ).start()
    seen: list[LlmResponse] = []
    sent, whole = 0, True
    try:
        if turn and call.guidance:
            await turn.deliver(call.guidance, request)
            call.info.input = to_json(content.messages(request))
        inside = call.inside
        while response := await step(anext(responses, None), inside, turn):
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


async def tool_call(
    original: Method, tool: BaseTool, args: dict[str, Any], tool_context: ToolContext, **kw: Any
) -> Any:
    this = tool.name, id(tool_context)
    if _tool_in_hand.get() == this or isinstance(tool, Reporter) or _only_names_a_task(tool):
        return await original(tool, args=args, tool_context=tool_context, **kw)
    call_id = getattr(tool_context, "function_call_id", None) or ""
    token = _tool_in_hand.set(this)
    try:
        arguments = arguments_of(tool, args)
        shown = arguments.shown
        wanted = declared(getattr(tool, "func", None), tool.name, arguments.values or shown)
        invocation = current_invocation.get()
        if invocation and not invocation.unconfirmed.isdisjoint((call_id, tool.name)):
            wanted["approval"] = True
        async with current_gate().tool_call(tool.name, shown, call_id=call_id, **wanted) as call:
            args.update(arguments.edit(call.arguments))  # in place, for later callbacks to see
            result = await original(
                tool, args=to_run_with(arguments), tool_context=tool_context, **kw
            )
            call.record(result)
            if content.is_failure(result):
                call.end(to_json(result))
            return result
    except ToolRejected as error:
        return {"error": refusal(error)}
    finally:
        _tool_in_hand.reset(token)


async def around_callbacks(
    original: Method, context: InvocationContext, call: Any, *args: Any, **kw: Any
) -> Any:
    """An app's tool callbacks and plugins were written for its own tools, so reports skip them."""
    if isinstance(call.tool, Reporter):
        event = await _report(call.tool, call.function_args, call.tool_context, context)
    else:
        event = await original(context, call, *args, **kw)
    if event and (turn := current_turn.get()):
        turn.results.append((event, context, len(context.session.events)))
    return event


async def _report(
    tool: Reporter, args: dict[str, Any], tool_context: ToolContext, context: InvocationContext
) -> Event:
    result = await tool.run_async(args=args, tool_context=tool_context)
    return _caller._build_response_event(tool, result, tool_context, context)


def _only_names_a_task(tool: BaseTool) -> bool:
    """ADK runs such an agent as a node, whatever this tool does, so it is gated there."""
    return type(tool).__name__ == "_TaskAgentTool"
