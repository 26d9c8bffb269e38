"""The calls that a `Gate` makes: each is admitted by its run, recorded as a span, and settled."""

import asyncio
import time
import traceback
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import orjson
lazy from pydantic import TypeAdapter

from pilothouse.model.errors import RunStopped, ToolRejected, describe
from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanStatus
from pilothouse.model.text import clean, to_json, to_text
from pilothouse.model.usage import Tokens
from pilothouse.runtime.owner import Result
from pilothouse.runtime.waiting import Steps, block, wait

if TYPE_CHECKING:
    from pilothouse.runtime.gate import Gate

_STOPS = (asyncio.CancelledError, RunStopped, KeyboardInterrupt, GeneratorExit)
_OK = SpanStatus.OK


class GatedCall:
    """One call, from its admission to its end. `with` and `async with` both work.

    From a pair of hooks, use `start` and `end`.
    """

    kind: ClassVar = SpanKind.OTHER
    _input_key: ClassVar = Attr.INPUT
    _output_key: ClassVar = Attr.OUTPUT

    def __init__(self, gate: Gate, name: str, input: str | None) -> None:
        self.gate = gate
        self.info = gate.describe(self.kind, name, input)
        self.attributes: dict[str, AttributeValue] = {}
        self._result = Result()
        self._guidance: list[str] | None = None
        self._start_ns = 0
        #: When two layers instrument one call, the inner joins the outer: it is counted once.
        self._outer: GatedCall | None = None
        self.joinable = True

    @property
    def inside(self) -> Gate:
        """The gate for the calls that this one makes."""
        return self.gate.within(self.info, self._outer or self)

    @property
    def guidance(self) -> list[str]:
        """Steers and nudges to put in front of the model. They stay queued until this is read."""
        if self._guidance is None:
            if outer := self._outer:
                self._guidance = outer.guidance if outer._guidance is None else []
            else:
                self._guidance = self.gate.owner.guidance(self.info)
            if self._guidance:
                self.attributes[Attr.GUIDANCE] = to_json(self._guidance)
        return self._guidance

    def record(self, output: object = None) -> None:
        """Keep what the call returned."""
        self._result.output = to_text(output)

    async def start(self) -> Self:
        """Wait to be let through. Raises `RunStopped` or `ToolRejected`; then there is no `end`."""
        if pending := next(steps := self._start(), None):
            await wait(steps, pending)
        return self

    def start_sync(self) -> Self:
        block(self._start())
        return self

    def start_unchecked(self) -> Self:
        """Open the span of a call that the run has already let through."""
        self._start_ns = time.time_ns()
        info, owner = self.info, self.gate.owner
        if owner.trace and not self._outer:
            attributes = self.attributes.copy()
            if info.input is not None:
                attributes[self._input_key] = info.input
            owner.record(info.span(owner.trace, attributes, self._start_ns))
        return self

    def end(self, error: BaseException | str | None = None) -> None:
        """Finish the call; a string is a failure's message. A second `end` does nothing."""
        start_ns, self._start_ns = self._start_ns, 0
        if start_ns and self._outer and error is not None:
            # A model's retry is still the same call. A tool's is not: an approval is used once.
            self._outer.joinable = self.kind is SpanKind.LLM
        if not start_ns or self._outer:
            return
        info, result, owner = self.info, self._result, self.gate.owner
        output, status, message = result.output, _OK, ""
        if error is not None:
            status, message = _note_ending(result, error)
        cost = owner.settle(info, result)
        if not owner.trace:
            return
        attributes = self.attributes.copy()
        if info.input is not None:
            attributes[self._input_key] = info.input
        if output is not None:
            attributes[self._output_key] = output
        if cost is not None:
            attributes[Attr.COST_USD] = cost
        if result.failed and isinstance(error, BaseException):
            attributes[Attr.ERROR_TYPE] = type(error).__name__
            attributes[Attr.STACKTRACE] = clean("".join(traceback.format_exception(error)))
        end_ns = max(time.time_ns(), start_ns)
        owner.record(info.span(owner.trace, attributes, start_ns, end_ns, status, message))

    def __enter__(self) -> Self:
        self._previous = self.start_sync().inside.install()
        return self

    async def __aenter__(self) -> Self:
        self._previous = (await self.start()).inside.install()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._previous.install()
        self.end(error)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._previous.install()
        self.end(error)

    def _joins(self, outer: GatedCall) -> bool:
        """Whether the enclosing call, which is of the same kind, is this very one."""
        return False

    def _start(self) -> Steps[None]:
        info, outer = self.info, self.gate.enclosing
        alike = outer and outer.info.kind is info.kind
        if outer and alike and outer.joinable and outer._start_ns and self._joins(outer):
            outer.joinable, self._outer = False, outer
            info.joined, info.approved = True, info.approved or outer.info.approved
        admission = yield from self.gate.owner.admit(info)
        info.task_id = admission.task_id or info.task_id
        problem = self._approved(admission.edits) if admission.approved else ""
        self.start_unchecked()
        if problem:
            refusal = ToolRejected(f"{info.name} was not run: {problem}")
            self.end(refusal)
            raise refusal

    def _approved(self, edits: Mapping[str, Any]) -> str:
        """Take in a person's edits. Says what is wrong, if the call must not go ahead after all."""
        return ""


