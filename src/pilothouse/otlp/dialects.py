"""Where each framework's instrumentation puts each fact. Every list is tried in order.

A span is not assigned to one dialect, since real spans mix them. A source is an attribute name,
or a tuple of one and a path into the JSON that it holds.
"""

import re
from typing import NamedTuple

from pilothouse.model.a2a import FORWARD_SPAN, REJECT_SPAN
from pilothouse.model.spans import Attr, SpanKind

Source = str | tuple[str, ...]

#: Stands for the span's own name among its attributes.
NAME = "span name"
_OPENINFERENCE = "openinference.span.kind"
_TRACELOOP = "traceloop.association.properties."

SESSION = (
    Attr.SESSION,
    "pydantic_ai.root_conversation_id",
    _TRACELOOP + "session_id",
    _TRACELOOP + "thread_id",
    "ai.telemetry.metadata.sessionId",
    "ai.telemetry.metadata.session_id",
    "ai.telemetry.metadata.conversationId",
    "ai.telemetry.metadata.threadId",
    "ai.settings.context.sessionId",
    "langfuse.session.id",
    "gen_ai.conversation.id",
    "gcp.vertex.agent.session_id",
    "session_id",
)

#: What a span says of itself in words, by `Facts` field.
TEXT: dict[str, tuple[Source, ...]] = {
    "agent": (
        Attr.AGENT,
        "agent.name",
        _TRACELOOP + "lc_agent_name",
        ("metadata", "lc_agent_name"),
        "ai.telemetry.functionId",
    ),
    "agent_kind": (Attr.AGENT_KIND,),
    "delegate": ("subagent_type",),
    "handoff_to": (Attr.HANDOFF_TO,),
    "tool": (Attr.TOOL, "tool.name", "ai.toolCall.name", "tool_name"),
    "model": (
        Attr.MODEL,
        "llm.model_name",
        "gen_ai.response.model",
        "ai.model.id",
        "embedding.model_name",
        "model",
    ),
    "provider": (Attr.PROVIDER, "llm.provider", "gen_ai.system", "llm.system", "ai.model.provider"),
    "run_id": (Attr.RUN,),
    "task_id": (Attr.TASK,),
    "benchmark_id": (
        "benchmark_id",
        "benchmark.id",
        _TRACELOOP + "benchmark_id",
        "ai.telemetry.metadata.benchmark_id",
        ("metadata", "benchmark_id"),
    ),
}

#: Input, output, cache read and cache write tokens, then the sender's own price in dollars.
USAGE = (
    (
        Attr.INPUT_TOKENS,
        "llm.token_count.prompt",
        "gen_ai.usage.prompt_tokens",
        "ai.usage.inputTokens",
        "ai.usage.promptTokens",
        "input_tokens",
    ),
    (
        Attr.OUTPUT_TOKENS,
        "llm.token_count.completion",
        "gen_ai.usage.completion_tokens",
        "ai.usage.outputTokens",
        "ai.usage.completionTokens",
        "output_tokens",
    ),
    (
        Attr.CACHE_READ_TOKENS,
        "gen_ai.usage.cache_read_input_tokens",
        "gen_ai.usage.details.cache_read_tokens",
        "llm.token_count.prompt_details.cache_read",
        "ai.usage.cachedInputTokens",
        "cache_read_tokens",
    ),
    (
        Attr.CACHE_WRITE_TOKENS,
        "gen_ai.usage.cache_write.input_tokens",
        "gen_ai.usage.cache_creation_input_tokens",
        "gen_ai.usage.cache_write_input_tokens",
        "gen_ai.usage.details.cache_write_tokens",
        "llm.token_count.prompt_details.cache_write",
        "ai.usage.inputTokenDetails.cacheWriteTokens",
        "cache_creation_tokens",
    ),
    (Attr.COST_USD, "gen_ai.usage.cost", "llm.cost.total", "cost_usd"),
)


class Rule(NamedTuple):
    """A span is of this kind if each attribute in `when` matches its pattern in full.

    A missing attribute reads as "". A named group in a pattern fills the `Facts` field of that
    name, unless `TEXT` already did. `{agent}` in a pattern is the agent that `TEXT` found.
    """

    kind: SpanKind
    when: dict[str, str]
    #: The span's failure is its parent's too.
    fails_parent: bool = False
    #: The span only builds an agent.
    constructs: bool = False


_AGENT, _LLM, _TOOL, _OTHER = SpanKind.AGENT, SpanKind.LLM, SpanKind.TOOL, SpanKind.OTHER
_OPERATION = Attr.OPERATION

