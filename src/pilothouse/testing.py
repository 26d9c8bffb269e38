"""A model that follows a script, so that agents can be tested with no key and no network."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from pilothouse.model.text import shorten, to_text
from pilothouse.runtime.gate import ModelCall, current_gate

__all__ = ["ModelRequest", "Reply", "ScriptedModel", "ToolUse"]

type Message = Mapping[str, Any]


@dataclass(frozen=True, slots=True)
class ToolUse:
    """A tool call that the model asks for."""

    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    text: str = ""
    _: KW_ONLY
    tool_calls: Sequence[ToolUse] = ()
    reasoning: str = ""
    #: None counts a token for every four characters.
    input_tokens: int | None = None
    output_tokens: int | None = None
    #: How long the model takes.
    seconds: float = 0

    @property
    def message(self) -> dict[str, Any]:
        """The reply in the shape of OpenAI's chat messages, to append to a history."""
        calls = [
            {
                "type": "function",
                "function": {"name": use.name, "arguments": to_text(use.arguments)},
            }
            for use in self.tool_calls
        ]
        return {"role": "assistant", "content": self.text} | (
            {"tool_calls": calls} if calls else {}
        )


@dataclass(frozen=True, slots=True)
class ModelRequest:
    messages: list[Message]
    #: The steers and nudges that this call was given.
    guidance: list[str]


Line = str | Reply | Exception | Callable[[ModelRequest], str | Reply]


class ScriptedModel:
    """Gives its replies in order, through the gate, and keeps each request in `requests`.

    A reply is text, a `Reply`, an exception to raise, or a function of the request. A call past
    the script's end is an `AssertionError`, and so is leaving a `with` block with replies unused.
    """

    def __init__(self, *replies: Line, name: str = "scripted") -> None:
        self.name = name
        self.requests: list[ModelRequest] = []
        self._script = deque(replies)
        self._surplus: list[str] = []

    async def complete(self, messages: str | Sequence[Message]) -> Reply:
        async with self._call(messages) as call:
            with self._answering(call, messages, call.guidance) as reply:
                await asyncio.sleep(reply.seconds)
                return reply

    def complete_sync(self, messages: str | Sequence[Message]) -> Reply:
        with self._call(messages) as call, self._answering(call, messages, call.guidance) as reply:
            time.sleep(reply.seconds)
            return reply

    async def __call__(self, system_prompt: str, user_prompt: str, model: str) -> str:
        """Serve as a planner's `call_llm`."""
        system = {"role": "system", "content": system_prompt}
        return (await self.complete([system, *_listed(user_prompt)])).text

    def assert_done(self) -> None:
        """Fail if it was called too often, even where the agent swallowed that, or too seldom."""
        if self._surplus:
            raise AssertionError(self._surplus[0])
        if self._script:
            raise AssertionError(f"{len(self._script)} replies were not used: {self._script[0]!r}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *details: object) -> None:
        if kind is None:
            self.assert_done()

    def _call(self, messages: str | Sequence[Message]) -> ModelCall:
        return current_gate().model_call(self.name, input=_listed(messages))

    @contextmanager
    def _answering(
        self, call: ModelCall, messages: str | Sequence[Message], guidance: list[str]
    ) -> Generator[Reply]:
        request = ModelRequest(_listed(messages), guidance)
        self.requests.append(request)
        asked = to_text(request.messages)
        if not self._script:
            self._surplus.append(f"The script has ended, but was asked: {shorten(asked, 300)}")
            raise AssertionError(self._surplus[-1])
        line = self._script.popleft()
        if isinstance(line, Exception):
            raise line
        answer = line(request) if callable(line) else line
        reply = Reply(answer) if isinstance(answer, str) else answer
        yield reply
        call.record(
            [reply.message],
            input_tokens=_count(reply.input_tokens, asked),
            output_tokens=_count(reply.output_tokens, to_text(reply.message)),
            reasoning=reply.reasoning,
        )


def _listed(messages: str | Sequence[Message]) -> list[Message]:
    return [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)


def _count(given: int | None, text: str) -> int:
    return len(text) // 4 if given is None else given
