import json
from random import Random

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.masking import Masker
from pilothouse.otlp import blobs, jsonform, wire
from pilothouse.otlp.logs import decode_logs
from pilothouse.otlp.problems import MAX_NESTING, MAX_RECORDS, BadRequest, Rejections
from pilothouse.otlp.reader import labels
from pilothouse.otlp.values import as_dict
from tests.support.traces import DIALECTS, START, bodies, decode, request, span

TRACE_HEX, SPAN_HEX = "5B8EFFF798038103D269B633813FC60C", "EEE19B7EC3C1B174"


def json_span(attrs=(), **fields):
    return {
        "traceId": TRACE_HEX,
        "spanId": SPAN_HEX,
        "name": "step",
        "startTimeUnixNano": "1728758484155000001",
        "endTimeUnixNano": 1728758484155000003,
        "attributes": [{"key": key, "value": value} for key, value in dict(attrs).items()],
    } | fields


def decode_json(*spans):
    document = {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}], "novel": {"a": 1}}]}
    return decode(json.dumps(document).encode(), json=True)


def stored(decoded, index=0):
    return Span.FromString(decoded.spans[index][1])


def test_json_ids_are_hex_and_times_are_exact():
    decoded = decode_json(json_span(links=[{"traceId": TRACE_HEX, "spanId": SPAN_HEX}], kind=2))
    [row] = decoded.rows
    assert (row.trace_id.hex(), row.span_id.hex()) == (TRACE_HEX.lower(), SPAN_HEX.lower())
    assert (row.start_ns, row.end_ns) == (1728758484155000001, 1728758484155000003)
    assert stored(decoded).links[0].trace_id == row.trace_id


def test_log_ids_are_hex_too():
    body = {"kvlistValue": {"values": [{"key": "content", "value": {"stringValue": "hi"}}]}}
    joined = {"traceId": TRACE_HEX, "spanId": SPAN_HEX, "eventName": "gen_ai.choice", "body": body}
    others = [{"body": {"stringValue": "started"}}, {"traceId": "xyz"}]
    document = {"resourceLogs": [{"scopeLogs": [{"logRecords": [joined, *others]}]}]}
    decoded = decode_logs(json.dumps(document).encode(), json=True, masker=Masker())
    [record] = decoded.records
    assert (record.trace_id, record.key) == (bytes.fromhex(TRACE_HEX), bytes.fromhex(SPAN_HEX))
    assert LogRecord.FromString(record.raw).body.kvlist_value.values[0].key == "content"
    assert (decoded.ignored, decoded.rejected.count) == (1, 1)


@pytest.mark.parametrize(
    "count",
    [
        {"intValue": 25},
        {"intValue": "25"},
        {"intValue": "2.5e1"},
        {"doubleValue": 25.0},
        {"stringValue": "25"},
    ],
)
def test_every_spelling_of_a_count(count):
    model = {"gen_ai.request.model": {"stringValue": "gpt-4o"}}
    [row] = decode_json(json_span(model | {"gen_ai.usage.input_tokens": count})).rows
    assert (row.input_tokens, row.cost_usd) == (25, pytest.approx(25 * 2.5e-6))


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ({"doubleValue": None}, None),
        ({"doubleValue": float("nan")}, "NaN"),
        ({"doubleValue": "-Infinity"}, "-Infinity"),
        ({"intValue": str(2**70)}, str(2**70)),
        ({"intValue": "1e999999999"}, "1e999999999"),
        ({"intValue": 1.5}, "1.5"),
        ({"stringValue": {"a": 1}}, '{"a":1}'),
        ({"stringValue": "half \ud83e"}, "half ?"),
        ({"stringValue": "a\0b"}, "a\0b"),
        ({"bytesValue": "-_8"}, "+/8="),
        ({"arrayValue": {}}, []),
        ("bare", "bare"),
        (None, None),
    ],
)
def test_an_odd_value_costs_nothing(value, kept):
    keys = ("x", "gen_ai.usage.input_tokens", "session.id", "gen_ai.agent.name", "metadata")
    decoded = decode_json(json_span(), json_span(dict.fromkeys(keys, value)))
    assert (len(decoded.rows), decoded.rejected.count) == (2, 0)
    assert orjson.loads(orjson.dumps(as_dict(stored(decoded, 1).attributes)))["x"] == kept


def test_nul_and_half_an_emoji_in_names_and_keys():
    decoded = decode_json(json_span({"k\ud83e": {"boolValue": True}}, name="a\0b\ud83e"))
    assert decoded.rows[0].name == "a\ufffdb?"
    assert as_dict(stored(decoded).attributes) == {"k?": True}