KINDS = (
    # Our own spans say what they are.
    *(Rule(kind, {Attr.KIND: kind.value}) for kind in SpanKind),
    # Claude Code
    Rule(_OTHER, {"span.type": r"tool\.execution"}, fails_parent=True),
    Rule(SpanKind.HUMAN, {"span.type": r"tool\.blocked_on_user", "source": "user.*"}),
    Rule(_AGENT, {"span.type": "interaction"}),
    Rule(_LLM, {"span.type": "llm_request"}),
    Rule(_TOOL, {"span.type": "tool"}),
    # ADK adds a span that sums up parallel tool calls.
    Rule(_OTHER, {Attr.TOOL: r"\(merged.*\)"}),
    Rule(SpanKind.HUMAN, {Attr.TOOL: "adk_request_(confirmation|input|credential)"}),
    Rule(_LLM, {NAME: "call_llm", Attr.MODEL: ".+"}),
    # Traceloop repeats a LangGraph agent's span as a workflow inside it.
    Rule(_OTHER, {"traceloop.span.kind": "workflow", Attr.PROVIDER: "langgraph"}),
    # The GenAI conventions
    Rule(_OTHER, {_OPERATION: "create_agent"}, constructs=True),
    Rule(_AGENT, {_OPERATION: "invoke_agent", NAME: "invoke_agent (?P<agent>.+)", Attr.MODEL: ""}),
    Rule(_AGENT, {_OPERATION: "invoke_agent"}),
    Rule(_LLM, {_OPERATION: "chat|generate_content|text_completion|embeddings"}),
    Rule(_TOOL, {_OPERATION: "execute_tool", NAME: "(execute_tool )?(?P<tool>.*)"}),
    # OpenInference: OpenAI Agents, then smolagents, then LangChain, then any other
    Rule(SpanKind.HANDOFF, {_OPENINFERENCE: "TOOL", NAME: "handoff to (?P<handoff_to>.+)"}),
    Rule(_AGENT, {_OPENINFERENCE: "AGENT", NAME: r"(?P<agent>.+)\.run"}),
    Rule(_AGENT, {_OPENINFERENCE: "CHAIN|AGENT", "metadata": ".+", NAME: "{agent}"}),
    Rule(_OTHER, {_OPENINFERENCE: "AGENT", "metadata": '.*"lc_agent_name".*'}),
    # A workflow's root has no name and no content.
    Rule(_OTHER, {_OPENINFERENCE: "AGENT", "agent.name": "", Attr.AGENT: "", Attr.INPUT: ""}),
    Rule(_AGENT, {_OPENINFERENCE: "AGENT", NAME: "(?P<agent>.*)"}),
    Rule(_LLM, {_OPENINFERENCE: "LLM|EMBEDDING"}),
    Rule(_TOOL, {_OPENINFERENCE: "TOOL|RETRIEVER"}),
    Rule(_OTHER, {_OPENINFERENCE: ".+"}),
    # Traceloop's decorators and older instrumentors
    Rule(_AGENT, {"traceloop.span.kind": "agent", "traceloop.entity.name": "(?P<agent>.*)"}),
    Rule(_TOOL, {"traceloop.span.kind": "tool", "traceloop.entity.name": "(?P<tool>.*)"}),
    Rule(_LLM, {"llm.request.type": "chat|completion|embedding"}),
    # Vercel AI 6
    Rule(_LLM, {"ai.operationId": r"ai\.\w+\.do(Generate|Stream|Embed)"}),
    Rule(_TOOL, {"ai.operationId": r"ai\.toolCall"}),
    Rule(_AGENT, {"ai.operationId": r"ai\.(generate|stream)(Text|Object)"}),
    # Spans written by hand, which name a tool or a model but no operation
    Rule(_TOOL, {_OPERATION: "", Attr.TOOL: ".+"}),
    Rule(_LLM, {_OPERATION: "", Attr.MODEL: ".+"}),
    Rule(_LLM, {_OPERATION: "", "llm.model_name": ".+"}),
)

#: Rules ask only whether these are there, so their long values are not read.
PRESENCE_ONLY = frozenset({Attr.INPUT})

#: Frameworks raise these to wait for a person or to pass control on. They are not failures.
NOT_FAILURES = re.compile(
    r"(\w+\.)*(GraphInterrupt|NodeInterrupt|Interrupt(Exception)?|ParentCommand|GraphDrained"
    r"|ApprovalRequired|CallDeferred)(\(|:|$)|\(Interrupt\(value="
)
CANCELLATIONS = re.compile(r"(\w+\.)*(CancelledError|RunCancelled|RunStopped|AbortError)(\(|:|$)")

