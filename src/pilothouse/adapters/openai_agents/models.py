"""Gates a model call in two steps: as its input is settled, and around its request.

A call is held before the SDK starts its timeout, and its retries make one span.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from agents import Agent, RunConfig
from agents.models import get_default_model
from agents.run_config import ModelInputData
from agents.run_internal import run_loop
from agents.run_internal.model_retry import _ModelSteered

from pilothouse.adapters.notes import as_messages
from pilothouse.adapters.openai_agents.local_tools import hosted
from pilothouse.adapters.openai_agents.runs import Relay, current_relay
from pilothouse.adapters.seams import intercept, noticed
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import ModelCall


@dataclass(slots=True)
class _Request:
    call: ModelCall

    def record(self, response: Any) -> None:
        """Takes the SDK's `ModelResponse` or the API's `Response`."""
        usage, shown, thoughts, said, calls_tools = response.usage, [], [], [], False
        for item in response.output:
            kind = item.type
            calls_tools = calls_tools or kind.endswith("_call")
            if kind == "reasoning":
                thoughts += [part.text for part in item.content or item.summary]
            elif kind == "message":
                said += [
                    getattr(p, "text", None) or getattr(p, "refusal", "") for p in item.content
                ]
            shown.append(_shown_call(item) if kind == "function_call" else item)
        self.call.record(
            shown, reasoning="\n".join(thoughts), words="\n".join(said), calls_tools=calls_tools
        )
        if usage and (usage.input_tokens or usage.output_tokens):  # else the model gave no count
            details = usage.input_tokens_details
            self.call.record(
                input_tokens=usage.input_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=getattr(details, "cached_tokens", 0),
                cache_write_tokens=getattr(details, "cache_write_tokens", 0),
            )

    def fail(self, error: BaseException) -> None:
        self.call.end(GeneratorExit() if isinstance(error, _ModelSteered) else error)

    async def keep_notes(self, relay: Relay) -> None:
        if notes := self.call.guidance:
            relay.invocation.progress.read(notes)
            if relay.session is not None:
                await relay.session.add_items(as_messages(notes))


def _shown_call(item: Any) -> object:
    """The commonest item is spared the cost of its `model_dump`."""
    return {
        "type": item.type,
        "call_id": item.call_id,
        "name": item.name,
        "arguments": item.arguments,
    }


async def _admit(
    original: Callable[..., Any], *, agent: Agent[Any], run_config: RunConfig, **how: Any
) -> ModelInputData:
    relay = current_relay()
    gate, invocation = await relay.enter(agent), relay.invocation
    if relay.request:  # the SDK dropped it, to take in new input
        relay.request.call.end(GeneratorExit())
    data = await original(agent=agent, run_config=run_config, **how)
    items = list(data.input) if relay.sends_deltas else invocation.progress.with_notes(data.input)
    invocation.reached_model = True
    system = [{"role": "system", "content": data.instructions}] if data.instructions else []
    call = gate.model_call(
        _model_name(run_config.model or agent.model),
        input=system + items,
        hosted_tools=hosted(agent, asking=relay.asks),
    )
    relay.request = _Request(await call.start())
    if call.guidance:
        items += as_messages(call.guidance)
        call.info.input = to_json(system + items)
    return ModelInputData(items, data.instructions)


def _model_name(model: object) -> str:
    name = getattr(model, "model", model) or get_default_model()
    return name if isinstance(name, str) else type(model).__name__


async def _respond(original: Callable[..., Any], **how: Any) -> Any:
    relay = current_relay()
    request, relay.request = relay.request, None
    try:
        with request.call.inside.installed():
            response = await original(**how)
    except BaseException as error:
        request.fail(error)
        raise
    request.record(response)
    request.call.end()
    await request.keep_notes(relay)
    return response


async def _stream(original: Callable[..., Any], **how: Any) -> AsyncIterator[Any]:
    relay = current_relay()
    request, relay.request = relay.request, None
    call = request.call
    try:
        async with aclosing(original(**how)) as events:
            with call.inside.installed():  # the model's client is called for the first event
                event = await anext(events, None)
            while event is not None:
                if event.type in ("response.completed", "response.incomplete", "response.failed"):
                    request.record(event.response)
                    ending = event.type.removeprefix("response.")
                    call.end(None if ending == "completed" else f"The response is {ending}.")
                    if ending == "completed":
                        await request.keep_notes(relay)
                yield event
                event = await anext(events, None)
    except BaseException as error:
        request.fail(error)
        raise
    call.end("The stream ended before its response.")


def install() -> None:
    intercept(run_loop, "maybe_filter_model_input", _admit, stray=noticed)
    intercept(run_loop, "get_response_with_retry", _respond)
    intercept(run_loop, "stream_response_with_retry", _stream)
