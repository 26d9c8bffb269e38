"""Gates each attempt at a model request, as it stands after every capability has had its say."""

from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import replace
from typing import Any

from pydantic_ai import RunContext, _agent_graph
from pydantic_ai._appended_messages import append_to_history
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, UserPromptPart
from pydantic_ai.models import Model, ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.native_tools import AbstractNativeTool, MCPServerTool

from pilothouse.adapters.pydantic_ai import messages
from pilothouse.adapters.seams import intercept, noticed
from pilothouse.model.spans import Attr
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import ModelCall, current_gate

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


class Request:
    def __init__(
        self, model: Model, history: Sequence[ModelMessage], parameters: ModelRequestParameters
    ) -> None:
        self._notes: list[UserPromptPart] = []
        self._may_fall_back = isinstance(model, FallbackModel)
        while isinstance(model, FallbackModel):
            model = model.models[0]
        self.call = current_gate().model_call(
            model.model_name,
            input=messages.shown(history, parameters),
            provider=model.system,
            hosted_tools=hosted(parameters.native_tools),
        )

    def guide(self, context: ModelRequestContext) -> None:
        # A request that only resumes a suspended response has no room for a note.
        if isinstance(last := context.messages[-1], ModelRequest) and self.call.guidance:
            earlier, parameters = context.messages[:-1], context.model_request_parameters
            self._notes = [UserPromptPart(note) for note in self.call.guidance]
            context.messages = [*earlier, replace(last, parts=[*last.parts, *self._notes])]
            self.call.info.input = to_json(messages.shown(context.messages, parameters))

    def record(self, response: ModelResponse) -> None:
        call, usage = self.call, response.usage
        if self._may_fall_back and response.model_name:
            call.info.name = call.attributes[Attr.MODEL] = response.model_name
        counted = usage.input_tokens or usage.output_tokens
        call.record(
            messages.reply(response),
            input_tokens=usage.input_tokens if counted else None,
            output_tokens=usage.output_tokens if counted else None,
            cache_read_tokens=usage.cache_read_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            reasoning=response.thinking,
            finish_reason=response.finish_reason,
            words=response.text or "",
            calls_tools=bool(response.tool_calls),
        )

    def keep_notes(self, run: RunContext[Any]) -> None:
        """They were read, so they go into the history, ahead of the response."""
        if self._notes:
            kept = ModelRequest(self._notes, run_id=run.run_id, conversation_id=run.conversation_id)
            append_to_history(run, kept)


async def _request(original: Callable[..., Any], model: Model, **how: Any) -> Any:
    context = how["request_context"]
    request = Request(model, context.messages, context.model_request_parameters)
    async with request.call:
        request.guide(context)
        request.record(response := await original(model, **how))
    request.keep_notes(how["run_context"])
    return response


@asynccontextmanager
async def _stream(original: Callable[..., Any], model: Model, **how: Any) -> AsyncGenerator[Any]:
    context = how["request_context"]
    request = Request(model, context.messages, context.model_request_parameters)
    async with request.call as call:
        request.guide(context)
        async with original(_Streaming(model, call), **how) as stream:
            try:
                yield stream
            finally:
                request.record(stream.get())
    request.keep_notes(how["run_context"])


class _Streaming(WrapperModel):
    """The stream is opened, and fails, in its reader's task: outside the call."""

    def __init__(self, model: Model, call: ModelCall) -> None:
        super().__init__(model)
        self._call = call

    @asynccontextmanager
    async def request_stream(self, *arguments: Any, **options: Any) -> AsyncGenerator[Any]:
        try:
            async with AsyncExitStack() as stack:
                with self._call.inside.installed():  # for an instrumented client to join
                    opening = self.wrapped.request_stream(*arguments, **options)
                    stream = await stack.enter_async_context(opening)
                yield stream
        except Exception as error:
            self._call.end(error)
            raise


def install() -> None:
    intercept(_agent_graph, "model_request", _request, stray=noticed)
    intercept(_agent_graph, "model_request_stream", _stream, stray=noticed)