# Content. `messages.py` reads whatever shape of message these hold.

SYSTEM: tuple[Source, ...] = (
    "gen_ai.system_instructions",
    ("gcp.vertex.agent.llm_request", "config", "system_instruction"),
    "system_prompt",
)
INPUT: tuple[Source, ...] = (
    Attr.INPUT_MESSAGES,
    "llm.input_messages",
    "gen_ai.prompt",
    ("gcp.vertex.agent.llm_request", "contents"),
    "ai.prompt.messages",
    "ai.prompt",
    "user_prompt",
    "new_context",
    Attr.INPUT,
    "traceloop.entity.input",
    "pydantic_ai.all_messages",
)
OUTPUT: tuple[Source, ...] = (
    Attr.OUTPUT_MESSAGES,
    "llm.output_messages",
    "gen_ai.completion",
    ("gcp.vertex.agent.llm_response", "content"),
    "ai.response.text",
    "ai.response.object",
    "response.model_output",
    Attr.OUTPUT,
    "traceloop.entity.output",
    "final_result",
)
#: These lists are spread over one attribute per field, as `NAME.0.role`.
FLATTENED = ("llm.input_messages", "llm.output_messages", "gen_ai.prompt", "gen_ai.completion")
#: Parts of a reply that are recorded apart from it.
REASONING = (Attr.REASONING, "ai.response.reasoning", "response.thinking_output")
REPLY_TOOL_CALLS = ("ai.response.toolCalls",)
FINISH_REASON = (
    Attr.FINISH_REASON,
    "gen_ai.response.finish_reasons",
    "llm.finish_reason",
    "ai.response.finishReason",
    "gen_ai.completion.0.finish_reason",
    "stop_reason",
)

CALL_ID: tuple[Source, ...] = (
    Attr.TOOL_CALL_ID,
    "tool_use_id",
    "ai.toolCall.id",
    "tool.id",
    _TRACELOOP + "lc_tool_call_id",
    ("metadata", "lc_tool_call_id"),
)
ARGUMENTS = (
    Attr.TOOL_ARGUMENTS,
    "gcp.vertex.agent.tool_call_args",
    "ai.toolCall.args",
    "tool_arguments",
    "tool_input",
    Attr.INPUT,
    "traceloop.entity.input",
)
RESULT = (
    Attr.TOOL_RESULT,
    "gcp.vertex.agent.tool_response",
    "ai.toolCall.result",
    "tool_response",
    Attr.OUTPUT,
    "traceloop.entity.output",
)

#: An object with all of these keys only wraps the value under one of them. Envelopes add run ids
#: and step numbers, which would make two identical calls look different.
ENVELOPES: tuple[tuple[frozenset[str], str], ...] = tuple(
    (frozenset(keys.split()), inner)
    for keys, inner in (
        # Traceloop
        ("input_str inputs kwargs", "inputs"),
        ("inputs tags metadata kwargs", "inputs"),
        ("output kwargs", "output"),
        ("outputs kwargs", "outputs"),
        # smolagents
        ("args kwargs sanitize_inputs_outputs", "kwargs"),
        ("task stream reset max_steps", "task"),
        # LangChain
        ("lc type id kwargs", "kwargs"),
    )
)

#: Span events and log records that are each one message to the model, with its role.
MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}
REPLY_EVENT = "gen_ai.choice"
#: Events and log records that stand in for attributes of their span: event, then attribute by the
#: name of the event's own. Those with no mapping use the span's names.
ATTRIBUTE_EVENTS: dict[str, dict[str, str]] = {
    "gen_ai.client.inference.operation.details": {},
    "gen_ai.content.prompt": {},
    "gen_ai.content.completion": {},
    # Claude Code
    "tool.output": {"output": Attr.TOOL_RESULT, "content": Attr.TOOL_RESULT},
    "tool_result": {"tool_input": Attr.TOOL_ARGUMENTS, "error": "error.message"},
    "user_prompt": {"prompt": "user_prompt"},
    "assistant_response": {"response": "response.model_output"},
}
#: Claude Code writes these as a model call ends, under the call's parent.
LOGS_UNDER_PARENT = frozenset({"assistant_response"})
#: What Claude Code sends in place of content that it was not told to record.
REDACTED = "<REDACTED>"

#: The names of spans that answer another process, but do not say so in their flags.
ENTRIES = (FORWARD_SPAN, REJECT_SPAN)

#: The attributes that insights can group spans by, each under the name that it has there.
FACETS = {
    "role": "agent.role",
    "specialization": "agent.specialization",
    "failure_class": "o2r.relay.failure_class",
}
