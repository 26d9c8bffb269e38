"""Hands a run's events to a caller that reads them as ADK's own stream."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from google.adk.events import Event
from google.adk.workflow._errors import NodeInterruptedError

from pilothouse.model.errors import RunStopped, StopCause
from pilothouse.model.session import Session

type Events = AsyncGenerator[Event]


class Relay:
    """The run has a task of its own, so stopping it never cancels the caller's.

    As in ADK, the agent goes on only once the caller has dealt with its last event.
    """

    def __init__(self, author: str, abort_signal: asyncio.Event | None = None) -> None:
        self._author, self._abort_signal = author, abort_signal
        self._queue: asyncio.Queue[tuple[Event, asyncio.Future[bool]] | None] = asyncio.Queue()
        self._error: BaseException | None = None

    async def forward(self, source: Callable[[asyncio.Event], Events]) -> Events:
        """In the run: the events of `source(abort_signal)`, each after the caller has had it."""
        wanted = True
        try:
            async with self._signal() as signal, aclosing(source(signal)) as events:
                async for event in events:
                    taken = asyncio.get_running_loop().create_future()
                    self._queue.put_nowait((event, taken))
                    wanted = await taken
                    yield event
                    if not wanted:
                        return
        except NodeInterruptedError as error:  # no failure: it waits for the user's next message
            self._error = error
        except Exception as error:
            self._error = error
            raise
        if self._abort_signal and self._abort_signal.is_set():
            raise RunStopped(StopCause.CANCELLED, "Interrupted by its caller.")

    async def stream(self, run: Callable[[], Awaitable[Session]]) -> Events:
        """For the caller. The agent's own exception is raised; any other failure is an event."""
        task = asyncio.ensure_future(run())
        task.add_done_callback(lambda _: self._queue.put_nowait(None))
        invocation_id = ""
        try:
            while item := await self._queue.get():
                event, taken = item
                invocation_id = event.invocation_id
                try:
                    yield event
                except GeneratorExit:
                    # To stop reading at the answer is usual, and cancels nothing.
                    if event.is_final_response() and not taken.done():
                        taken.set_result(False)
                        await task
                    raise
                if not taken.done():
                    taken.set_result(True)
        finally:
            if task.cancel():
                await asyncio.wait([task])
        if self._error:
            task.exception()
            raise self._error
        session = task.result()
        if session.stop_cause and not (self._abort_signal and self._abort_signal.is_set()):
            yield Event(
                author=self._author,
                invocation_id=invocation_id,
                error_code=session.stop_cause.upper(),
                error_message=session.reason,
            )

    @asynccontextmanager
    async def _signal(self) -> AsyncGenerator[asyncio.Event]:
        """A signal that follows the caller's. Setting it stops one attempt, and not the caller."""
        signal = asyncio.Event()

        async def follow(theirs: asyncio.Event) -> None:
            await theirs.wait()
            signal.set()

        following = self._abort_signal and asyncio.create_task(follow(self._abort_signal))
        try:
            yield signal
        finally:
            if following:
                following.cancel()
