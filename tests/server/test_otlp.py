import base64
import gzip
import json
import os

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GRPCExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

import pilothouse
from pilothouse.otlp import jsonform
from tests.support.server import PROTOBUF, Server, session_path
from tests.support.traces import DIALECTS, bodies, expected, request, span

JSON = "application/json"
TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}


def post(server, body, kind=PROTOBUF, path="/v1/traces", **headers):
    return server.request("POST", path, body, {"Content-Type": kind, **headers})


def as_json(trace, *spans):
    defaults = {"traceId": trace.hex().upper(), "startTimeUnixNano": "1728758484155000001"}
    filled = [defaults | {"spanId": f"{n:016X}"} | each for n, each in enumerate(spans, 171)]
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": filled}]}]}).encode()


def test_every_captured_dialect_sent_backwards_and_twice(server):
    for dialect in DIALECTS:
        right = expected(dialect)
        for path, signal in (("/v1/logs", "logs"), ("/v1/traces", "")):
            for body, is_json in bodies(dialect, signal)[::-1] * 2:
                server.send_traces(body, JSON if is_json else PROTOBUF, path)
        sessions = server.sessions()
        for total in ("llm_calls", "input_tokens", "output_tokens"):
            assert sum(session[total] for session in sessions) == right[total], (dialect, total)
        if right["session_id"]:
            assert [session["id"] for session in sessions] == [right["session_id"]], dialect
        assert set(filter(None, right["agents"] or ())) <= set(sessions[0]["agents"]), dialect
        spans = [row for session in sessions for row in server.spans(session["id"])]
        tools = sorted((row["name"], row["status"]) for row in spans if row["kind"] == "tool")
        assert tools == sorted((t["name"], t["status"]) for t in right["tool_calls"] or ()), dialect
        if dialect == "claude-cli":  # Its replies are only in its log records.
            calls = [row["span_id"] for row in spans if row["kind"] == "llm"]
            assert any(server.span(right["session_id"], c)["content"]["output"] for c in calls)
        for session in sessions:
            assert session["status"] == "completed", dialect
            server.request("DELETE", session_path(session["id"])).ok()
    assert server.get("/api/v1/stats")["spans"] == 0


@pytest.mark.parametrize("transport", ["http", "gzip", "grpc"])
def test_the_stock_exporters(shared, name, transport):
    url = f"{shared.url}/v1/traces"
    exporter = {
        "http": lambda: OTLPSpanExporter(url),
        "gzip": lambda: OTLPSpanExporter(url, compression=Compression.Gzip),
        "grpc": lambda: GRPCExporter(shared.grpc_addr, True, compression=grpc.Compression.Gzip),
    }[transport]()
    provider = TracerProvider(resource=Resource({"service.name": "shop", "tier": "gold"}))
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    with tracer.start_as_current_span("checkout", attributes={"session.id": name}):
        tracer.start_span("look", attributes=TOOL).end()
    provider.shutdown()
    session = shared.session(name)
    assert (session["span_count"], session["tool_calls"], session["status"]) == (2, 1, "completed")
    assert (session["labels"]["tier"], session["cost_usd"]) == ("gold", None)
    assert {row["agent"] for row in shared.spans(name)} == {"shop"}


def test_a_run_is_steered_over_grpc(shared, name):
    with pilothouse.watch("Over gRPC", server_addr=f"grpc://{shared.grpc_addr}", session_id=name):
        shared.wait_for_session(name, run_count=1)
        shared.wait_for_receipt(shared.control(name, "pause"))
        shared.wait_for_receipt(shared.control(name, "resume"))
    shared.wait_for_session(name, status="completed", span_count=1)


def test_grpc_refuses_garbage_for_good(shared):
    with grpc.insecure_channel(shared.grpc_addr) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(b"\xff")
    assert caught.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_chunked_gzipped_json_keeps_its_ids_and_times(shared, trace):
    tokens = [{"key": "n", "value": {"intValue": "25"}}, {"key": "m", "value": {"intValue": 25}}]
    body = gzip.compress(as_json(trace, {"name": "a", "attributes": tokens}))
    chunks = iter([body[:20], body[20:]])
    reply = post(shared, chunks, f"{JSON}; charset=utf-8", **{"Content-Encoding": "gzip"})
    assert (reply.status, reply.headers["Content-Type"], reply.json()) == (200, JSON, {})
    found = shared.span(trace.hex(), "00000000000000AB")
    assert found["start_time_unix_nano"] == "1728758484155000001"
    assert found["attributes"] == {"n": 25, "m": 25}


