"""The exchanges under way: holding a paused session's, and stopping a cancelled one's."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager

from pilothouse.model.a2a import A2AError, Code, Failure
from pilothouse.relay.exchange import Exchange
from pilothouse.relay.tasks import RemoteTask

MAX_EXCHANGES = 4096
HOLD_SECONDS = 3600
#: Seconds for a peer to end its own calls after a cancel, after which the relay does.
GRACE_SECONDS = 2
#: Most calls are over by then, and never need a task that watches for their sender leaving.
_WATCH_AFTER = 0.05


class Traffic:
    def __init__(self) -> None:
        self._under_way: dict[Exchange, asyncio.Timeout] = {}
        self._paused: dict[str, asyncio.Event] = {}

    def under_way(self) -> list[Exchange]:
        return list(self._under_way)

    def pause_only(self, sessions: Collection[str]) -> None:
        """Hold these sessions' messages, and let all others go on in the order that they came."""
        for session in self._paused.keys() - sessions:
            self._paused.pop(session).set()
        for session in sessions:
            self._paused.setdefault(session, asyncio.Event())

    def stop(self, exchange: Exchange, why: str) -> None:
        """End it wherever it waits."""
        if (wait := self._under_way.get(exchange)) and not exchange.stopped:
            exchange.stopped = why
            wait.reschedule(0)

    def end_streams(self, task: RemoteTask) -> None:
        """Of a task that was cancelled. Servers on a2a-sdk 0.3 leave them open for good."""
        later = asyncio.get_running_loop().call_later
        for each in self._under_way:
            if each.task and (each.task.peer, each.task.id) == (task.peer, task.id):
                later(GRACE_SECONDS, self.stop, each, "The task was cancelled.")

    def sender_left(self, exchange: Exchange) -> None:
        """A message that was sent is followed until it names its task, which a cancel needs."""
        exchange.unheard = True
        if not exchange.sent_ns or (exchange.call.streams and exchange.progress.updates):
            self.stop(exchange, "The sender left.")

    @asynccontextmanager
    async def carrying(
        self, exchange: Exchange, sender_left: Callable[[], Awaitable[None]]
    ) -> AsyncGenerator[None]:
        """Raises `A2AError` if there is no room for it, or once it is stopped."""
        if len(self._under_way) >= MAX_EXCHANGES:
            message = f"The relay already carries {MAX_EXCHANGES:,} calls. Try again shortly."
            raise A2AError(Code.WITHHELD, message, Failure.OVERLOADED)

        async def watch() -> None:
            await sender_left()
            self.sender_left(exchange)

        loop = asyncio.get_running_loop()
        watching: list[asyncio.Handle | asyncio.Task[None]] = []
        watching.append(
            loop.call_later(_WATCH_AFTER, lambda: watching.append(loop.create_task(watch())))
        )
        try:
            async with asyncio.timeout(None) as self._under_way[exchange]:
                yield
        except TimeoutError:
            raise A2AError(Code.WITHHELD, exchange.stopped) from None
        finally:
            del self._under_way[exchange]
            for each in watching:
                each.cancel()

    async def hold(self, exchange: Exchange) -> None:
        """Wait while its session is paused."""
        if resumed := self._paused.get(exchange.call.context_id):
            try:
                async with asyncio.timeout(HOLD_SECONDS):
                    await resumed.wait()
            except TimeoutError:
                message = "The session has been paused for an hour, so the message was not sent."
                raise A2AError(Code.WITHHELD, message, Failure.HELD) from None
        if exchange.stopped:
            raise TimeoutError
