"""Our spans, as a collector that is not Pilothouse receives them."""

import gzip
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import pilothouse
from pilothouse.model.errors import UsageError
from pilothouse.otel import OTLPSink
from tests.client.peer import attributes, spans_in
from tests.client.test_spans import KEY


@pytest.fixture
def collector(request, monkeypatch):
    """The (headers, body) of each export, over the protocol that the environment names."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
            received.append((self.headers, body))
            self.send_response(200)
            self.end_headers()

        def log_message(self, *args):
            pass

    def export(body, context):
        received.append((dict(context.invocation_metadata()), body))
        return b""

    if getattr(request, "param", None) == "grpc":
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
        handler = grpc.method_handlers_generic_handler(
            "opentelemetry.proto.collector.trace.v1.TraceService",
            {"Export": grpc.unary_unary_rpc_method_handler(export)},
        )
        server = grpc.server(ThreadPoolExecutor(1), [handler])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        request.addfinalizer(lambda: server.stop(None).wait())
    else:
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        port = server.server_port
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        request.addfinalizer(server.shutdown)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=blue")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "kitchen")
    return received


def exported(collector):
    return [span for _, body in collector for span in spans_in(body)]


@pilothouse.tool
def fetch(order):
    raise ValueError(f"{KEY} can't fetch {order}")


async def cook(prompt):
    async with pilothouse.model_call("gpt-4o", input=f"waffles {KEY}") as call:
        call.record(output="ok", input_tokens=12, output_tokens=3)
    with pytest.raises(ValueError, match="ACME"):
        fetch("ACME-123")
    return "done"


@pytest.mark.parametrize("collector", ["http", "grpc"], indirect=True)
async def test_a_run_is_exported_masked_as_the_environment_says(collector):
    sink = OTLPSink(mask_patterns=[r"ACME-\d+"])
    assert (await pilothouse.run(cook, "go", session_id="s1", sinks=[sink])).success

    [(headers, body)] = collector
    assert headers["x-team"] == "blue"
    resource = ExportTraceServiceRequest.FromString(body).resource_spans[0].resource
    assert attributes(resource)["service.name"] == "kitchen"
    assert (b"waffles" in body, b"Zq7x" in body, b"ACME-123" in body) == (True, False, False)
    spans = {attributes(span)["pilothouse.kind"]: span for span in exported(collector)}
    assert len(spans) == len(exported(collector)) == 4
    assert spans["llm"].parent_span_id == spans["agent"].span_id
    assert spans["tool"].status.message == "ValueError: [masked] can't fetch [masked]"
    call = attributes(spans["llm"])
    assert (call["gen_ai.usage.input_tokens"], call["session.id"]) == (12, "s1")


async def test_content_can_be_left_out_and_a_closed_sink_used_again(collector):
    sink = OTLPSink(capture_content=False)
    for _ in range(2):
        await pilothouse.run(cook, "go", sinks=[sink])
    assert len(exported(collector)) == 8
    assert not any(b"waffles" in body or b"ACME" in body for _, body in collector)


def test_a_burst_is_exported_whole_at_exit(collector):
    program = """
import asyncio, pilothouse, pilothouse.otel
def agent(prompt):
    for number in range(5000):
        with pilothouse.agent("helper"):
            pass
    return "done"
asyncio.run(pilothouse.wrap(agent, sinks=[pilothouse.otel.OTLPSink()]).run("go"))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert len(exported(collector)) == 5002


def test_an_unknown_protocol_is_named(monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "http/json")
    with pytest.raises(UsageError, match="OTEL_EXPORTER_OTLP_TRACES_PROTOCOL is 'http/json'"):
        OTLPSink()
