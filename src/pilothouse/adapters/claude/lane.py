"""One agent in the CLI, the main one or a subagent, and the model call that it has open."""

import asyncio
from typing import Any

from claude_agent_sdk import AssistantMessage, TextBlock, ThinkingBlock, ToolUseBlock

from pilothouse.adapters.claude.transcript import Transcript
from pilothouse.model.spans import Attr
from pilothouse.model.text import to_json
from pilothouse.runtime.gate import Gate, GatedCall, ModelCall

#: How long a reply that is over may wait for its final usage, before its first stands.
_USAGE_SECONDS = 1.0
#: The "model" of a reply that the CLI wrote itself.
_NO_MODEL = "<synthetic>"


class Lane:
    def __init__(
        self, gate: Gate, model: str, max_turns: int | None, agent: GatedCall | None = None
    ) -> None:
        self.gate, self.model, self.agent = gate, model, agent
        #: The calls asked for since its prompt. At `max_turns` the CLI makes no more.
        self.turns, self._max_turns = 0, max_turns
        #: A subagent's replies come with no stream events, so their end is read from this.
        self.transcript: Transcript | None = None
        #: What has been seen of its conversation. The CLI adds to this, and may compact it.
        self.messages: list[dict[str, Any]] = []
        self._call: ModelCall | None = None
        self._reply_id: str | None = None
        self._blocks: list[dict[str, Any]] = []
        self._usage: dict[str, Any] = {}
        self._stop_reason: str | None = None
        self._closing: asyncio.Task[None] | None = None

    @property
    def replied(self) -> bool:
        """Whether enough of the last call's reply has been read to `settle` it."""
        return not self._call or bool(self._closing or self._stop_reason)

    def hear(self, content: object) -> None:
        self.messages.append({"role": "user", "content": content})

    async def ask(self) -> list[str]:
        """Let the next model call through, and give the notes to put in front of it."""
        await self.settle()
        if self._max_turns and self.turns >= self._max_turns:
            return []
        self.turns += 1
        call = await self._open()
        if notes := call.guidance:
            self.hear("\n\n".join(notes))
            call.info.input = to_json(self.messages)
        return notes

    async def begin(self, reply_id: str | None, model: str, usage: dict[str, Any] | None) -> None:
        """A reply has started. No hook announces a retry, or a reply to a hook in a file."""
        if reply_id == self._reply_id:
            return
        if self._blocks:
            await self.settle()
        call = self._call or await self._open()
        self._reply_id, self._usage = reply_id, dict(usage or {})
        self.model = call.info.name = call.attributes[Attr.MODEL] = model
        if self.transcript and not self._closing:
            self._closing = asyncio.create_task(self._follow(self.transcript))

    async def add(self, message: AssistantMessage) -> None:
        """A reply comes as one message for each of its blocks."""
        if message.error:
            said = " ".join(b.text for b in message.content if isinstance(b, TextBlock))
            self.end_call(said or message.error)
            return
        if message.model == _NO_MODEL:
            return
        await self.begin(message.message_id, message.model, message.usage)
        self._stop_reason = message.stop_reason or self._stop_reason  # it was not streamed
        for block in message.content:
            match block:
                case TextBlock(text):
                    self._blocks.append({"type": "text", "text": text})
                case ThinkingBlock(thinking):
                    self._blocks.append({"type": "thinking", "thinking": thinking})
                case ToolUseBlock(id, name, input):
                    self._blocks.append(
                        {"type": "tool_use", "id": id, "name": name, "input": input}
                    )

    def update(self, usage: dict[str, Any] | None, stop_reason: str | None) -> None:
        self._usage |= {key: count for key, count in (usage or {}).items() if count is not None}
        self._stop_reason = stop_reason

    async def usage(self, seconds: float) -> None:
        """Wait at most this long for the final usage of a subagent's reply."""
        if self._closing:
            await asyncio.wait([self._closing], timeout=seconds)

    async def settle(self) -> None:
        """End the call in hand, which is known to be over."""
        await self.usage(_USAGE_SECONDS)
        self.end_call(None if self._blocks else asyncio.CancelledError())

    def end_call(self, error: BaseException | str | None = None) -> None:
        call, blocks, usage = self._call, self._blocks, self._usage
        if self._closing:
            self._closing.cancel()
        self._call, self._blocks, self._usage, self._closing = None, [], {}, None
        if call is None:
            return
        if said := [block for block in blocks if block["type"] != "thinking"]:
            self.messages.append({"role": "assistant", "content": said})
            thoughts = "".join(block.get("thinking", "") for block in blocks)
            call.record(
                self.messages[-1:],
                reasoning=thoughts,
                finish_reason=self._stop_reason,
                words="\n".join(block["text"] for block in said if block["type"] == "text"),
                calls_tools=any(block["type"] == "tool_use" for block in said),
            )
        if usage:
            read = usage.get("cache_read_input_tokens") or 0
            written = usage.get("cache_creation_input_tokens") or 0
            call.record(
                input_tokens=(usage.get("input_tokens") or 0) + read + written,
                output_tokens=usage.get("output_tokens"),
                cache_read_tokens=read,
                cache_write_tokens=written,
            )
        call.end(error)

    def end(self, error: BaseException | str | None) -> None:
        self.end_call(None if self._stop_reason else error or asyncio.CancelledError())
        if self.agent:
            self.agent.end(error)

    async def _open(self) -> ModelCall:
        call = self.gate.model_call(self.model, input=self.messages, provider="anthropic")
        self._call, self._stop_reason = await call.start(), None
        return call

    async def _follow(self, transcript: Transcript) -> None:
        message = await transcript.finished(self._reply_id)
        self.update(message.get("usage"), message["stop_reason"])
        self._closing = None
        self.end_call()
