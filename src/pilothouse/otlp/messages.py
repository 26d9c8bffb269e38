"""Reads messages in the shapes of the model APIs and frameworks, without being told which.

Those are the GenAI conventions, OpenAI's Chat Completions and Responses, Anthropic, Gemini,
Bedrock, LangChain, Vercel AI and OpenInference. A part of no known shape is kept as `Data`.
"""

from typing import Any

from pilothouse.model.text import to_text
from pilothouse.otlp import dialects
from pilothouse.otlp.normal import (
    Data,
    Image,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from pilothouse.otlp.values import parsed

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "tool-call", "aimessagechunk"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool-response"), "tool"),
}
#: Keys under which a request or a response holds its messages, and its system prompt.
_HOLDERS = ("messages", "contents", "choices", "candidates", "generations", "message", "output")
_SYSTEM = ("system", "instructions", "system_instruction")
_TEXTS = frozenset({"text", "input_text", "output_text", "summary_text", "refusal", ""})
_TEXT_KEYS = frozenset({"text", "thought", "thought_signature", "thoughtSignature"})
_THOUGHTS = frozenset({"reasoning", "thinking", "redacted_thinking"})
_CALLS = frozenset({"tool_call", "tool-call", "tool_use", "function_call", "server_tool_use"})
_RESULTS = frozenset({"tool_call_response", "tool-result", "tool_result", "function_call_output"})
#: Gemini and Bedrock give a part no type: it is an object with one of these keys.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse", "tool_call"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_result"),
    **dict.fromkeys(("inline_data", "inlineData", "file_data", "fileData"), "file"),
    "reasoningContent": "reasoning",
}
_IDS = ("call_id", "tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "id")
_MAX_DEPTH = 8


def messages(value: Any, role: Role) -> list[Message]:
    """The conversation in `value`. Anything else is one message in the given role."""
    if value is None:
        return []
    document = parsed(value)
    found = conversation(document, role)
    if found is not None:
        return found
    return [Message(role, parts(document if is_parts(document) else value))]


def is_parts(value: Any) -> bool:
    """Whether parsed JSON is a message's parts, rather than words that happen to be JSON."""
    items = value if isinstance(value, list) else [value]
    found = [_parts(item) for item in items if isinstance(item, dict)]
    return any(not each or not isinstance(each[0], Data) for each in found)


def conversation(value: Any, role: Role, depth: int = 0) -> list[Message] | None:
    """The messages in parsed JSON, or None if that is not what it holds."""
    if depth > _MAX_DEPTH:
        return None
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            return [Message(_ROLES[value[0]], parts(value[1]))]
        found: list[Message] = []
        known = False
        for item in value:
            inner = conversation(item, role, depth + 1)
            known = known or inner is not None
            found += [Message(role, parts(item))] if inner is None else inner
        return found if known else None
    if not isinstance(value, dict):
        return None
    if len(value) == 2 and type(body := value.get("content")) is str:  # by far the most common
        named = value.get("role")
        if type(named) is str and named in _ROLES and not body.startswith("data:image/"):
            return [Message(_ROLES[named], [Text(body)])]
    if "role" in value and (one := _message(value, value["role"], role)):
        return [one]
    kind = _kind(value := _opened(value))
    if kind in _ROLES and "content" in value:
        one = _message(value, kind, role)
        return [one] if one else None
    if "call_id" in value or (kind == "reasoning" and "summary" in value):  # OpenAI's Responses
        return [Message("tool" if kind in _RESULTS else "assistant", parts(value))]
    return _held(value, role, depth)


def _held(value: Any, role: Role, depth: int) -> list[Message] | None:
    if not isinstance(value, dict):
        return None
    found = next(
        (
            inner
            for key in (*_HOLDERS, "input", "prompt", "content")
            if key in value and (inner := conversation(value[key], role, depth + 1))
        ),
        None,
    )
    system = _pick(value, *_SYSTEM)
    if found is None and isinstance(prompt := value.get("prompt"), str):
        found = [Message(role, [Text(prompt)])] if len(value) <= 1 + bool(system) else None
    if found is not None and system and role == "user":
        return [Message("system", parts(system)), *found]
    return found


def _message(source: dict[str, Any], named: Any, default: Role) -> Message | None:
    """None for an object that only happens to have a `role`."""
    role = _ROLES.get(named.lower(), default) if isinstance(named, str) else default
    if source.keys().isdisjoint(("content", "parts", "contents", "tool_calls", "function_call")):
        return None
    if len(source) > 2 and to_text(named).lower() not in _ROLES and "parts" not in source:
        return None
    body = _pick(source, "content", "parts", "contents")
    if role == "tool" and "tool_call_id" in source:
        return Message(role, _result(source, body))
    content = parts(body)
    thought = _pick(source, "reasoning_content", "reasoning")
    if isinstance(
        thought := thought or _pick(source.get("additional_kwargs"), "reasoning_content"), str
    ):
        content.insert(0, Reasoning(thought))
    if refusal := source.get("refusal"):
        content.append(Text(to_text(refusal)))
    if not any(isinstance(part, ToolCall) for part in content):
        content += tool_calls(_pick(source, "tool_calls", "function_call"))
    if content and all(isinstance(part, ToolResult) for part in content):
        role = "tool"
    return Message(role, content)


def tool_calls(value: Any) -> list[Part]:
    calls = value if isinstance(value := parsed(value), list) else [value]
    return [_call(call.get("tool_call", call)) for call in calls if isinstance(call, dict)]


def parts(value: Any) -> list[Part]:
    items = value if isinstance(value, list) else [value]
    return [part for item in items if item is not None and item != "" for part in _parts(item)]


def _parts(item: Any) -> list[Part]:
    if isinstance(item, str):
        return [Image(item) if item.startswith("data:image/") else Text(item)]
    if not isinstance(item, dict) or not isinstance(
        part := item.get("message_content", item), dict
    ):
        return [Data(item)]
    kind = _kind(part)
    if not kind and (key := next((k for k in _KEYED if isinstance(part.get(k), dict)), None)):
        kind, part = _KEYED[key], part[key]
    if kind in _CALLS:
        return [_call(part)]
    if kind in _RESULTS:
        return _result(part, _pick(part, "response", "result", "output", "content"))
    if kind in _THOUGHTS or part.get("thought") is True:
        thought = _pick(
            part, "text", "content", "thinking", "reasoning", "summary", "reasoningText"
        )
        pieces = thought if isinstance(thought, list) else [thought]
        return [Reasoning("\n".join(to_text(_pick(piece, "text") or piece) for piece in pieces))]
    text = part.get("text", part.get("content", part.get("refusal")) if kind else None)
    if kind in _TEXTS and isinstance(text, str) and (kind or part.keys() <= _TEXT_KEYS):
        return [Text(text)] if text else []
    return [image(part) or Data(item)]


def _call(call: Any) -> ToolCall:
    function = _pick(call, "function")
    if not isinstance(function, dict):
        function = call
    return ToolCall(
        to_text(_pick(call, *_IDS)),
        to_text(_pick(function, "name", "toolName")),
        parsed(_pick(function, "arguments", "args", "input")),
    )


def _result(source: dict[str, Any], result: Any) -> list[Part]:
    name = to_text(_pick(source, "name", "toolName"))
    return [ToolResult(to_text(_pick(source, *_IDS)), name, payload(result))]


def payload(value: Any) -> Any:
    """A tool's arguments or result, parsed and out of its envelopes."""
    value = _opened(parsed(value))
    if isinstance(value, dict):
        if _kind(value) == "tool" and "tool_call_id" in value:
            value = parsed(value.get("content"))
        elif value.keys() == {"type", "value"} and _kind(value).endswith(("text", "json")):
            value = value["value"]
    block = value[0] if isinstance(value, list) and len(value) == 1 else None
    if isinstance(block, dict) and block.keys() - {"type"} == {"text"} and _kind(block) in _TEXTS:
        return parsed(block["text"])
    return value


def _opened(value: Any) -> Any:
    for _ in range(_MAX_DEPTH):
        if not isinstance(value, dict):
            break
        if len(value) == 2 and isinstance(value.get("data"), dict) and _kind(value) in _ROLES:
            return value["data"]
        for keys, inner in dialects.ENVELOPES if "kwargs" in value or "task" in value else ():
            if value.keys() >= keys:
                # A call with positional arguments has them under another key.
                value = (
                    value[inner] or _pick(value, "input_str") or value.get("args") or value[inner]
                )
                break
        else:
            break
    return value


def image(part: dict[str, Any]) -> Image | None:
    kind = _kind(part)
    inner: Any = part
    for _ in range(3):  # such as {"image": {"image": {"url": ...}}}
        inner = _pick(inner, "image_url", "image", "source") or inner
    media = to_text(
        _pick(inner, "mime_type", "media_type")
        or _pick(part, "mime_type", "mimeType", "media_type", "mediaType")
    )
    if not ("image" in kind or media.startswith("image") or part.get("modality") == "image"):
        return None
    keys = ("url", "uri", "file_uri", "fileUri", "data", "content", "base64")
    data = inner if isinstance(inner, str) else _pick(inner, *keys)
    if not isinstance(data, str):
        return None
    if ":" in data[:16]:
        return Image(data)
    # Gemini's client writes the URL-safe alphabet, which browsers refuse.
    data = data.replace("-", "+").replace("_", "/")
    return Image(f"data:{media if '/' in media else 'image/png'};base64,{data}")


def _kind(value: Any) -> str:
    kind = value.get("type") if isinstance(value, dict) else None
    return kind.lower() if isinstance(kind, str) else ""


def _pick(source: Any, *keys: str) -> Any:
    if isinstance(source, dict):
        for key in keys:
            if (value := source.get(key)) is not None:
                return value
    return None
