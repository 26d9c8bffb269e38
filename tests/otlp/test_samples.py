"""Traces that real frameworks sent."""

from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.model.masking import Masker
from pilothouse.otlp import content, wire
from pilothouse.otlp.logs import decode_logs
from pilothouse.otlp.normal import Text, ToolCall, ToolResult
from pilothouse.otlp.trace import Trace
from tests.support.traces import DIALECTS, bodies, decode, expected

REQUEST = "Customer asks for a refund on order A-100. Investigate and reply by email."
ORDER = "order A-100: delivered, total 59.00 EUR"
WITH_TOOL_CONTENT = sorted(set(DIALECTS) - {"adk", "adk-events", "openai-traceloop"})


@cache
def spans(dialect):
    return [item for body in bodies(dialect) for item in decode(*body).spans]


def resolve(batches, masker=None):
    traces = {}
    for batch in batches:
        rows = decode(wire.pack(batch), masker=masker).rows
        for trace_id in {row.trace_id for row in rows}:
            trace = traces.setdefault(trace_id, Trace(trace_id))
            trace.add(row for row in rows if row.trace_id == trace_id)
    return [trace for trace in traces.values() if not trace.constructs_only]


def check(dialect, traces):
    want = expected(dialect)
    rows = sorted((row for trace in traces for row in trace), key=lambda row: row.start_ns)
    for trace in traces:
        assert trace.session == (want["session_id"] or trace.id.hex())
    agents = {agent or rows[0].service for agent in want["agents"] or [None]}
    assert {agent for trace in traces for agent in trace.totals.agents} == agents
    for total in ("llm_calls", "input_tokens", "output_tokens"):
        assert sum(getattr(trace.totals, total) for trace in traces) == want[total]
    assert sum(row.kind == "llm" for row in rows) == want["llm_calls"]
    tools = [{"name": row.name, "status": row.status} for row in rows if row.kind == "tool"]
    assert tools == (want["tool_calls"] or [])
    assert sum(trace.totals.tool_calls for trace in traces) == len(tools)
    lanes = {row.name: row.agent for row in rows if row.kind == "tool"}
    if lanes:
        assert lanes["search_docs"] == lanes["fetch_invoice"] == "researcher"
        assert lanes["lookup_order"] == lanes["send_email"] != "researcher"


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=15)
@given(random=st.randoms(use_true_random=True), size=st.integers(1, 30), copies=st.integers(1, 2))
def test_any_order_and_batching_once_or_twice(dialect, random, size, copies):
    sent = spans(dialect) * copies
    random.shuffle(sent)
    check(dialect, resolve(sent[i : i + size] for i in range(0, len(sent), size)))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_with_content_off_the_totals_hold_and_the_words_are_gone(dialect):
    masker = Masker(capture_content=False)
    check(dialect, resolve([spans(dialect)], masker))
    kept = [item for body in bodies(dialect) for item in decode(*body, masker=masker).spans]
    for body, _ in bodies(dialect, "logs"):
        kept += [(log.origin, log.raw) for log in decode_logs(body, masker=masker).records]
    for words in (b"A-100", b"refund policy", b"unavailable", b"example.com", b"You coordinate"):
        assert words not in wire.pack(kept)


@cache
def contents(dialect):
    """Each span's resolved row and content, in start order."""
    raws = {row.span_id: raw for row, (_, raw) in _decoded(dialect)}
    logs = [r for b, _ in bodies(dialect, "logs") for r in decode_logs(b, masker=Masker()).records]
    found = []
    for trace in resolve([spans(dialect)]):
        for row in trace:
            raw, parent = raws[row.span_id], trace.get(row.parent_id)
            keys = content.log_keys(raw, row.own_kind)
            joined = [log.raw for log in logs if log.key in keys]
            wrapper = raws[parent.span_id] if parent and parent.own_kind == "llm" else None
            read = content.read(raw, row.own_kind, joined, wrapper)
            found.append((row, read, content.title(raw, joined)))
    return sorted(found, key=lambda item: item[0].start_ns)


def _decoded(dialect):
    decoded = decode(wire.pack(spans(dialect)))
    return zip(decoded.rows, decoded.spans, strict=True)


@pytest.mark.parametrize("dialect", sorted(set(DIALECTS) - {"adk", "claude-cli"}))
def test_model_calls_read_as_a_conversation(dialect):
    calls = [read for row, read, _ in contents(dialect) if row.kind == "llm"]
    system, user = calls[0].input
    assert (system.role, user.role) == ("system", "user")
    assert user.parts[0].text.endswith(REQUEST)
    [asked] = calls[0].output[0].parts
    assert asked == ToolCall("call_1_0", "lookup_order", {"order_id": "A-100"})
    answer = calls[1].input[-1]
    assert answer.role == "tool"
    assert isinstance(answer.parts[0], Text if "smolagents" in dialect else ToolResult)
    assert any(ORDER in text for text in content.search_texts(calls[1]))
    assert "Refund approved and the customer was emailed." in content.search_texts(calls[-1])


@pytest.mark.parametrize("dialect", WITH_TOOL_CONTENT)
def test_tools_show_their_bare_arguments_result_and_error(dialect):
    tools = {row.name: read for row, read, _ in contents(dialect) if row.kind == "tool"}
    assert tools["lookup_order"].arguments in ({"order_id": "A-100"}, "A-100")
    assert tools["lookup_order"].result in (ORDER, {"result": ORDER})
    assert tools["lookup_order"].error is None
    assert tools["fetch_invoice"].error.message


@pytest.mark.parametrize("dialect", sorted(set(DIALECTS) - {"adk"}))
def test_the_first_title_is_the_request(dialect):
    titles = (title for row, _, title in contents(dialect) if row.own_kind != "tool")
    assert next(filter(None, titles)) == REQUEST


def test_claude_replies_join_the_model_calls_that_made_them():
    calls = [read.output for row, read, _ in contents("claude-cli") if row.kind == "llm"]
    replies = [output[0].parts[0].text[:16] if output else None for output in calls]
    assert replies == [None] * 4 + ["Refunds are allo", None, "Refund approved "]


def test_a_log_record_alone_gives_its_words_and_no_ids():
    [(body, _)] = bodies("claude-cli", "logs")
    logs = decode_logs(body, masker=Masker()).records
    texts = {text for log in logs for text in content.log_texts(log.raw)}
    assert {REQUEST, "A-100", "Refund approved and the customer was emailed."} <= texts
    assert not any("toolu_" in text for text in texts)


def test_content_that_was_not_captured_is_none_not_empty():
    tools = [read for row, read, _ in contents("adk") if row.kind == "tool"]
    assert [(read.arguments, read.result) for read in tools] == [(None, None)] * 5
