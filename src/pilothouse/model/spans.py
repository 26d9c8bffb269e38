"""A span as this library records it, and the attribute names that it uses."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

AttributeValue = str | int | float | bool


class SpanKind(StrEnum):
    AGENT = "agent"
    LLM = "llm"
    TOOL = "tool"
    HANDOFF = "handoff"
    #: A wait for a person. While it is open, its status is `waiting`.
    HUMAN = "human"
    OTHER = "other"


class SpanStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    OK = "ok"
    ERROR = "error"
    CANCELLED = "cancelled"
    LOST = "lost"


class SpanRecord(NamedTuple):
    """Recorded when a span starts, and again, whole, when it ends. Never changed afterwards."""

    trace_id: bytes
    span_id: bytes
    #: Empty for a root.
    parent_id: bytes
    session_id: str
    name: str
    kind: SpanKind
    agent: str
    attributes: Mapping[str, AttributeValue]
    start_ns: int
    #: 0 while it runs.
    end_ns: int = 0
    status: SpanStatus = SpanStatus.RUNNING
    error: str = ""


#: The `Attr.ERROR_TYPE` of a span whose worker went away. It then shows as lost.
WORKER_LOST = "pilothouse.WorkerLost"


class Attr:
    """Attribute names: OpenTelemetry's GenAI conventions where they have one."""

    # The encoder sets these from a record's fields.
    SESSION = "session.id"
    AGENT = "gen_ai.agent.name"
    OPERATION = "gen_ai.operation.name"
    KIND = "pilothouse.kind"
    #: True on a span that was stopped, which OTLP has no status for.
    CANCELLED = "pilothouse.cancelled"

    RUN = "pilothouse.run_id"
    TASK = "pilothouse.task_id"
    #: What sort of agent it is, in its framework's words.
    AGENT_KIND = "pilothouse.agent.kind"
    #: On a hand-off: the agent that takes over.
    HANDOFF_TO = "pilothouse.handoff.to"
    #: What an agent, a person or a run was given, and what came back.
    INPUT = "input.value"
    OUTPUT = "output.value"
    ERROR_TYPE = "error.type"
    STACKTRACE = "exception.stacktrace"

    MODEL = "gen_ai.request.model"
    PROVIDER = "gen_ai.provider.name"
    #: Plain text, or JSON messages in the shape that the caller's model API uses.
    INPUT_MESSAGES = "gen_ai.input.messages"
    OUTPUT_MESSAGES = "gen_ai.output.messages"
    REASONING = "pilothouse.reasoning"
    FINISH_REASON = "pilothouse.finish_reason"
    #: A JSON list of the steers and nudges that this call was given.
    GUIDANCE = "pilothouse.guidance"
    INPUT_TOKENS = "gen_ai.usage.input_tokens"
    OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
    CACHE_READ_TOKENS = "gen_ai.usage.cache_read.input_tokens"
    CACHE_WRITE_TOKENS = "gen_ai.usage.cache_creation.input_tokens"
    #: Set when the sender priced the call itself.
    COST_USD = "pilothouse.cost_usd"

    TOOL = "gen_ai.tool.name"
    TOOL_CALL_ID = "gen_ai.tool.call.id"
    TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
    TOOL_RESULT = "gen_ai.tool.call.result"
