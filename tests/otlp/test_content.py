import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.model.spans import Attr, SpanKind
from pilothouse.otlp import content, dialects
from pilothouse.otlp.normal import Data, Image, Message, Reasoning, Text, ToolCall, ToolResult
from tests.support.traces import span

URI = "data:image/png;base64,QUJD"
ARGS = {"q": "x"}


def read(attrs, kind=SpanKind.LLM, **fields):
    as_text = {k: v if isinstance(v, str) else json.dumps(v) for k, v in attrs.items()}
    return content.read(span(1, 0, as_text, **fields).SerializeToString(), kind)


# One conversation, as each API spells it.
SHAPES = {
    "openai": [
        {"role": "developer", "content": "Be brief."},
        {
            "role": "user",
            "content": [
                {"type": "text", "text": "Look"},
                {"type": "image_url", "image_url": {"url": URI}},
            ],
        },
        {
            "role": "assistant",
            "content": None,
            "reasoning_content": "Hmm",
            "tool_calls": [
                {
                    "id": "c",
                    "type": "function",
                    "function": {"name": "f", "arguments": '{"q": "x"}'},
                }
            ],
        },
        {"role": "tool", "tool_call_id": "c", "content": "done"},
    ],
    "responses": {
        "instructions": "Be brief.",
        "input": [
            {
                "role": "user",
                "content": [
                    {"type": "input_text", "text": "Look"},
                    {"type": "input_image", "image_url": URI},
                ],
            },
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hmm"}]},
            {
                "type": "function_call",
                "id": "fc",
                "call_id": "c",
                "name": "f",
                "arguments": '{"q": "x"}',
            },
            {"type": "function_call_output", "call_id": "c", "output": "done"},
        ],
    },
    "anthropic": {
        "system": [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        "messages": [
            {
                "role": "user",
                "content": [
                    "Look",
                    {
                        "type": "image",
                        "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"},
                    },
                ],
            },
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hmm"},
                    {"type": "tool_use", "id": "c", "name": "f", "input": ARGS},
                ],
            },
            {
                "role": "user",
                "content": [
                    {
                        "type": "tool_result",
                        "tool_use_id": "c",
                        "content": [{"type": "text", "text": "done"}],
                    }
                ],
            },
        ],
    },
    "gemini": {
        "system_instruction": "Be brief.",
        "contents": [
            {
                "role": "user",
                "parts": [
                    {"text": "Look"},
                    {"inline_data": {"mime_type": "image/png", "data": "QUJD"}},
                ],
            },
            {
                "role": "model",
                "parts": [
                    {"text": "Hmm", "thought": True},
                    {"function_call": {"id": "c", "name": "f", "args": ARGS}},
                ],
            },
            {"role": "user", "parts": [{"function_response": {"id": "c", "response": "done"}}]},
        ],
    },
    "genai": [
        {"role": "system", "parts": [{"type": "text", "content": "Be brief."}]},
        {
            "role": "user",
            "parts": [
                {"type": "text", "content": "Look"},
                {"type": "blob", "modality": "image", "mime_type": "image/png", "content": "QUJD"},
            ],
        },
        {
            "role": "assistant",
            "parts": [
                {"type": "reasoning", "content": "Hmm"},
                {"type": "tool_call", "id": "c", "name": "f", "arguments": ARGS},
            ],
        },
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "done"}]},
    ],
    "langchain": [
        ["system", "Be brief."],
        {
            "type": "human",
            "content": ["Look", {"type": "image", "base64": "QUJD", "mime_type": "image/png"}],
        },
        {
            "type": "ai",
            "content": "",
            "additional_kwargs": {"reasoning_content": "Hmm"},
            "tool_calls": [{"id": "c", "name": "f", "args": ARGS}],
        },
        {"type": "tool", "data": {"type": "tool", "tool_call_id": "c", "content": "done"}},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_one_conversation(shape):
    found = read({Attr.INPUT_MESSAGES: SHAPES[shape]}).input
    assert [(message.role, part) for message in found for part in message.parts] == [
        ("system", Text("Be brief.")),
        ("user", Text("Look")),
        ("user", Image(URI)),
        ("assistant", Reasoning("Hmm")),
        ("assistant", ToolCall("c", "f", ARGS)),
        ("tool", ToolResult("c", "", "done")),
    ]


def test_our_own_call_with_plain_text():
    found = read(
        {
            Attr.INPUT_MESSAGES: "Write a haiku",
            Attr.OUTPUT_MESSAGES: "Old pond",
            Attr.REASONING: "Five first",
            Attr.GUIDANCE: ["About frogs"],
            Attr.FINISH_REASON: "length",
        }
    )
    assert found.input == [Message("user", [Text("Write a haiku")])]
    assert found.output == [Message("assistant", [Reasoning("Five first"), Text("Old pond")])]
    assert (found.guidance, found.finish_reason) == (["About frogs"], "length")


@pytest.mark.parametrize(
    "reply",
    [
        {"id": "1", "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi"}}]},
        {"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Hi"}]},
        {"candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}]},
    ],
)
def test_a_whole_response_object(reply):
    assert read({Attr.OUTPUT_MESSAGES: reply}).output == [Message("assistant", [Text("Hi")])]


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "Ada", "role": "admin"}',
        "[1, 2]",
        '["red", "green"]',
        '{"text": "fine", "score": 3}',
        '{"role": "admin", "content": "x", "level": 3}',
        '[{"role": "us',
    ],
)
def test_a_reply_that_is_itself_json_is_shown_whole(reply):
    assert read({Attr.OUTPUT_MESSAGES: reply}).output == [Message("assistant", [Text(reply)])]


