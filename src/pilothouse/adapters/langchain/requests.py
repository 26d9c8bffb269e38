"""One request of a LangChain model: what is sent, and what is recorded of it."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.messages.ai import add_ai_message_chunks, add_usage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config

from pilothouse.adapters.hosted import hosted_tools
from pilothouse.adapters.langchain.memory import as_messages, memory_of
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import current_gate

Model = BaseChatModel | BaseLLM

_ROLES = {"human": "user", "ai": "assistant", "AIMessageChunk": "assistant"}
#: How the names end of the nodes that a prebuilt agent runs around its model's turn.
_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent", "_model_hook")
_FREE = {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0}
_providers: dict[type, str] = {}


class Request:
    """A model that completes text has a string where a chat model has messages."""

    def __init__(
        self, model: Model, prompt: list[BaseMessage] | str, options: Mapping[str, Any]
    ) -> None:
        gate = current_gate().aside() if _assists(options) else current_gate()
        self._chat = not isinstance(prompt, str)
        self._history: list[BaseMessage] = (
            [HumanMessage(prompt)] if isinstance(prompt, str) else prompt
        )
        self._memory = memory_of(gate)
        self._messages = self._memory.with_notes(gate.lane, self._history)
        self._notes: list[BaseMessage] = []
        self.call = gate.model_call(
            _name(model, options),
            input=_recorded(self._messages),
            provider=_provider(model),
            hosted_tools=hosted_tools(options),
        )

    def prompt(self) -> list[BaseMessage] | str:
        """What to send, once the call has started."""
        self._notes = as_messages(self.call.guidance)
        messages = self._messages + self._notes
        if self._notes:
            self.call.info.input = to_json(_recorded(messages))
        return messages if self._chat else "\n\n".join(message.text for message in messages)

    def generated(self, result: LLMResult) -> LLMResult:
        # A prompt's other replies repeat the usage of its first.
        firsts: list[Any] = [choices[0] for choices in result.generations if choices]
        if firsts:
            self._answered([one.message if self._chat else AIMessage(one.text) for one in firsts])
        if not self._chat and (used := (result.llm_output or {}).get("token_usage")):
            asked, answered = used.get("prompt_tokens"), used.get("completion_tokens")
            self.call.record(input_tokens=asked, output_tokens=answered)
        return result

    def streamed(self, chunks: list[Any], error: BaseException | None) -> None:
        # A caller that stops reading has still had the part that came, and paid for it.
        if chunks and (error is None or isinstance(error, GeneratorExit)):
            whole = add_ai_message_chunks(*chunks) if self._chat else AIMessage("".join(chunks))
            self._answered([whole])
            error = None
        self.call.end(error)

    def finished(self, reply: AIMessage | None) -> None:
        if reply:
            self._answered([reply])
        self.call.end()

    def _answered(self, replies: Sequence[AIMessage]) -> None:
        reply = replies[0]
        self._memory.replied(self.call.info.agent, self._history, self._notes, reply)
        counts = [usage for one in replies if (usage := getattr(one, "usage_metadata", None))]
        # A reply from LangChain's cache keeps the usage that it first had, at no cost.
        counts = [_FREE if usage.get("total_cost") == 0 else usage for usage in counts]
        used: Mapping[str, Any] = reduce(add_usage, counts) if counts else {}
        cached = used.get("input_token_details") or {}
        about = reply.response_metadata
        self.call.record(
            _recorded(replies),
            input_tokens=used.get("input_tokens"),
            output_tokens=used.get("output_tokens"),
            cache_read_tokens=cached.get("cache_read"),
            cache_write_tokens=cached.get("cache_creation"),
            reasoning=reply.additional_kwargs.get("reasoning_content"),
            finish_reason=about.get("finish_reason") or about.get("stop_reason"),
            words=reply.content if isinstance(reply.content, str) else str(reply.text),
            calls_tools=bool(getattr(reply, "tool_calls", None)),
        )


def _name(model: Model, options: Mapping[str, Any]) -> str:
    name = options.get("model") or vars(model).get("model_name") or vars(model).get("model")
    if isinstance(name, str):
        return name
    return model._get_ls_params().get("ls_model_name") or type(model).__name__


def _provider(model: Model) -> str:
    if type(model) not in _providers:
        _providers[type(model)] = model._get_ls_params().get("ls_provider", "")
    return _providers[type(model)]


def _assists(options: Mapping[str, Any]) -> bool:
    """Whether it is a middleware's own request, such as for a summary."""
    around = (var_child_runnable_config.get() or {}).get("metadata") or {}
    marked = "lc_internal_call" in (options.get("metadata") or ())
    return marked or around.get("langgraph_node", "").endswith(_HOOKS)


def _recorded(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    listed = []
    for message in messages:
        fields = message.__dict__
        kind = fields.get("role") or fields["type"]
        listed.append(recorded := {"role": _ROLES.get(kind, kind), "content": fields["content"]})
        if kind == "tool":
            recorded["tool_call_id"] = fields.get("tool_call_id")
        elif uses := fields.get("tool_calls"):
            recorded["tool_calls"] = uses
    return listed
