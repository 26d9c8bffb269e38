"""Sends each request of a LangChain chat model through the gate."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.outputs import LLMResult

from pilothouse.adapters.langchain.memory import as_messages, memory_of
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.streams import acarried, carried
from pilothouse.runtime.gate import current_gate

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
_STREAM: dict[str, Any] = {"stream": True}


def install() -> None:
    intercept(BaseChatModel, "generate", _generate)
    intercept(BaseChatModel, "agenerate", _agenerate)
    intercept(BaseChatModel, "stream", _stream)
    intercept(BaseChatModel, "astream", _astream)


class _Request:
    def __init__(
        self, model: BaseChatModel, history: list[BaseMessage], options: Mapping[str, Any]
    ) -> None:
        gate, about = current_gate(), model._get_ls_params(**options)
        self._memory, self._history = memory_of(gate), history
        self._messages = self._memory.with_notes(gate.lane, history)
        self._notes: list[BaseMessage] = []
        self.call = gate.model_call(
            about.get("ls_model_name") or model._llm_type,
            input=[_recorded(message) for message in self._messages],
            provider=about.get("ls_provider", ""),
        )

    def messages(self) -> list[BaseMessage]:
        """What to send, once the call has started."""
        self._notes = as_messages(self.call.guidance)
        return self._messages + self._notes

    def answered(self, replies: Sequence[Any]) -> None:
        """Takes the first reply to each prompt, since the others repeat its usage."""
        if not replies:
            return
        reply = replies[0]
        self._memory.replied(self.call.info.agent, self._history, self._notes, reply)
        used = [usage for one in replies if (usage := getattr(one, "usage_metadata", None))]
        cached = [usage.get("input_token_details") or {} for usage in used]
        about = reply.response_metadata
        self.call.record(
            [_recorded(one) for one in replies],
            input_tokens=_total(used, "input_tokens"),
            output_tokens=_total(used, "output_tokens"),
            cache_read_tokens=_total(cached, "cache_read"),
            cache_write_tokens=_total(cached, "cache_creation"),
            reasoning=reply.additional_kwargs.get("reasoning_content"),
            finish_reason=about.get("finish_reason") or about.get("stop_reason"),
        )

    def generated(self, result: LLMResult) -> LLMResult:
        self.answered([choices[0].message for choices in result.generations if choices])  # type: ignore[union-attr]
        return result

    def streamed(self, chunks: list[Any], error: BaseException | None) -> None:
        # A caller that stops reading has still had the part that came, and paid for it.
        if chunks and (error is None or isinstance(error, GeneratorExit)):
            self.answered([add_ai_message_chunks(*chunks)])
            error = None
        self.call.end(error)


def _total(counts: Sequence[Mapping[str, Any]], key: str) -> int | None:
    return sum(count.get(key) or 0 for count in counts) if counts else None


def _recorded(message: BaseMessage) -> dict[str, Any]:
    kind = message.type
    recorded: dict[str, Any] = {"role": _ROLES.get(kind, kind), "content": message.content}
    if kind == "tool":
        recorded["tool_call_id"] = message.tool_call_id  # type: ignore[attr-defined]
    elif recorded["role"] == "assistant" and isinstance(message, AIMessage) and message.tool_calls:
        recorded["tool_calls"] = message.tool_calls
    return recorded


def _generate(
    original: Callable[..., LLMResult],
    model: BaseChatModel,
    /,
    messages: list[list[BaseMessage]],
    *args: Any,
    **options: Any,
) -> LLMResult:
    if not messages:
        return original(model, messages, *args, **options)
    request = _Request(model, messages[0], options)
    with request.call:
        prompts = [request.messages(), *messages[1:]]
        return request.generated(original(model, prompts, *args, **options))


async def _agenerate(
    original: Callable[..., Any],
    model: BaseChatModel,
    /,
    messages: list[list[BaseMessage]],
    *args: Any,
    **options: Any,
) -> Any:
    if not messages:
        return await original(model, messages, *args, **options)
    request = _Request(model, messages[0], options)
    async with request.call:
        prompts = [request.messages(), *messages[1:]]
        return request.generated(await original(model, prompts, *args, **options))


def _stream(
    original: Callable[..., Any], model: BaseChatModel, /, input: Any, *args: Any, **options: Any
) -> Iterator[Any]:
    if not model._should_stream(async_api=False, **options | _STREAM):
        yield from original(model, input, *args, **options)  # which calls `generate`
        return
    request, chunks = _Request(model, model._convert_input(input).to_messages(), options), []
    inside = request.call.start_sync().inside.installed
    try:
        with closing(carried(original(model, request.messages(), *args, **options), inside)) as new:
            for chunk in new:
                chunks.append(chunk)
                yield chunk
    except BaseException as error:
        request.streamed(chunks, error)
        raise
    request.streamed(chunks, None)


async def _astream(
    original: Callable[..., Any], model: BaseChatModel, /, input: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    if not model._should_stream(async_api=True, **options | _STREAM):
        async for chunk in original(model, input, *args, **options):  # which calls `agenerate`
            yield chunk
        return
    request, chunks = _Request(model, model._convert_input(input).to_messages(), options), []
    inside = (await request.call.start()).inside.installed
    try:
        stream = original(model, request.messages(), *args, **options)
        async with aclosing(acarried(stream, inside)) as new:
            async for chunk in new:
                chunks.append(chunk)
                yield chunk
    except BaseException as error:
        request.streamed(chunks, error)
        raise
    request.streamed(chunks, None)
