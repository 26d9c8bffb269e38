"""Spans that a program records for itself, without the runtime."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self
lazy from asyncio import CancelledError
lazy from traceback import format_exception

from pilothouse.client.conventions import plain_value
from pilothouse.model.errors import RunStopped, UsageError, describe
from pilothouse.model.ids import new_span_id, new_trace_id
from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.text import suggestion

#: About what a span takes in memory, besides its texts.
SPAN_BYTES = 500

_KINDS = {kind.value: kind for kind in SpanKind}
_PLAIN = frozenset({str, int, float, bool})
_OK, _RUNNING, _AGENT = SpanStatus.OK, SpanStatus.RUNNING, SpanKind.AGENT
# A named tuple's own constructor is written in Python, and would be a fifth of a span's cost.
_new = tuple.__new__

#: The attributes that hold a span's input and output, for the kinds that have their own.
_CONTENT = {
    SpanKind.LLM: (Attr.INPUT_MESSAGES, Attr.OUTPUT_MESSAGES),
    SpanKind.TOOL: (Attr.TOOL_ARGUMENTS, Attr.TOOL_RESULT),
}


class Span:
    """One piece of work, timed by one `with` or `async with`. Made by `Client.span`."""

    __slots__ = (
        "_agent", "_attributes", "_current", "_kind", "_name", "_session_id", "_size", "_start",
        "_token", "_write",
    )  # fmt: skip

    def __init__(
        self,
        write: Callable[[SpanRecord, int], None],
        current: ContextVar[SpanRecord | None],
        name: str,
        kind: str,
        agent: str | None,
        session_id: str | None,
        attributes: Mapping[str, object] | None,
    ) -> None:
        if kind not in _KINDS:
            raise UsageError(
                f"The span {name!r} has the unknown kind {kind!r}.{suggestion(str(kind), _KINDS)} "
                f"Choose from: {', '.join(_KINDS)}."
            )
        self._write = write
        self._current = current
        self._name = name
        self._kind = _KINDS[kind]
        self._agent = agent
        self._session_id = session_id
        self._attributes: dict[str, AttributeValue] = {}
        self._size = SPAN_BYTES
        if attributes:
            self.set_attributes(attributes)

    def set_attributes(self, attributes: Mapping[str, object]) -> None:
        """Add attributes, which are sent when the span ends. A value of None is left out."""
        # A copy, since a record that has been written must not change, nor follow its source.
        merged: dict[str, Any] = {**self._attributes, **attributes}
        size = self._size
        for key, value in attributes.items():
            kind = type(value)
            if kind is str:
                size += len(value)  # type: ignore[arg-type]
            elif value is None:
                del merged[key]
                if key in self._attributes:
                    merged[key] = self._attributes[key]
            elif kind not in _PLAIN:
                merged[key] = plain = plain_value(value)
                size += len(str(plain))
        self._attributes, self._size = merged, size

    def record(
        self,
        *,
        input: object = None,
        output: object = None,
        model: str | None = None,
        input_tokens: int | None = None,
        output_tokens: int | None = None,
    ) -> None:
        """Set what the console shows for a call, under the names that it looks for."""
        input_key, output_key = _CONTENT.get(self._kind, (Attr.INPUT, Attr.OUTPUT))
        self.set_attributes(
            {
                input_key: input,
                output_key: output,
                Attr.MODEL: model,
                Attr.INPUT_TOKENS: input_tokens,
                Attr.OUTPUT_TOKENS: output_tokens,
            }
        )

    def __enter__(self) -> Self:
        agent = self._agent or (self._name if self._kind is _AGENT else "")
        session_id = self._session_id or ""
        parent = self._current.get()
        # A trace belongs to one session, so a span that names another starts its own.
        if parent is None or (session_id and session_id != parent.session_id):
            trace_id, parent_id = new_trace_id(), b""
        else:
            trace_id, parent_id, session_id = parent.trace_id, parent.span_id, parent.session_id
            agent = agent or parent.agent
        fields = (
            trace_id, new_span_id(), parent_id, session_id, self._name, self._kind, agent,
            self._attributes, time.time_ns(), 0, _RUNNING, "",
        )  # fmt: skip
        self._start = start = _new(SpanRecord, fields)
        self._token = self._current.set(start)
        self._write(start, self._size)
        return self

    def __exit__(
        self, type_: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        trace_id, span_id, parent_id, session_id, name, kind, agent, _, began, _, _, _ = self._start
        ended = time.time_ns()
        status, message = (_OK, "") if error is None else self._outcome(error)
        fields = (
            trace_id, span_id, parent_id, session_id, name, kind, agent, self._attributes,
            began, ended if ended > began else began, status, message,  # a clock can be set back
        )  # fmt: skip
        self._write(_new(SpanRecord, fields), self._size)
        try:  # noqa: SIM105 - `suppress` costs more than the rest of this method
            self._current.reset(self._token)
        except ValueError:  # a generator that was finished in another context
            pass

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, type_: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(type_, error, traceback)

    def _outcome(self, error: BaseException) -> tuple[SpanStatus, str]:
        if isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code):
            return SpanStatus.OK, ""
        if isinstance(error, CancelledError | KeyboardInterrupt | RunStopped):
            return SpanStatus.CANCELLED, ""
        name = type(error).__name__
        self.set_attributes(
            {Attr.ERROR_TYPE: name, Attr.STACKTRACE: "".join(format_exception(error))}
        )
        try:
            return SpanStatus.ERROR, describe(error)
        except Exception:  # its __str__ is broken, and the program must still get its own error
            return SpanStatus.ERROR, name
