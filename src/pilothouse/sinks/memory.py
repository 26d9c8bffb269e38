"""A sink for tests and notebooks."""

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import InlineSink


class InMemorySink(InlineSink):
    """Keeps every event in `events`."""

    def __init__(self) -> None:
        self.events: list[Event] = []

    def write(self, event: Event) -> None:
        self.events.append(event)
