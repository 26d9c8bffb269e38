"""A stored span's content: for the inspector, a session's title, search and drift detection."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from pilothouse.model.spans import Attr, SpanKind
from pilothouse.model.text import to_text
from pilothouse.otlp import dialects
from pilothouse.otlp.classify import failure
from pilothouse.otlp.logs import call_key, sibling_key
from pilothouse.otlp.messages import conversation, is_parts, messages, parts, payload, tool_calls
from pilothouse.otlp.normal import (
    Content,
    Failure,
    Message,
    Part,
    Reasoning,
    Role,
    Text,
    ToolCall,
    ToolResult,
)
from pilothouse.otlp.recorded import Recorded
from pilothouse.otlp.values import label, parsed

MAX_TITLE = 120
_ENCODED = re.compile(r"[A-Za-z0-9+/_=-]{256,}")


def log_keys(raw: bytes, kind: SpanKind) -> list[bytes]:
    """The keys of the log records, in the span's trace, to pass along with it."""
    recorded = Recorded(raw)
    keys = [recorded.span.span_id]
    if kind is SpanKind.LLM:
        keys.append(sibling_key(recorded.span.parent_id))
    elif kind is SpanKind.TOOL and (call_id := recorded.first(dialects.CALL_ID)):
        keys.append(call_key(to_text(call_id)))
    return keys


def read(
    raw: bytes, kind: SpanKind, logs: Iterable[bytes] = (), wrapper: bytes | None = None
) -> Content:
    """`kind` is the span's own. A model span that has no content takes its `wrapper`'s."""
    recorded = Recorded(raw, logs)
    content = Content()
    if kind is SpanKind.TOOL:
        _read_tool(recorded, content)
    elif kind is SpanKind.LLM:
        _read_model_call(recorded, content)
        if wrapper:
            outer = read(wrapper, kind)
            content.input = content.input or outer.input
            content.output = content.output or outer.output
            content.guidance = content.guidance or outer.guidance
    elif kind is SpanKind.HUMAN:
        _read_other(recorded, content, asks="assistant", answers="user")
    else:
        _read_other(recorded, content, asks="user", answers="assistant")
    if recorded.span.status.code == Status.STATUS_CODE_ERROR:
        content.error = Failure(*failure(Span.FromString(raw)))
    elif kind is SpanKind.TOOL and (logged := recorded.first(("error.message",))):
        content.error = Failure("", to_text(logged), "")
    return content


def _from_events(recorded: Recorded) -> tuple[list[Message], list[Message]]:
    """The older GenAI conventions send each message as an event."""
    given: list[Message] = []
    made: list[Message] = []
    for name, fields, _ in recorded.notes:
        if role := dialects.MESSAGE_EVENTS.get(name):
            given += _event_message(fields, role)
        elif name == dialects.REPLY_EVENT:
            reply = fields.get("message", fields.get("content"))
            made += _event_message(
                reply if isinstance(reply, dict) else {"content": reply}, "assistant"
            )
    return given, made


def _event_message(fields: dict[str, Any], role: str) -> list[Message]:
    body = fields.get("content")
    if isinstance(body, dict) and "parts" in body:
        fields = body
    elif is_parts(blocks := parsed(body)):
        fields = fields | {"content": blocks}
    if role == "tool" and "id" in fields:
        fields = fields | {"tool_call_id": fields["id"]}
    found = conversation(fields | {"role": role}, "user") or []
    return [message for message in found if message.parts]


def _read_model_call(recorded: Recorded, content: Content) -> None:
    given, made = _from_events(recorded) if recorded.notes else ([], [])
    given = messages(recorded.first(dialects.INPUT), "user") or given
    if not (given and given[0].role == "system") and (system := recorded.first(dialects.SYSTEM)):
        instructions = [part for m in messages(system, "system") for part in m.parts]
        given.insert(0, Message("system", instructions))
    made = messages(recorded.first(dialects.OUTPUT), "assistant") or made
    thought = recorded.first(dialects.REASONING)
    calls = recorded.first(dialects.REPLY_TOOL_CALLS)
    if thought or calls:
        made = made or [Message("assistant", [])]
        before: list[Part] = [Reasoning(to_text(thought))] if thought else []
        said = [part for part in made[0].parts if part not in (Text(""), *before)]
        made[0].parts = before + said + tool_calls(calls)
    content.input, content.output = given, made

    reason = recorded.first(dialects.FINISH_REASON)
    for noted in recorded.notes:
        reason = reason or noted.fields.get("finish_reason")
    content.finish_reason = label(
        reason[0] if isinstance(reason, list) and reason else reason or ""
    )
    if isinstance(guidance := parsed(recorded.first((Attr.GUIDANCE,))), list):
        content.guidance = [to_text(item) for item in guidance]


