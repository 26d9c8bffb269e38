"""ADK's requests, replies and events, as the gate records them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from pilothouse.model.text import to_json
from pilothouse.runtime.gate import ModelCall

Message = dict[str, Any]


def user_says(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=text)])


def text_of(content: types.Content | None) -> str:
    """Its words, without the model's thoughts."""
    parts = content.parts if content else None
    return "".join([part.text for part in parts or () if part.text and not part.thought])


def answer_in(event: Event) -> object:
    """What an event gives as its author's answer, or None if it gives none."""
    if event.partial:
        return None
    if event.output is not None:
        return text_of(event.output) if isinstance(event.output, types.Content) else event.output
    if words := text_of(event.content):
        return words if event.is_final_response() else None
    # A tool's result is the answer when the tool has asked not to be summarised.
    results = event.get_function_responses() if event.actions.skip_summarization else None
    return results[-1].response if results else None


@dataclass(slots=True)
class Answer:
    """What an invocation's events come to."""

    value: object = None
    author: str = ""
    error: str | None = None
    #: What it has asked of its app, and has no reply to, by call id.
    requests: dict[str | None, types.FunctionCall] = field(default_factory=dict)

    def read(self, event: Event) -> None:
        if (value := answer_in(event)) is not None:
            self.value, self.author = value, event.author
        if event.error_code or value is not None:
            self.error = error_in(event)
        if waiting := event.long_running_tool_ids:
            self.requests |= {c.id: c for c in event.get_function_calls() if c.id in waiting}

    @property
    def waiting_for(self) -> str:
        return "\n".join(f"{c.name} {to_json(c.args)}" for c in self.requests.values())


def error_in(response: LlmResponse) -> str | None:
    """Why a model gave nothing. ADK also sets the code on a reply that was only cut short."""
    if not response.error_code or (response.content and response.content.parts):
        return None
    return f"{response.error_code}: {response.error_message or 'the model gave no reply'}"


def messages(request: LlmRequest) -> list[Message]:
    """In the form of OpenTelemetry's GenAI conventions."""
    listed = [
        {"role": "assistant" if c.role == "model" else "user", "parts": _parts(c.parts or ())}
        for c in request.contents
    ]
    if system := request.config.system_instruction:
        return [{"role": "system", "parts": [{"type": "text", "content": system}]}, *listed]
    return listed


def record(call: ModelCall, responses: Sequence[LlmResponse]) -> None:
    """Keep a reply, which a stream gives in pieces and then, as a rule, again whole."""
    whole = [response for response in responses if not response.partial] or responses
    parts = [part for r in whole if r.content for part in r.content.parts or ()]
    said = _parts([part for part in parts if not part.thought])
    finish = next((r.finish_reason for r in reversed(responses) if r.finish_reason), None)
    call.record(
        [{"role": "assistant", "parts": said}] if said else None,
        reasoning="".join(part.text or "" for part in parts if part.thought),
        finish_reason=finish and finish.value.lower(),
    )
    if usage := next((r.usage_metadata for r in reversed(responses) if r.usage_metadata), None):
        given = (usage.prompt_token_count or 0) + (usage.tool_use_prompt_token_count or 0)
        made = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
        if usage.total_token_count and usage.thoughts_token_count:
            # Gemini counts thoughts beside the reply; other providers count them within it.
            made = min(made, usage.total_token_count - given)
        call.record(
            input_tokens=given,
            output_tokens=made,
            cache_read_tokens=usage.cached_content_token_count,
            cache_write_tokens=usage.__dict__.get("cache_creation_input_tokens"),
        )


def _parts(parts: Sequence[types.Part]) -> list[Message]:
    return [_part(part) for part in parts]


def _part(part: types.Part) -> Message:
    if part.text is not None:
        return {"type": "reasoning" if part.thought else "text", "content": part.text}
    if call := part.function_call:
        return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args}
    if result := part.function_response:
        return {"type": "tool_call_response", "id": result.id, "response": result.response}
    if blob := part.inline_data:
        return {"type": "text", "content": f"[{blob.mime_type}, {len(blob.data or b''):,} bytes]"}
    return {"type": "text", "content": part.model_dump_json(exclude_none=True)}
