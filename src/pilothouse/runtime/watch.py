"""A run around code that already exists: no planner, and no tasks."""

import asyncio
import math
from collections.abc import Mapping
from functools import partial
from typing import Self

from pilothouse.model.errors import RunStopped, StopCause, UsageError, describe
from pilothouse.model.session import Session
from pilothouse.model.text import clean, to_text
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.gate import Gate, current_gate, install_gate
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.wiring import Wiring

_UNSUPPORTED = {
    "interrupt": "Pilothouse did not start this code, so it can't restart it.",
    "rewind_to": "This run has no plan.",
}


class Watch:
    """A `with` or `async with` block that is one run.

    A stop raises `RunStopped` out of the block: at its next gate call or, in `async with`, at
    whatever it is awaiting.
    """

    def __init__(
        self,
        wiring: Wiring,
        title: str,
        *,
        agent: str,
        session_id: str | None = None,
        labels: Mapping[str, object] | None = None,
        unsupported: Mapping[str, str] | None = None,
    ) -> None:
        #: Set this to record the run's answer.
        self.output: object = None
        #: Set this if the code stopped to ask its own app something: the session shows as waiting.
        self.waiting_for = ""
        self._wiring = wiring
        self._begin = partial(
            wiring.start,
            title,
            agent=agent,
            session_id=session_id,
            labels=labels,
            unsupported={**_UNSUPPORTED, **(unsupported or {})},
        )
        self._run: Run | None = None
        self._cancelled = False

    @property
    def session(self) -> Session:
        return self._started.session

    @property
    def gate(self) -> Gate:
        return self._started.gate

    @property
    def _started(self) -> Run:
        if self._run is None:
            raise UsageError("This run has not started. Use it in a `with` block.")
        return self._run

    def score(self, name: str, value: float, comment: str = "") -> None:
        """Record how well the run did. Call it inside the block."""
        run = self._started
        if run.session.finished:
            raise UsageError(f"Score {name!r} came after the run's end. Move it inside the block.")
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise UsageError(f"Score {name!r} is {value!r}; it must be a finite number.")
        score = pb.ScoreRecorded(name=clean(name), value=float(value), comment=clean(comment))
        run.emit(score_recorded=score)

    def start(self) -> Self:
        """Begin the run without making its gate the current one. It must be `end`ed."""
        if self._run:
            raise UsageError("This run has already started. Call watch() again for another.")
        self._run = self._begin()
        if self.session.stop_cause:
            self.end(None)
        return self

    def end(self, error: BaseException | None) -> None:
        """Finish the run. If it was stopped, and `error` doesn't say so, raises `RunStopped`."""
        run = self._started
        stopped = run.session.stop_cause
        failure = None if error is None else _as_stop(error)
        run.finish(to_text(self.output), failure, self.waiting_for)
        cause = stopped or (run.session.stop_cause if error is None else None)
        if cause and (error is None or isinstance(error, Exception | BaseExceptionGroup)):
            raise RunStopped(cause, run.session.reason) from error

    def __enter__(self) -> Self:
        self._previous = current_gate()
        install_gate(self.start().gate)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        install_gate(self._previous)
        try:
            self.end(error)
        finally:
            self._wiring.catch_up_sync()

    async def __aenter__(self) -> Self:
        self.__enter__()
        loop, self._task = asyncio.get_running_loop(), asyncio.current_task()
        self._started.on_stop = lambda: loop.call_soon_threadsafe(self._cancel)
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        ours = self._cancelled and self._task and self._task.uncancel() == 0
        if ours and isinstance(error, asyncio.CancelledError):
            error = None
        install_gate(self._previous)
        try:
            self.end(error)
        finally:
            await self._wiring.catch_up()

    def _cancel(self) -> None:
        if self._task and not self.session.finished:
            self._cancelled = self._task.cancel()


def _as_stop(error: BaseException) -> RunStopped | None:
    if isinstance(error, RunStopped):
        return error
    if isinstance(error, SystemExit) and not error.code:
        return None
    if isinstance(error, asyncio.CancelledError | KeyboardInterrupt | GeneratorExit):
        return RunStopped(StopCause.CANCELLED, "Interrupted by its caller.")
    return RunStopped(StopCause.ERROR, describe(error))