def _read_tool(recorded: Recorded, content: Content) -> None:
    arguments, result = recorded.first(dialects.ARGUMENTS), recorded.first(dialects.RESULT)
    for name, fields, _ in recorded.notes:  # Strands records a call as a small conversation.
        if arguments is None and name in dialects.MESSAGE_EVENTS:
            arguments = fields.get("content")
        elif result is None and name == dialects.REPLY_EVENT:
            result = fields.get("message")
    content.arguments, content.result = _tool_value(arguments), _tool_value(result)
    if content.arguments is None and content.result is None:
        for source in (Attr.INPUT_MESSAGES, Attr.OUTPUT_MESSAGES):
            for part in _all_parts(messages(recorded.first((source,)), "tool")):
                if isinstance(part, ToolCall):
                    content.arguments = part.arguments
                elif isinstance(part, ToolResult):
                    content.result = part.result
    content.tool_call_id = label(recorded.first(dialects.CALL_ID))


def _tool_value(value: Any) -> Any:
    if isinstance(value, str) and value[:1] == '"' == value[-1:]:
        try:  # Some frameworks write even plain text as JSON.
            value = orjson.loads(value)
        except orjson.JSONDecodeError:
            return value
    return payload(value)


def _read_other(recorded: Recorded, content: Content, asks: Role, answers: Role) -> None:
    given, made = _from_events(recorded) if recorded.notes else ([], [])
    content.input, content.arguments = _words_or_value(recorded.first(dialects.INPUT), asks)
    content.output, content.result = _words_or_value(recorded.first(dialects.OUTPUT), answers)
    content.input, content.output = content.input or given, content.output or made


def _words_or_value(value: Any, role: Role) -> tuple[list[Message], Any]:
    if value is None:
        return [], None
    value = payload(value)
    if isinstance(value, str):
        return [Message(role, parts(value))] if value else [], None
    found = conversation(value, role)
    return (found, None) if found else ([], value)


def _all_parts(conversation: Iterable[Message]) -> Iterator[Part]:
    return (part for message in conversation for part in message.parts)


def words(conversation: Iterable[Message]) -> str:
    """Only what was said: no reasoning, tool calls or results."""
    said = [part.text for each in conversation for part in each.parts if isinstance(part, Text)]
    return "\n".join(said)


def title(raw: bytes, logs: Iterable[bytes] = ()) -> str:
    """What the user asked for in this span, on one line; empty if it does not say."""
    recorded = Recorded(raw, logs)
    given = _words_or_value(recorded.first(dialects.INPUT), "user")[0] or _from_events(recorded)[0]
    for message in given:
        if message.role == "user" and (request := words([message])).strip():
            start = request.removeprefix("New task:\n")[: MAX_TITLE * 20]
            return label(" ".join(start.split()), MAX_TITLE)
    return ""


def search_texts(content: Content) -> list[str]:
    """Each distinct message, argument, result and error, without images or other encoded data."""
    found: list[Any] = [content.arguments, content.result, *content.guidance]
    for message in content.input + content.output:
        for part in message.parts:
            if isinstance(part, Text | Reasoning):
                found.append(part.text)
            elif isinstance(part, ToolCall):
                found.append(part.arguments)
            elif isinstance(part, ToolResult):
                found.append(part.result)
    if content.error:
        found += (content.error.type, content.error.message)
    texts = (item if type(item) is str else _leaves(item) for item in found if item is not None)
    return [_without_encoded(text) for text in dict.fromkeys(texts) if text]


def log_texts(raw: bytes) -> list[str]:
    """As `search_texts`, for a log record on its own. It may come before or after its span."""
    recorded = Recorded(b"", [raw])
    call, tool = Content(), Content()
    _read_model_call(recorded, call)
    _read_tool(recorded, tool)
    call.arguments, call.result = tool.arguments, tool.result
    return search_texts(call)


def _leaves(value: Any) -> str:
    """The values in JSON, as text. Its escapes would join onto the words that follow them."""
    words, stack = [], [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict | list):
            stack += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None:
            words.append(str(item))
    return "\n".join(words)


def _without_encoded(text: str) -> str:
    return _ENCODED.sub(" ", text) if len(text) > 4096 or "base64," in text else text
