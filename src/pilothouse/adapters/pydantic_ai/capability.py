"""The capability that takes one agent's model and tool calls through the gate."""

from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolApproved
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.capabilities.abstract import WrapModelRequestHandler, WrapToolExecuteHandler
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    SkipModelRequest,
    SkipToolExecution,
    ToolFailed,
)
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import AbstractNativeTool, MCPServerTool
from pydantic_ai.tools import ToolDefinition
from pydantic_core import to_jsonable_python

from pilothouse.adapters.pydantic_ai import messages
from pilothouse.adapters.wording import refusal
from pilothouse.model.errors import ToolRejected
from pilothouse.model.spans import Attr
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import Gate, ModelCall, ToolCall, current_gate
from pilothouse.runtime.gated import declared

#: Native tools whose calls come back to be run here, or that only find other tools.
_NOT_HOSTED = ("memory", "computer", "tool_search")


def hosted(tools: Iterable[AbstractNativeTool]) -> list[str]:
    """The tools that the provider runs without waiting for us."""
    names = []
    for tool in tools:
        if tool.kind not in _NOT_HOSTED:
            names.append(tool.kind)
        if isinstance(tool, MCPServerTool):
            names += tool.allowed_tools or ()
    return names


@dataclass
class Gated(AbstractCapability[Any]):
    """For one run of one agent."""

    #: Under `run`, no application is there to take the agent's own requests for approval.
    asks: bool = False
    #: By call id: those that the agent wants approved, and what a person has approved already.
    _held: set[str] = field(default_factory=set)
    _approved: dict[str, dict[str, Any]] = field(default_factory=dict)
    #: The messages that the span of the model call in flight shows.
    _shown: list[Any] = field(default_factory=list)
    #: The gate inside that call, if it is streamed.
    _streaming: Gate | None = None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        model = _first_choice(request_context.model)
        self._shown = list(request_context.messages)
        async with current_gate().model_call(
            model.model_name,
            input=messages.shown(request_context),
            provider=model.system,
            hosted_tools=hosted(request_context.model_request_parameters.native_tools),
        ) as call:
            self._streaming = call.inside if request_context.streaming else None
            for note in call.guidance:
                ctx.enqueue(note)  # it reaches this very request, and stays in the history
            try:
                response = await handler(request_context)
            except SkipModelRequest as skip:
                call.record(messages.reply(skip.response), input_tokens=0, output_tokens=0)
                call.end()
                raise
            if model is not request_context.model and response.model_name:
                call.info.name = call.attributes[Attr.MODEL] = response.model_name
            _record(call, response)
            return response

    async def before_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Notes and history processors have had their say by now."""
        call = current_gate().enclosing
        changed = [*map(id, request_context.messages)] != [*map(id, self._shown)]
        if isinstance(call, ModelCall) and (changed or call.guidance):
            call.info.input = to_json(messages.shown(request_context))
        return request_context

    def get_wrapper_model(self, model: Model) -> Model | None:
        return self._streaming and _OpenedInside(model, self._streaming)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: WrapToolExecuteHandler,
    ) -> Any:
        given, call_id = _fields(call, tool_def, args), call.tool_call_id
        try:
            options = declared(_function(ctx, call.tool_name), call.tool_name, args)
            if call_id in self._held:
                self._held.remove(call_id)
                options["approval"] = True
            gated = current_gate().tool_call(call.tool_name, given, call_id=call_id, **options)
            gated.info.approved = self._approved.pop(call_id, None) == given
            async with gated:
                edits = {k: value for k, value in gated.arguments.items() if value != given[k]}
                if edits:
                    args = await _validated(ctx, replace(call, args=call.args_as_dict() | edits))
                return await self._execute(gated, call_id, handler, args)
        except ToolRejected as error:
            raise ToolFailed(refusal(error)) from error

    async def _execute(
        self, call: ToolCall, call_id: str, handler: WrapToolExecuteHandler, args: dict[str, Any]
    ) -> Any:
        try:
            result = await handler(args)
        except (ApprovalRequired, CallDeferred, SkipToolExecution) as detour:  # none is a failure
            if call.info.approved and isinstance(detour, ApprovalRequired):
                self._approved[call_id] = call.arguments
            call.record(getattr(detour, "result", "Deferred."))
            call.end()
            raise
        call.record(result.return_value if isinstance(result, ToolReturn) else result)
        return result

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        """Lets through what the agent's own handlers left, only to hold it at the gate."""
        if not (self.asks and requests.approvals):
            return None
        ids = [call.tool_call_id for call in requests.approvals]
        self._held.update(ids)
        approvals = {id: ToolApproved(override_args=self._approved.get(id)) for id in ids}
        return requests.build_results(approvals=approvals)


class _OpenedInside(WrapperModel):
    """A stream is opened in its reader's task, where an instrumented client can't see the call."""

    def __init__(self, model: Model, gate: Gate) -> None:
        super().__init__(model)
        self._gate = gate

    @asynccontextmanager
    async def request_stream(self, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            with self._gate.installed():
                opening = self.wrapped.request_stream(*arguments, **options)
                stream = await stack.enter_async_context(opening)
            yield stream


def _function(ctx: RunContext[Any], name: str) -> object:
    """The Python function behind a tool, if there is one."""
    tools = ctx.tool_manager and ctx.tool_manager.tools
    tool = tools and tools.get(name)
    while source := getattr(tool, "source_tool", None):
        tool = source
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    return getattr(schema, "function", None)


def _first_choice(model: Model) -> Model:
    return _first_choice(model.models[0]) if isinstance(model, FallbackModel) else model


def _record(call: ModelCall, response: ModelResponse) -> None:
    usage = response.usage
    call.record(
        messages.reply(response), reasoning=response.thinking, finish_reason=response.finish_reason
    )
    if usage.input_tokens or usage.output_tokens:  # else the model gave no count
        call.record(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
        )


def _fields(call: ToolCallPart, tool: ToolDefinition, args: dict[str, Any]) -> dict[str, Any]:
    """The arguments as the tool gets them, unless the model knows them by other names."""
    if args.keys() <= tool.parameters_json_schema.get("properties", args).keys():
        plain: dict[str, Any] = to_jsonable_python(
            args, serialize_unknown=True, bytes_mode="base64"
        )
        return plain
    return call.args_as_dict()


async def _validated(ctx: RunContext[Any], call: ToolCallPart) -> dict[str, Any]:
    """A person's edit is checked and converted as the model's arguments were."""
    assert ctx.tool_manager is not None
    try:
        checked = await ctx.tool_manager.validate_tool_call(
            replace(call, args=call.args_as_json_str()), approved=True, wrap_validation_errors=False
        )
    except (ValidationError, ModelRetry) as error:
        problem = f"{call.tool_name} was not run: a person's edit is not valid. {error}"
        raise ToolRejected(problem) from error
    return checked.validated_args or {}
