"""OTLP's three export calls, the same over HTTP and gRPC."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from pilothouse.ingest.intake import Intake


async def traces(intake: Intake, body: bytes, json: bool) -> Message:
    reply, rejected = ExportTraceServiceResponse(), (await intake.spans(body, json=json)).rejected
    if rejected.count:
        reply.partial_success.rejected_spans = rejected.count
        reply.partial_success.error_message = rejected.message
    return reply


async def logs(intake: Intake, body: bytes, json: bool) -> Message:
    reply, accepted = ExportLogsServiceResponse(), await intake.logs(body, json=json)
    notes = [accepted.rejected.message] if accepted.rejected.count else []
    if accepted.ignored:
        notes.append(
            f"{accepted.ignored:,} log records were not stored: Pilothouse keeps only those "
            "with a span's model or tool content."
        )
    if notes:
        reply.partial_success.rejected_log_records = accepted.rejected.count
        reply.partial_success.error_message = " ".join(notes)
    return reply


async def metrics(intake: Intake, body: bytes, json: bool) -> Message:
    reply = ExportMetricsServiceResponse()
    if body.strip(b"{} \r\n"):
        reply.partial_success.error_message = "Metrics are accepted but not stored."
    return reply


class Export(NamedTuple):
    path: str
    grpc_service: str
    handle: Callable[[Intake, bytes, bool], Awaitable[Message]]


EXPORTS = (
    Export("/v1/traces", "opentelemetry.proto.collector.trace.v1.TraceService", traces),
    Export("/v1/logs", "opentelemetry.proto.collector.logs.v1.LogsService", logs),
    Export("/v1/metrics", "opentelemetry.proto.collector.metrics.v1.MetricsService", metrics),
)
