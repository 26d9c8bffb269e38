"""Sends each request of a LangChain model through the gate."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, closing
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM

from pilothouse.adapters.langchain.requests import Model, Request
from pilothouse.adapters.seams import intercept, noticed, rely_on
from pilothouse.adapters.streams import acarried, carried
from pilothouse.runtime.gate import ModelCall, current_gate

type Method = Callable[..., Any]


def install() -> None:
    rely_on(BaseChatModel, "_convert_input", "_should_stream", "_get_ls_params")
    for kind in (BaseChatModel, BaseLLM):
        intercept(kind, "generate", _generate, stray=noticed)
        intercept(kind, "agenerate", _agenerate, stray=noticed)
        intercept(kind, "stream", _stream, stray=noticed)
        intercept(kind, "astream", _astream, stray=noticed)
    intercept(BaseChatModel, "_iter_v2_events", _events, stray=noticed)
    intercept(BaseChatModel, "_aiter_v2_events", _aevents, stray=noticed)


def _prompts(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[list[Any], tuple[Any, ...]]:
    """The first argument of `generate`, however it was passed, and the other positional ones."""
    if args:
        return args[0], args[1:]
    return options.pop("messages" if "messages" in options else "prompts"), ()


def _generate(original: Method, model: Model, /, *args: Any, **options: Any) -> Any:
    prompts, args = _prompts(args, options)
    if not (prompts and isinstance(prompts, list)):
        return original(model, prompts, *args, **options)
    request = Request(model, prompts[0], options)
    with request.call:
        prompts = [request.prompt(), *prompts[1:]]
        return request.generated(original(model, prompts, *args, **options))


async def _agenerate(original: Method, model: Model, /, *args: Any, **options: Any) -> Any:
    prompts, args = _prompts(args, options)
    if not (prompts and isinstance(prompts, list)):
        return await original(model, prompts, *args, **options)
    request = Request(model, prompts[0], options)
    async with request.call:
        prompts = [request.prompt(), *prompts[1:]]
        return request.generated(await original(model, prompts, *args, **options))


def _streamed_request(
    model: Model, input: Any, options: Mapping[str, Any], *, is_async: bool
) -> Request | None:
    """None if the model will not stream, and so goes on to `generate`."""
    prompt = model._convert_input(input)
    if isinstance(model, BaseLLM):
        return Request(model, prompt.to_string(), options)
    asked: dict[str, Any] = {**options, "stream": True}
    streams = model._should_stream(async_api=is_async, **asked)
    return Request(model, prompt.to_messages(), options) if streams else None


def _stream(
    original: Method, model: Model, /, input: Any, *args: Any, **options: Any
) -> Iterator[Any]:
    request, chunks = _streamed_request(model, input, options, is_async=False), []
    if request is None:
        yield from original(model, input, *args, **options)
        return
    inside = request.call.start_sync().inside.installed
    try:
        with closing(carried(original(model, request.prompt(), *args, **options), inside)) as new:
            for chunk in new:
                chunks.append(chunk)
                yield chunk
    except BaseException as error:
        request.streamed(chunks, error)
        raise
    request.streamed(chunks, None)


async def _astream(
    original: Method, model: Model, /, input: Any, *args: Any, **options: Any
) -> AsyncIterator[Any]:
    request, chunks = _streamed_request(model, input, options, is_async=True), []
    if request is None:
        async for chunk in original(model, input, *args, **options):
            yield chunk
        return
    inside = (await request.call.start()).inside.installed
    try:
        stream = original(model, request.prompt(), *args, **options)
        async with aclosing(acarried(stream, inside)) as new:
            async for chunk in new:
                chunks.append(chunk)
                yield chunk
    except BaseException as error:
        request.streamed(chunks, error)
        raise
    request.streamed(chunks, None)


def _events(original: Method, model: Model, messages: list[Any], **options: Any) -> Iterator[Any]:
    """`stream_events(version="v3")` comes straight here. `generate` may, once it is admitted."""
    if isinstance(current_gate().enclosing, ModelCall):
        yield from original(model, messages, **options)
        return
    request, stream = Request(model, messages, options), options["stream"]
    inside = request.call.start_sync().inside.installed
    try:
        with closing(carried(original(model, request.prompt(), **options), inside)) as events:
            for event in events:
                if stream.done:  # its reader may never ask for more
                    request.finished(stream.output_message)
                yield event
    except BaseException as error:
        request.call.end(error)
        raise
    request.call.end()


async def _aevents(
    original: Method, model: Model, messages: list[Any], **options: Any
) -> AsyncIterator[Any]:
    if isinstance(current_gate().enclosing, ModelCall):
        async for event in original(model, messages, **options):
            yield event
        return
    request, stream = Request(model, messages, options), options["stream"]
    async with request.call:  # it is read to its end, in a task of its own
        async for event in original(model, request.prompt(), **options):
            if stream.done:
                request.finished(stream.output_message)
            yield event
