"""What the three model APIs put where, in requests, replies and streams of events."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pilothouse.runtime.gate import ModelCall

type Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Api:
    provider: str
    #: The request's fields for the conversation and for the system prompt.
    history: str
    system: str
    record: Callable[[ModelCall, Json], None]
    #: The reply that a stream's events add up to. It has `DONE` if the model got to its end.
    assemble: Callable[[list[Json]], Json]


DONE = "done"


def _record_chat(call: ModelCall, reply: Json) -> None:
    choices, usage = reply.get("choices") or [{}], reply.get("usage") or {}
    details = usage.get("prompt_tokens_details") or {}
    messages = [choice.get("message") or {} for choice in choices]
    call.record(
        messages,
        input_tokens=usage.get("prompt_tokens"),
        output_tokens=usage.get("completion_tokens"),
        cache_read_tokens=details.get("cached_tokens"),
        cache_write_tokens=details.get("cache_write_tokens"),
        reasoning=messages[0].get("reasoning_content"),
        finish_reason=choices[0].get("finish_reason"),
    )


def _assemble_chat(events: list[Json]) -> Json:
    reply: Json = {}
    deltas: dict[int, list[Json]] = {}
    reasons: dict[int, str] = {}
    for event in events:
        reply["usage"] = event.get("usage") or reply.get("usage")
        for choice in event.get("choices") or ():
            index = choice.get("index", 0)
            deltas.setdefault(index, []).append(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                reasons[index] = reply[DONE] = reason
    reply["choices"] = [
        {"message": _chat_message(pieces), "finish_reason": reasons.get(index)}
        for index, pieces in deltas.items()
    ]
    return reply


def _chat_message(deltas: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": ""}
    for field in ("content", "refusal", "reasoning_content"):
        if text := _joined(deltas, field):
            message[field] = text
    calls: dict[int, list[Json]] = {}
    for delta in deltas:
        for piece in delta.get("tool_calls") or ():
            calls.setdefault(piece.get("index", 0), []).append(piece)
    for pieces in calls.values():
        functions = [piece.get("function") or {} for piece in pieces]
        function = {field: _joined(functions, field) for field in ("name", "arguments")}
        call = {"id": pieces[0].get("id"), "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    return message


def _record_response(call: ModelCall, reply: Json) -> None:
    usage = reply.get("usage") or {}
    details = usage.get("input_tokens_details") or {}
    call.record(
        reply.get("output") or [],
        input_tokens=usage.get("input_tokens"),
        output_tokens=usage.get("output_tokens"),
        cache_read_tokens=details.get("cached_tokens"),
        cache_write_tokens=details.get("cache_write_tokens"),
        finish_reason=(reply.get("incomplete_details") or {}).get("reason"),
    )


def _assemble_response(events: list[Json]) -> Json:
    ends = ("response.completed", "response.incomplete", "response.failed")
    last = next((event for event in reversed(events) if event.get("type") in ends), None)
    reply: Json = {**last["response"], DONE: True} if last else {}
    if not reply.get("output"):
        items = [event["item"] for event in _of_type(events, "response.output_item.done")]
        text = _joined(_of_type(events, "response.output_text.delta"), "delta")
        reply["output"] = items or [{"role": "assistant", "content": text}]
    return reply


def _record_message(call: ModelCall, reply: Json) -> None:
    usage, blocks = reply.get("usage") or {}, reply.get("content") or []
    read, written = (usage.get(f"cache_{way}_input_tokens") or 0 for way in ("read", "creation"))
    call.record(
        [{"role": "assistant", "content": blocks}],
        # Anthropic counts cached tokens apart from the rest.
        input_tokens=(usage.get("input_tokens") or 0) + read + written if usage else None,
        output_tokens=usage.get("output_tokens"),
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning=_joined(blocks, "thinking"),
        finish_reason=reply.get("stop_reason"),
    )


def _assemble_message(events: list[Json]) -> Json:
    reply: Json = {"usage": {}, "content": []}
    blocks: dict[int, list[Json]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                reply["usage"] |= event["message"].get("usage") or {}
            case "content_block_start":
                blocks[event["index"]] = [event["content_block"]]
            case "content_block_delta":
                blocks[event["index"]].append(event["delta"])
            case "message_delta":
                counts = (event.get("usage") or {}).items()
                reply["usage"] |= {name: count for name, count in counts if count is not None}
                reply["stop_reason"] = reply[DONE] = event["delta"].get("stop_reason")
    for pieces in blocks.values():
        sources = {"text": "text", "thinking": "thinking", "input": "partial_json"}
        grown = {field: _joined(pieces, source) for field, source in sources.items()}
        reply["content"].append(pieces[0] | {field: text for field, text in grown.items() if text})
    return reply


def _of_type(events: list[Json], kind: str) -> list[Json]:
    return [event for event in events if event.get("type") == kind]


def _joined(pieces: list[Json], field: str) -> str:
    return "".join([text for piece in pieces if isinstance(text := piece.get(field), str)])


CHAT = Api("openai", "messages", "", _record_chat, _assemble_chat)

#: By the path that the SDK posts to, before any cloud's client rewrites it.
APIS = {
    "/chat/completions": CHAT,
    "/responses": Api("openai", "input", "instructions", _record_response, _assemble_response),
    "/v1/messages": Api("anthropic", "messages", "system", _record_message, _assemble_message),
}
