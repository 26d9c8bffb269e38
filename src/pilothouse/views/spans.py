"""One span, with its payloads."""

from typing import Any

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.model.usage import Tokens
from pilothouse.views.shape import Shape


class SpanDetail(Shape):
    span_id: str
    trace_id: str
    parent_id: str
    name: str
    kind: SpanKind
    agent: str
    status: SpanStatus
    task_id: str
    start_ms: float
    end_ms: float | None
    model: str
    tokens: Tokens
    cost_usd: float | None
    attributes: dict[str, Any]