def test_an_unknown_part_is_kept():
    audio = {"type": "input_audio", "input_audio": {"format": "wav"}}
    [message] = read({Attr.INPUT_MESSAGES: [{"role": "user", "content": [audio]}]}).input
    assert message.parts == [Data(audio)]


def test_flattened_messages_keep_their_order_past_ten():
    attrs = {
        f"gen_ai.prompt.{n}.{k}": v
        for n in range(12)
        for k, v in (("role", "user"), ("content", str(n)))
    }
    assert [message.parts[0].text for message in read(attrs).input] == [str(n) for n in range(12)]


def test_search_gets_words_not_escapes_or_images():
    result = {"text": "one\nnaïve", "shot": "data:image/png;base64," + "QUJD" * 100}
    found = read({Attr.TOOL_RESULT: result}, SpanKind.TOOL, error="boom")
    text, error = content.search_texts(found)
    assert (text.split()[:2], error) == (["one", "naïve"], "boom")
    assert "QUJD" not in text


def test_a_title_is_one_short_line():
    raw = span(1, 0, {Attr.INPUT: " Plan\n a trip " + "far " * 999}).SerializeToString()
    assert content.title(raw).startswith("Plan a trip far")
    assert len(content.title(raw)) == content.MAX_TITLE


WORDS = st.sampled_from(
    [
        "role",
        "content",
        "parts",
        "type",
        "text",
        "user",
        "tool",
        "assistant",
        "tool_calls",
        "function",
        "image",
        "source",
        "data",
        "kwargs",
        "messages",
        "message",
        "prompt",
        "system",
        "reasoning",
        "summary",
        "tool_call",
        "tool_result",
        "call_id",
        "value",
    ]
)
DOCUMENTS = st.recursive(
    st.none() | st.integers(0, 1) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)
KEYS = [Attr.INPUT_MESSAGES, Attr.OUTPUT_MESSAGES, Attr.INPUT, *dialects.REPLY_TOOL_CALLS]


@settings(max_examples=400)
@given(DOCUMENTS, st.sampled_from(SpanKind))
def test_any_json_can_be_shown_and_searched(document, kind):
    found = read(dict.fromkeys(KEYS, document), kind)
    assert orjson.loads(orjson.dumps(found)).keys() >= {"input", "output"}
    assert all(isinstance(text, str) for text in content.search_texts(found))


def test_json_nested_past_any_use_stays_text():
    deep = "[" * 900 + "]" * 900
    found = read({Attr.TOOL_ARGUMENTS: deep}, SpanKind.TOOL)
    assert orjson.loads(orjson.dumps(found))["arguments"] == deep


def test_in_a_wait_the_agent_asks_and_the_person_answers():
    wait = read({"input.value": "May I?", "output.value": "Yes."}, SpanKind.HUMAN)
    assert [message.role for message in (*wait.input, *wait.output)] == ["assistant", "user"]
