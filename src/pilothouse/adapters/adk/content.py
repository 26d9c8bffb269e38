"""ADK's requests, replies and events, as the gate records them.

What is read at every call is read from `__dict__`, since pydantic's attributes are slow.
"""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from pilothouse.model.text import to_json
from pilothouse.runtime.gate import ModelCall

type Message = dict[str, Any]

_ROLES: dict[str | None, str] = {"model": "assistant"}
_NOTHING: tuple[object, ...] = ({}, {"result": None}, {"result": ""})


def user_says(text: str) -> types.Content:
    return types.Content(role="user", parts=[types.Part(text=text)])


def text_of(content: types.Content | None) -> str:
    """Its words, without the model's thoughts."""
    parts = content.parts if content else None
    return "".join([part.text for part in parts or () if part.text and not part.thought])


def answer_in(event: Event) -> object:
    """What an event gives as its author's answer, or None if it gives none."""
    fields = event.__dict__
    output, said = fields["output"], fields["content"]
    if fields["partial"]:
        return None
    if output is not None:
        return text_of(output) if isinstance(output, types.Content) else output
    if not (parts := said and said.parts):
        return None
    last = parts[-1].__dict__
    if last["function_call"]:
        return None
    if result := last["function_response"]:
        # A tool can ask not to be summarised. One that gives nothing, like `exit_loop`, just ends.
        answers = event.actions.skip_summarization and result.response not in _NOTHING
        return result.response if answers else None
    return (event.is_final_response() and text_of(said)) or None


@dataclass(slots=True)
class Answer:
    """What an invocation's events come to."""

    value: object = None
    author: str = ""
    error: str | None = None
    #: What it has asked of its app, and has no reply to, by call id.
    requests: dict[str | None, types.FunctionCall] = field(default_factory=dict)
    #: For a long-running call that was refused or did not start, no reply will come.
    _failed: dict[str | None, bool] = field(default_factory=dict)

    def read(self, event: Event) -> None:
        if (value := answer_in(event)) is not None:
            self.value, self.author = value, event.author
        if event.error_code or value is not None:
            self.error = error_in(event)
        if waiting := event.long_running_tool_ids:
            self.requests |= {c.id: c for c in event.get_function_calls() if c.id in waiting}
        if self.requests:
            self._failed |= {r.id: is_failure(r.response) for r in event.get_function_responses()}

    async def read_all(self, events: AsyncGenerator[Event]) -> None:
        async with aclosing(events):
            async for event in events:
                self.read(event)

    @property
    def waiting_for(self) -> str:
        calls = [call for key, call in self.requests.items() if not self._failed.get(key)]
        return "\n".join(f"{call.name} {to_json(call.args)} (id {call.id})" for call in calls)


def is_failure(result: object) -> bool:
    """An exception ends an ADK run, so tools report failure in what they return."""
    return isinstance(result, dict) and bool(
        result.get("error") or result.get("isError") or result.get("status") == "error"
    )


def error_in(response: LlmResponse) -> str | None:
    """Why a model gave nothing. ADK also sets the code on a reply that was only cut short."""
    if not response.error_code or (response.content and response.content.parts):
        return None
    return f"{response.error_code}: {response.error_message or 'the model gave no reply'}"


def messages(request: LlmRequest) -> list[Message]:
    """In the form of OpenTelemetry's GenAI conventions."""
    listed = [
        {"role": _ROLES.get(said["role"], "user"), "parts": _parts(said["parts"] or ())}
        for said in map(vars, request.contents)
    ]
    if system := request.config.system_instruction:
        return [{"role": "system", "parts": [{"type": "text", "content": system}]}, *listed]
    return listed


def hosted_tools(request: LlmRequest) -> list[str]:
    """The tools in a request that its provider runs."""
    return [
        name
        for tool in request.config.tools or ()
        if isinstance(tool, types.Tool) and not tool.function_declarations
        for name in tool.model_fields_set - {"function_declarations", "computer_use"}
    ]


def record(call: ModelCall, responses: Sequence[LlmResponse]) -> None:
    """Keep a reply, which a stream gives in pieces and then, as a rule, again whole."""
    whole: list[types.Part] = []
    pieces: list[types.Part] = []
    finish = usage = None
    for response in responses:
        if response.content and response.content.parts:
            (pieces if response.partial else whole).extend(response.content.parts)
        finish, usage = response.finish_reason or finish, response.usage_metadata or usage
    said, words, reasoning, calls_tools = [], [], "", False
    for part in _parts(whole or pieces):
        if (kind := part["type"]) == "reasoning":
            reasoning += part["content"]
            continue
        said.append(part)
        if kind == "text":
            words.append(part["content"])
        calls_tools = calls_tools or kind == "tool_call"
    call.record(
        [{"role": "assistant", "parts": said}] if said else None,
        reasoning=reasoning,
        finish_reason=finish and finish.lower(),
        words=("\n" if whole else "").join(words),
        calls_tools=calls_tools,
    )
    if usage:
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
    shown: list[Message] = []
    for part in parts:
        fields = part.__dict__
        if (text := fields["text"]) is not None:
            shown.append({"type": "reasoning" if fields["thought"] else "text", "content": text})
        elif fields["function_call"] is not None:
            call = fields["function_call"].__dict__
            id, name = call["id"], call["name"]
            shown.append({"type": "tool_call", "id": id, "name": name, "arguments": call["args"]})
        elif fields["function_response"] is not None:
            result = fields["function_response"].__dict__
            id, response = result["id"], result["response"]
            shown.append({"type": "tool_call_response", "id": id, "response": response})
        else:
            kind = "reasoning" if part.thought else "text"
            shown.append({"type": kind, "content": _described(part)})
    return shown


def _described(part: types.Part) -> str:
    if blob := part.inline_data:
        return f"[{blob.mime_type}, {len(blob.data or b''):,} bytes]"
    return "" if part.thought else part.model_dump_json(exclude_none=True)
