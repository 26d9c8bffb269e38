"""Pydantic AI's messages: as a span shows them, and as they are kept for the next turn."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson
from pydantic_ai.messages import (
    BaseToolCallPart,
    BaseToolReturnPart,
    BinaryContent,
    FileUrl,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    RetryFeedbackPart,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from pilothouse.adapters.wording import INTERRUPTED

type Json = dict[str, Any]

#: Before a transcript that stands for all the earlier ones too, since the agent shortened them.
WHOLE = "="
_TEXT_PARTS = {SystemPromptPart, TextPart, ThinkingPart, ToolReturnPart, UserPromptPart}


def shown(history: Sequence[ModelMessage], parameters: ModelRequestParameters) -> list[Json]:
    """A request's conversation, in the form of OpenTelemetry's GenAI conventions."""
    instructions = parameters.instruction_parts or ()
    found: list[Json] = [{"role": "system", "content": part.content} for part in instructions]
    for message in history:
        if message.kind == "response":
            found.append({"role": "assistant", "parts": [*map(_response_part, message.parts)]})
            continue
        for part in message.parts:
            if said := _request_part(part):
                found.append(said)
    return found


def reply(response: ModelResponse) -> list[Json]:
    return [{"role": "assistant", "parts": [*map(_response_part, response.parts)]}]


def words(prompt: Sequence[object] | None) -> str | None:
    """The text of a user's prompt."""
    if prompt is None or isinstance(prompt, str):
        return prompt
    return "\n".join(item for item in prompt if isinstance(item, str))


def _request_part(part: object) -> Json | None:
    if isinstance(part, BaseToolReturnPart):
        if isinstance(part.content, str):
            return {"role": "tool", "parts": [_result(part)]}
        return {"role": "tool", "parts": [_result(part), *map(_content, part.files)]}
    match part:
        case UserPromptPart(content=str(text)):
            return {"role": "user", "content": text}
        case UserPromptPart():
            return {"role": "user", "parts": [_content(item) for item in part.content]}
        case SystemPromptPart():
            return {"role": "system", "content": part.content}
        case RetryFeedbackPart():
            return {"role": "user", "content": part.model_response()}
    content = getattr(part, "content", None)  # the rest are mostly the framework's bookkeeping
    return {"role": "user", "content": content} if isinstance(content, str) else None


def _response_part(part: Any) -> Json:
    if isinstance(part, BaseToolCallPart):
        id, name = part.tool_call_id, part.tool_name
        return {"type": "tool_call", "id": id, "name": name, "arguments": part.args}
    if isinstance(part, TextPart):
        return {"type": "text", "content": part.content}
    if isinstance(part, BaseToolReturnPart):  # of a tool that the provider ran
        return _result(part)
    if isinstance(part, ThinkingPart):
        return {"type": "reasoning", "content": part.content}
    return _content(getattr(part, "content", part))


def _result(part: BaseToolReturnPart[Any, Any]) -> Json:
    id, name, content = part.tool_call_id, part.tool_name, part.content
    text = content if isinstance(content, str) else part.model_response_str()
    return {"type": "tool_call_response", "id": id, "name": name, "response": text}


def _content(item: Any) -> Json:
    match item:
        case BinaryContent(is_image=True):
            return {"type": "image", "url": item.data_uri}
        case BinaryContent():
            return {"type": "file", "media_type": item.media_type, "bytes": len(item.data)}
        case FileUrl():
            return {"type": item.kind, "url": item.url}  # type: ignore[attr-defined]
    text = getattr(item, "content", item)
    return {"type": "text", "content": text} if isinstance(text, str) else {"type": repr(item)}


def load(transcript: str) -> list[ModelMessage]:
    text = transcript.removeprefix(WHOLE)
    return ModelMessagesTypeAdapter.validate_json(text) if text else []


def dump(turn: list[ModelMessage]) -> str:
    """A turn that was cut short is closed, so that its open calls are never run again."""
    last = next((i for i in reversed(range(len(turn))) if turn[i].kind == "response"), None)
    if last is not None and isinstance(response := turn[last], ModelResponse):
        parts = [part for m in turn[last + 1 :] if isinstance(m, ModelRequest) for part in m.parts]
        answered = {part.tool_call_id for part in parts if isinstance(part, ToolReturnPart)}
        missing = [
            ToolReturnPart(call.tool_name, INTERRUPTED, call.tool_call_id, outcome="interrupted")
            for call in response.tool_calls
            if call.tool_call_id not in answered
        ]
        if response.state == "interrupted" and not response.tool_calls:
            turn = turn[:last]  # half an answer would pass for the whole
        elif missing:
            turn = [*turn[:last], replace(response, state="complete")]
            turn.append(ModelRequest([*missing, *parts]))
    if not turn:
        return ""
    if all(_is_text(part) for message in turn for part in message.parts):
        with suppress(TypeError):  # it holds more than plain data after all
            return orjson.dumps(turn, default=_scalar).decode()  # in a tenth of the time
    return ModelMessagesTypeAdapter.dump_json(turn, fallback=repr, warnings=False).decode()


def _is_text(part: Any) -> bool:
    kind = type(part)
    return kind is ToolCallPart or (kind in _TEXT_PARTS and type(part.content) is str)


def _scalar(value: object) -> object:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Decimal):
        return str(value)
    raise TypeError