class AgentCall(GatedCall):
    kind = SpanKind.AGENT


class Handoff(GatedCall):
    kind = SpanKind.HANDOFF


class ModelCall(GatedCall):
    kind = SpanKind.LLM
    _input_key = Attr.INPUT_MESSAGES
    _output_key = Attr.OUTPUT_MESSAGES

    def record(
        self,
        output: object = None,
        *,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
        cache_read_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning: str | None = None,
        finish_reason: str | None = None,
        words: str | None = None,
        calls_tools: bool = False,
    ) -> None:
        """Keep the reply and its usage. `input_tokens` includes the cached ones.

        `words`, the reply's text alone, and `calls_tools` spare the detectors parsing `output`.
        """
        call = self._outer or self
        if output is not None:
            result = call._result
            result.output, result.words = to_text(output), words and clean(words)
            result.calls_tools = calls_tools
        if reasoning:
            call.attributes[Attr.REASONING] = clean(reasoning)
        if finish_reason:
            call._result.finish_reason = call.attributes[Attr.FINISH_REASON] = str(finish_reason)
        if input_tokens is not None or output_tokens is not None:
            used = call._result.tokens = Tokens(_count(input_tokens), _count(output_tokens))
            if cache_read_tokens or cache_write_tokens:
                used.cache_read = _count(cache_read_tokens)
                used.cache_write = _count(cache_write_tokens)
            call.attributes |= {
                Attr.INPUT_TOKENS: used.input,
                Attr.OUTPUT_TOKENS: used.output,
                Attr.CACHE_READ_TOKENS: used.cache_read,
                Attr.CACHE_WRITE_TOKENS: used.cache_write,
            }

    def _joins(self, outer: GatedCall) -> bool:
        return True


def _count(tokens: int | None) -> int:
    return max(0, int(tokens or 0))


class ToolCall(GatedCall):
    kind = SpanKind.TOOL
    _input_key = Attr.TOOL_ARGUMENTS
    _output_key = Attr.TOOL_RESULT

    #: What to run the tool with. Once started, it holds any edits that a person made.
    arguments: dict[str, Any]
    function: object
    #: What the function takes for the arguments that its caller leaves out.
    defaults: Mapping[str, Any] = frozendict()

    async def rewrite(self, arguments: Mapping[str, Any]) -> None:
        """Put a started call to the gate again, with other arguments. Raises `ToolRejected`."""
        again = replace(
            self.info, input=to_json(arguments), arguments=arguments, approved=False, joined=True
        )
        admission = await wait(self.gate.owner.admit(again))
        self.arguments = self.info.arguments = {**arguments, **admission.edits}
        self.info.approved, self.info.input = admission.approved, to_json(self.arguments)

    def _joins(self, outer: GatedCall) -> bool:
        """A name is not enough, since the call that joins inherits the other's approval."""
        # An MCP client puts "mcp__server__" before the tool's own name.
        named = f"__{outer.info.name}".endswith(f"__{self.info.name}")
        if not (named and isinstance(outer, ToolCall)):
            return False
        if self.function is not None and self.function is outer.function:
            return True
        ours, theirs = (orjson.loads(call.info.input or "{}") for call in (self, outer))
        for name, default in self.defaults.items():
            if name not in theirs and self.arguments.get(name) is default:
                ours.pop(name, None)
        return bool(ours == theirs or [*ours.values()] == [theirs])  # a handler may take them whole

    def _approved(self, edits: Mapping[str, Any]) -> str:
        if to_json(self.arguments) != self.info.input:
            return "its arguments changed after it was held."
        for name, value in edits.items():
            try:
                self.arguments[name] = _like(self.arguments[name], value)
            except Exception as error:
                return f"the edit of {name!r} does not fit. {describe(error)}"
        self.info.approved, self.info.input = True, to_json(self.arguments)
        return ""


def _note_ending(result: Result, error: BaseException | str) -> tuple[SpanStatus, str]:
    if isinstance(error, _STOPS):
        result.cancelled, result.lost = True, isinstance(error, KeyboardInterrupt)
        return SpanStatus.CANCELLED, ""
    result.output = clean(error if isinstance(error, str) else describe(error))
    result.failed = True
    return SpanStatus.ERROR, result.output


def _like(original: object, edit: object) -> object:
    """An edit arrives as JSON. If it replaces a path, a dataclass or the like, it becomes one."""
    if edit is None or type(original) in (str, int, float, bool, list, dict, type(None)):
        return edit
    return TypeAdapter(Path if isinstance(original, Path) else type(original)).validate_python(edit)
