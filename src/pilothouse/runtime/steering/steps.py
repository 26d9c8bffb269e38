"""A gated call, as the detectors are shown it."""

import threading
from concurrent.futures import Future
from functools import lru_cache

from pilothouse.drift import Step
from pilothouse.model.prices import context_window
from pilothouse.model.spans import SpanKind
from pilothouse.runtime.owner import Call, Result
lazy from pilothouse.otlp.messages import messages
lazy from pilothouse.otlp.normal import Text, ToolCall

#: A smaller prompt is not worth loading the list of models for.
_LARGE_PROMPT = 25_000
#: A longer reply is not parsed into its parts.
_MAX_REPLY = 100_000
_KINDS = {kind: kind.value for kind in SpanKind}


def step_of(call: Call, result: Result) -> Step:
    kind = _KINDS[call.kind]
    step = Step(kind, call.agent, call.name, call.input, result.output, result.failed, call.id)
    if kind == "llm":
        step.finish_reason = result.finish_reason
        if tokens := result.tokens:
            step.input_tokens, step.output_tokens = tokens.input, tokens.output
            if tokens.input >= _LARGE_PROMPT and (window := _look_up_window(call.name)).done():
                step.context_window = window.result()
        if not result.failed and result.words is not None:
            step.output, step.calls_tools = result.words[:_MAX_REPLY], result.calls_tools
        elif not result.failed and result.output and result.output[0] in "[{":
            _keep_words(step, result.output)
    return step


def _keep_words(step: Step, reply: str) -> None:
    """Adapters record a reply as messages. What the model said is only their text."""
    if len(reply) > _MAX_REPLY:
        step.output = None
        return
    parts = [part for message in messages(reply, "assistant") for part in message.parts]
    step.output = "\n".join(part.text for part in parts if isinstance(part, Text))
    step.calls_tools = any(isinstance(part, ToolCall) for part in parts)


@lru_cache(maxsize=256)
def _look_up_window(model: str) -> Future[int]:
    """In a thread, since the list of models is slow to load and the caller holds the run's lock."""
    found: Future[int] = Future()
    threading.Thread(target=lambda: found.set_result(context_window(model)), daemon=True).start()
    return found
