"""Ingest in the other forms that senders use, and the memory that the largest request takes."""

import gzip
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import grpc
import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from bench import processes
from bench.ingest import catch_up, interleaved, renamed
from bench.otlp_load import Generator, batches
from bench.processes import Running
from bench.report import figure
from pilothouse.otlp import jsonform

SAMPLES = Path(__file__).parents[1] / "tests" / "data" / "traces"
PROTOBUF = {"Content-Type": "application/x-protobuf"}
JSON = {"Content-Type": "application/json"}
GZIP = PROTOBUF | {"Content-Encoding": "gzip"}
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


def as_json(body: bytes) -> bytes:
    return orjson.dumps(jsonform.write(ExportTraceServiceRequest.FromString(body)))


def samples(copies: int) -> list[bytes]:
    """Every captured dialect, under new trace ids, as one request for each copy."""
    joined = b"".join(path.read_bytes() for path in sorted(SAMPLES.glob("*/0*.pb")))
    request, bodies = ExportTraceServiceRequest.FromString(joined), []
    spans = [s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans]
    for copy in range(copies):
        for span in spans:
            span.trace_id = span.trace_id[:12] + copy.to_bytes(4)
        bodies.append(request.SerializeToString())
    return bodies


def poster(server: Running, headers: dict[str, str]) -> Callable[[bytes], object]:
    return partial(server.fetch, "/v1/traces", **headers)


def measure(
    server: Running, name: str, send: Callable[[bytes], object], bodies: Sequence[bytes]
) -> None:
    catch_up(server)
    before = server.json("/api/v1/stats")["spans"]
    cpu, began = server.cpu_seconds(), time.perf_counter()
    for body in bodies:
        send(body)
    seconds, cpu = time.perf_counter() - began, server.cpu_seconds() - cpu
    spans = server.json("/api/v1/stats")["spans"] - before
    figure(f"Ingest, {name}", spans / seconds, "spans/s")
    figure("  CPU", cpu / spans * 1e6, "µs/span")


def main() -> None:
    load = list(batches(interleaved(1)))
    plain, packed, text, framed = ([b.body for b in renamed(load, copy)] for copy in range(4))
    singles = [batch.body for batch in batches(Generator(2).spans(1000), 1)]
    port = processes.free_port()
    with (
        processes.pilothouse("--grpc-port", str(port)) as server,
        grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        poster(server, PROTOBUF)(next(batches(Generator(0).spans(50))).body)
        measure(server, "protobuf", poster(server, PROTOBUF), plain)
        measure(server, "gzip", poster(server, GZIP), [gzip.compress(body, 6) for body in packed])
        measure(server, "JSON", poster(server, JSON), [as_json(body) for body in text])
        measure(server, "gRPC", channel.unary_unary(EXPORT), framed)
        measure(server, "one span a request", poster(server, PROTOBUF), singles)
        measure(server, "the captured dialects", poster(server, PROTOBUF), samples(30))

    for name, headers, encode in (("protobuf", PROTOBUF, bytes), ("JSON", JSON, as_json)):
        count = int(2**26 / len(encode(plain[10])) * 0.97)
        while len(body := encode(b"".join((plain + packed)[:count]))) > 2**26:
            count -= 1
        with processes.pilothouse() as server:
            poster(server, headers)(body)
            catch_up(server)
            label = f"Peak memory for a request of {len(body) / 2**20:.0f} MiB, {name}"
            figure(label, server.peak_megabytes(), "MB", at_most=500)


if __name__ == "__main__":
    main()
