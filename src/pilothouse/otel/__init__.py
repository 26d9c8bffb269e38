"""OpenTelemetry in both directions: its spans shown live, and ours sent to any backend."""

from pilothouse.model.errors import MissingExtra

try:
    from pilothouse.otel.export import OTLPSink
    from pilothouse.otel.live import LiveSpanProcessor
except ModuleNotFoundError as error:
    raise MissingExtra("pilothouse.otel", "otel") from error

__all__ = ["LiveSpanProcessor", "OTLPSink"]