def test_protobuf_text_that_is_not_utf8_is_mended():
    sound = span(1, 0, {"k": ["cut ~~"]}, name="name ~~")
    decoded = decode(request(span(2), sound, resource={"host": "~~"}).replace(b"~~", b"\xf0\x9f"))
    assert [row.name for row in decoded.rows] == ["step", "name \ufffd"]
    assert as_dict(stored(decoded, 1).attributes) == {"k": ["cut \ufffd"]}
    assert labels(decoded.spans[0][0]) == {"service.name": "shop", "host": "\ufffd"}


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (span(2, trace_id=bytes(16)), "trace id"),
        (span(2, trace_id=b"short"), "trace id"),
        (span(2, span_id=bytes(8)), "span id"),
        (span(2, start_time_unix_nano=2**63), "times"),
        (span(2, start_time_unix_nano=0, running=True), "times"),
        (b"\x0a\xff", "damaged"),
    ],
)
def test_one_bad_span_never_costs_its_batch(bad, cause):
    decoded = decode(request(span(1), bad, span(3)))
    assert [row.span_id[-1] for row in decoded.rows] == [1, 3]
    assert decoded.rejected.count == 1
    assert cause in decoded.rejected.message


def test_one_bad_json_span_never_costs_its_batch():
    bad = [json_span(spanId="not hex"), json_span(startTimeUnixNano="noon"), 7, json_span(events=3)]
    decoded = decode_json(*bad, json_span())
    assert (len(decoded.rows), decoded.rejected.count) == (1, 4)
    assert "spanId is not hex digits" in decoded.rejected.message


def test_a_large_json_body_reads_as_a_small_one(monkeypatch):
    spans = json_span({"k": {"intValue": "1"}}), json_span(spanId="not hex"), json_span(name="é")
    small = decode_json(*spans)
    monkeypatch.setattr(jsonform, "_LARGE_BYTES", 0)
    assert decode_json(*spans) == small
    assert (len(small.rows), small.rejected.count) == (2, 1)


def test_the_nesting_limit():
    def nested(depth):
        value = {"intValue": "1"}
        for _ in range(depth - 1):
            value = {"kvlistValue": {"values": [{"key": "k", "value": value}]}}
        return json_span(events=[{"attributes": [{"key": "k", "value": value}]}])

    decoded = decode_json(nested(MAX_NESTING), nested(MAX_NESTING + 1), nested(200))
    assert (len(decoded.rows), decoded.rejected.count) == (1, 2)
    deep = span(2)
    value = deep.attributes.add(key="k").value
    for _ in range(100):
        value = value.array_value.values.add()
    decoded = decode(request(span(1), deep))
    assert len(decoded.rows) == 1
    assert f"nest more than {MAX_NESTING}" in decoded.rejected.message


@pytest.mark.parametrize(
    ("body", "is_json"),
    [
        (b"{}", False),
        (b"nope", True),
        (b"[]", True),
        (b'{"resourceSpans": 3}', True),
        (b"[" * 10**5, True),
    ],
    ids=range(5),
)
def test_a_body_that_is_not_otlp(body, is_json):
    with pytest.raises(BadRequest):
        decode(body, is_json)


def test_an_empty_request_succeeds():
    assert decode(b"").rows == decode(b"{}", json=True).rows == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_json_round_trips(dialect):
    packed = wire.pack(decode(*bodies(dialect)[0]).spans)
    message = ExportTraceServiceRequest.FromString(packed)
    again = jsonform.read_traces(orjson.dumps(jsonform.write(message)), Rejections())
    assert ExportTraceServiceRequest.FromString(again) == message


@settings(max_examples=400)
@given(st.data())
def test_damaged_bytes_are_refused_or_stored_sound(data):
    body, is_json = bodies(data.draw(st.sampled_from(["adk", "vercel-ai-7"])))[1]
    body = bytearray(body)
    for _ in range(3):
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        decoded = decode(bytes(body), is_json)
    except BadRequest:
        return
    whole = ExportTraceServiceRequest.FromString(wire.pack(decoded.spans))
    assert sum(len(s.spans) for r in whole.resource_spans for s in r.scope_spans) == len(
        decoded.rows
    )


def row_of(attrs=None, **fields):
    return decode(request(span(1, 0, attrs, **fields))).rows[0]


