"""What a run writes its events and spans to."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Protocol, runtime_checkable

from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event


@runtime_checkable
class EventSink(Protocol):
    """Receives each event of each run, in order. Either method may be sync or async.

    It is fed from a queue, so it can neither stall nor fail a run. Sync methods run in a thread,
    and async ones on the run's event loop, which they must not block.
    """

    def emit(self, event: Event) -> Awaitable[None] | None: ...

    def close(self) -> Awaitable[None] | None: ...


class InlineSink(ABC):
    """A sink that needs no queue: `write` is quick and safe from any thread."""

    @abstractmethod
    def write(self, event: Event) -> None:
        """Called with the run's lock held. The event is shared, so it must not be changed."""

    async def emit(self, event: Event) -> None:
        self.write(event)

    async def close(self) -> None:  # noqa: B027 - most have nothing to release
        """Deliver what is still held, and release what is open."""


class SpanSink(InlineSink):
    """A sink that also takes spans. A run with no such sink records none."""

    @abstractmethod
    def write_span(self, span: SpanRecord) -> None:
        """Called from any thread, when a span starts and when it ends."""