def test_odd_text_and_values_survive_every_read(shared, trace):
    odd = "a\0b \ud83e"
    values = [{"stringValue": odd}, {"doubleValue": "NaN"}, {"doubleValue": None}]
    spans = [{"name": odd, "attributes": [{"key": odd, "value": value}]} for value in values]
    assert post(shared, as_json(trace, *spans), JSON).json() == {}
    for row in shared.spans(trace.hex()):
        assert len(shared.span(trace.hex(), row["span_id"])["attributes"]) == 1
    shared.wait_until_indexed()
    shared.sessions(q='a\0b " NEAR( * -')
    export = shared.request("GET", session_path(trace.hex(), "/export")).body.splitlines()
    assert len(json.loads(export[1])["resourceSpans"][0]["scopeSpans"][0]["spans"]) == 3


def test_one_bad_span_never_costs_its_batch(shared, trace):
    reply = post(shared, request(span(1, trace_id=trace), span(2, trace_id=b"short", name="bad")))
    partial = ExportTraceServiceResponse.FromString(reply.body).partial_success
    assert (reply.status, partial.rejected_spans) == (200, 1)
    assert "'bad'" in partial.error_message
    assert shared.session(trace.hex())["span_count"] == 1


@pytest.mark.parametrize("kind", [PROTOBUF, JSON])
def test_a_request_of_many_megabytes_is_stored_whole(shared, trace, kind):
    ids = [b"short" if n % 500 == 0 else trace for n in range(1, 1501)]
    padding = {"note": "word " * 700}
    body = request(*(span(n, 0, padding, trace_id=each) for n, each in enumerate(ids, 1)))
    if kind == JSON:
        body = json.dumps(jsonform.write(ExportTraceServiceRequest.FromString(body))).encode()
    reply = post(shared, body, kind)
    if kind == JSON:
        assert reply.json()["partialSuccess"]["rejectedSpans"] == "3"
    else:
        assert ExportTraceServiceResponse.FromString(reply.body).partial_success.rejected_spans == 3
    assert shared.session(trace.hex())["span_count"] == 1497


def test_an_empty_request_succeeds(shared):
    reply = post(shared, b"")
    assert (reply.status, reply.body, reply.headers["Content-Type"]) == (200, b"", PROTOBUF)


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (b"\xff\xff", {}, 400, "protobuf"),
        (b"plain", {"Content-Encoding": "gzip"}, 400, "gzip"),
        (b"", {"Content-Encoding": "br"}, 415, "br"),
        (b"", {"Content-Type": "text/plain"}, 415, "text/plain"),
        (b"", {"Content-Length": str(2**26 + 1)}, 413, "64 MiB"),
        (gzip.compress(bytes(2**20)) * 1000, {"Content-Encoding": "gzip"}, 413, "64 MiB"),
        (b"", {"Origin": "https://elsewhere.test"}, 403, "origin"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_is_a_status_that_names_its_cause(shared, body, headers, status, cause):
    reply = post(shared, body, **headers)
    assert (reply.status, reply.headers["Content-Type"]) == (status, PROTOBUF)
    assert cause in Status.FromString(reply.body).message


def test_an_error_in_json_is_answered_in_json(shared):
    reply = post(shared, b"{", JSON)
    assert (reply.status, reply.json()["code"]) == (400, 3)


def test_other_logs_and_metrics_get_a_warning(shared):
    logs = b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"body":{"stringValue":"hi"}}]}]}]}'
    for path, body in (("/v1/logs", logs), ("/v1/metrics", b'{"resourceMetrics":[{}]}')):
        partial = post(shared, body, JSON, path).ok()["partialSuccess"]
        assert list(partial) == ["errorMessage"]
        assert "not stored" in partial["errorMessage"]
    assert (
        post(shared, b"", path="/v1/logs").body == ExportLogsServiceResponse().SerializeToString()
    )


def test_an_image_on_ten_turns_is_stored_once_and_loaded_on_demand(shared, trace):
    result = f"See data:image/png;base64,{base64.b64encode(os.urandom(3 * 10**6)).decode()} here"
    before = shared.get("/api/v1/server")["storage_bytes"]
    for turn in range(1, 11):
        call = span(turn, 99, TOOL | {"gen_ai.tool.call.result": result}, trace_id=trace)
        shared.send_traces(request(call))
    assert shared.get("/api/v1/server")["storage_bytes"] - before < len(result)
    preview = shared.span(trace.hex(), f"{5:016x}", full=False)
    assert preview["truncated"]
    assert len(json.dumps(preview)) < 5000
    assert shared.span(trace.hex(), f"{5:016x}")["attributes"]["gen_ai.tool.call.result"] == result


def test_prices_can_be_overridden_and_unknown_is_not_zero(tmp_path):
    def call(number, model):
        usage = {"gen_ai.usage.input_tokens": 10**6, "gen_ai.usage.output_tokens": 10**6}
        chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
        return span(number, 0, usage | chat | {"session.id": "s"})

    with Server(tmp_path, "--price", "house=0.5,2") as server:
        server.send_traces(request(call(1, "mystery")))
        server.wait_for_session("s", cost_usd=None, unpriced_calls=1)
        server.send_traces(request(call(2, "house")))
        server.wait_for_session("s", cost_usd=2.5, unpriced_calls=1)
