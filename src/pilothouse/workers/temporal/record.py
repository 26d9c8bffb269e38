"""Collects what each run records, from its first event, until its journal takes it."""

from collections.abc import Callable

from pilothouse.model.events import RUN_BEGINS, RUN_ENDS
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import SpanSink
from pilothouse.workers.temporal.attempts import Attempts


class Record(SpanSink):
    """One run's. It is guarded by the run's lock."""

    def __init__(self) -> None:
        self.attempts = Attempts()
        self.events: list[Event] = []
        #: The latest word on each span, by its id.
        self.spans: dict[bytes, SpanRecord] = {}
        self.on_write: Callable[[], object] = lambda: None

    def write(self, event: Event) -> None:
        self.attempts.apply(event)
        self.events.append(event)
        self.on_write()

    def write_span(self, span: SpanRecord) -> None:
        if not span.end_ns:
            self.spans[span.span_id] = span
        elif self.spans.pop(span.span_id, None) is None:  # The journal has its start.
            self.spans[span.span_id] = span
            self.on_write()


class Records(SpanSink):
    """The executor's sink, which sorts what a runner's runs record."""

    def __init__(self) -> None:
        self.by_run: dict[str, Record] = {}
        self._by_trace: dict[bytes, str] = {}

    def write(self, event: Event) -> None:
        kind = event.WhichOneof("payload")
        if event.sequence == 0:
            self.by_run[event.run_id] = Record()
        if kind in RUN_BEGINS:
            self._by_trace[getattr(event, kind).trace_id] = event.run_id
        self.by_run[event.run_id].write(event)
        if kind in RUN_ENDS:
            self.forget(event.run_id)

    def write_span(self, span: SpanRecord) -> None:
        self.by_run[self._by_trace[span.trace_id]].write_span(span)

    def forget(self, run_id: str) -> None:
        self.by_run.pop(run_id, None)
        for trace_id, run in list(self._by_trace.items()):
            if run == run_id:
                del self._by_trace[trace_id]