@pytest.mark.parametrize("given", [130213, 5])
def test_cache_tokens_are_counted_once_whether_or_not_input_includes_them(given):
    row = row_of(
        {
            "gen_ai.usage.input_tokens": given,
            "gen_ai.usage.cache_read.input_tokens": 128955,
            "gen_ai.usage.cache_creation.input_tokens": 1253,
        }
    )
    assert (row.input_tokens, row.cache_read_tokens, row.cost_usd) == (130213, 128955, None)


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ("GraphInterrupt((Interrupt(value='Send it?', id='1'),))", "ok"),
        ("langgraph.errors.GraphInterrupt: waiting", "ok"),
        ("CancelledError: ", "cancelled"),
        ("InterruptedError: system call", "error"),
        ("", "error"),
    ],
)
def test_waiting_for_a_person_is_not_an_error(error, status):
    assert row_of(error=error).own_status == status


def test_our_own_spans():
    assert row_of({"pilothouse.kind": "human"}, running=True).own_status == "waiting"
    assert row_of({"pilothouse.cancelled": True}, error="").own_status == "cancelled"
    row = row_of(
        {"pilothouse.kind": "handoff", "pilothouse.handoff.to": "b", "pilothouse.task_id": "t"}
    )
    assert (row.own_kind, row.handoff_to, row.task_id) == ("handoff", "b", "t")


def test_an_end_before_its_start_is_closed():
    row = row_of(end_time_unix_nano=START - 1)
    assert (row.end_ns, row.own_status) == (START, "ok")


def test_a_resource_may_name_the_session():
    [row] = decode(request(span(1, 0, {"benchmark_id": "b1"}), resource={"session.id": "s"})).rows
    assert (row.session, row.benchmark_id) == ("s", "b1")


def test_a_large_image_is_lifted_out_once_and_put_back():
    uri = "data:image/png;base64," + "QUJD" * 50_000
    raw = span(1, 0, {"a": json.dumps({"text": "see", "url": uri}), "b": [uri]}).SerializeToString()
    small, lifted = blobs.split(raw)
    assert len(small) < 400
    assert [blobs.media(blob) for blob in lifted.values()] == [("image/png", b"ABC" * 50_000)]
    assert blobs.join(small, lifted.get) == raw


@pytest.mark.parametrize(
    ("name", "attrs", "found"),
    [
        ("handoff to b", {"openinference.span.kind": "TOOL"}, ("handoff", "", "b")),
        ("invoke_agent a", {"gen_ai.operation.name": "invoke_agent"}, ("agent", "a", "")),
        (
            "invoke_agent o3",
            {"gen_ai.operation.name": "invoke_agent", "gen_ai.request.model": "o3"},
            ("agent", "", ""),
        ),
        (
            "a.agent",
            {"traceloop.span.kind": "agent", "traceloop.entity.name": "a"},
            ("agent", "a", ""),
        ),
        (
            "wait",
            {"span.type": "tool.blocked_on_user", "source": "user_temporary"},
            ("human", "", ""),
        ),
        ("GET /", {"http.route": "/", "model": "sedan"}, ("other", "", "")),
    ],
)
def test_rules_that_the_samples_do_not_reach(name, attrs, found):
    row = row_of(attrs, name=name)
    assert (row.own_kind, row.own_agent, row.handoff_to) == found


def test_the_limit_on_records():
    with pytest.raises(BadRequest, match="at most 200,000"):
        decode(request(*[b""] * (MAX_RECORDS + 1)))
    with pytest.raises(BadRequest, match="at most 200,000"):
        decode_json(*[{}] * (MAX_RECORDS + 1))


def test_millions_of_tiny_values_are_refused_before_they_are_parsed():
    empty_attributes = span(1).SerializeToString() + b"\x4a\x00" * 2**24
    with pytest.raises(BadRequest, match="4,000,000 small values"):
        decode(wire.pack([(wire.Origin(), empty_attributes)]))
    with pytest.raises(BadRequest, match="8,000,000 small values"):
        decode(b'{"resourceSpans":[%s{}]}' % (b"{}," * 2**23), json=True)


def test_a_large_value_of_any_bytes_is_not_taken_for_many_small_ones():
    big = span(1)
    big.attributes.add(key="audio").value.bytes_value = bytes(2**23) + Random(0).randbytes(2**23)
    assert len(decode(request(big)).rows) == 1


def test_a_huge_resource_is_not_stored_over_and_over():
    decoded = decode(request(span(1), resource={"k": "x" * 2**18}) + request(span(2)))
    assert (len(decoded.rows), decoded.rejected.count) == (1, 1)
    assert "256 KiB" in decoded.rejected.message
    many = wire.ShallowRequest.FromString(request(span(1), resource={"k": "x" * 2**17}))
    for _ in range(600):
        many.resources[0].scopes.add(records=[span(1).SerializeToString()])
    with pytest.raises(BadRequest, match="once for each scope"):
        decode(many.SerializeToString())
