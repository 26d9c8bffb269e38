"""A run's exact journal in Temporal. The console hears of nothing before it is in there.

Otherwise the console could hold an event that the next owner knows nothing of, under a number
that this owner then uses again.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from pilothouse.client import ConsoleSink
from pilothouse.model.control import ControlMessage, ControlState
from pilothouse.model.errors import JournalError, StopCause, describe
from pilothouse.model.events import RUN_ENDS
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.steering.channel import Report
from pilothouse.runtime.waiting import promise
from pilothouse.workers.protocol import Message
from pilothouse.workers.temporal.charter import Charter
from pilothouse.workers.temporal.record import Record
from pilothouse.workers.temporal.volumes import Deposed, Volumes

#: An entry's first byte says what it is.
_CHARTER, _EVENT, _SPAN = b"c", b"e", b"s"
#: Spans are kept only so that the next owner can end them, which needs no long attribute.
_ATTRIBUTE_LENGTH = 2000
#: How long events that hold nothing up wait for others, since a write costs Temporal milliseconds.
_LINGER_SECONDS = 0.05


class _Span(Message):
    span: SpanRecord


@dataclass(slots=True)
class Contents:
    charter: Charter
    events: list[Event] = field(default_factory=list)
    open_spans: dict[bytes, SpanRecord] = field(default_factory=dict)


def parse(entries: list[bytes]) -> Contents:
    try:
        contents = Contents(Charter.model_validate_json(entries[0][1:]))
    except (IndexError, ValueError) as error:
        why = "another version of Pilothouse wrote it" if entries else "Temporal no longer has it"
        raise JournalError(f"The run's journal can't be read: {why}.") from error
    for entry in entries[1:]:
        if entry.startswith(_EVENT):
            contents.events.append(Event.FromString(entry[1:]))
        elif (span := _Span.model_validate_json(entry[1:]).span).end_ns:
            contents.open_spans.pop(span.span_id, None)
        else:
            contents.open_spans[span.span_id] = span
    return contents


def heading(charter: Charter) -> bytes:
    return _CHARTER + charter.model_dump_json().encode()


class Journal:
    """Stores in batches, for as long as `keep` runs."""

    def __init__(self, run: Run, record: Record, volumes: Volumes) -> None:
        self._run, self._record, self._volumes = run, record, volumes
        self._loop = asyncio.get_running_loop()
        self._written, self._hurried = asyncio.Event(), asyncio.Event()
        #: What to do once the events so far are stored.
        self._then: list[Callable[[], object]] = []
        self._storing = False
        #: Temporal has refused a write. What follows would leave a gap.
        self.broken = False
        recorder = run.recorder
        with run.lock:
            self.consoles = [sink for sink in recorder.observers if isinstance(sink, ConsoleSink)]
            recorder.observers = [sink for sink in recorder.observers if sink not in self.consoles]
            #: The consoles have the events before this one.
            self._shown = run.session.event_count
            record.on_write = self._wake

    def take_controls(self) -> None:
        """Stand for the run on the consoles' channels, so that receipts wait their turn too."""
        for console in self.consoles:
            console.control.attach(self)

    async def durable(self, *, hurry: bool = True) -> None:
        """Until all the events so far are stored, or the run has been stopped for want of that."""
        if self._record.events or self._storing:
            stored = promise()
            self._after(partial(stored.set_result, None), hurry=hurry)
            await asyncio.wrap_future(stored)

    async def keep(self) -> None:
        """Raises `Deposed`."""
        while True:
            self._written.clear()
            self._hurried.clear()
            with self._run.lock:
                events, self._record.events = self._record.events, []
                then, self._then = self._then, []
                entries = self._spans(bool(events))
            self._storing = bool(events)
            await self._store(entries + [_EVENT + event.SerializeToString() for event in events])
            self._storing = False
            # Receipts first, or a run's last event would expire a control that was applied.
            self._show([event for event in events if not _is_last(event)])
            for action in then:
                action()
            self._show([event for event in events if _is_last(event)])
            await self._written.wait()
            with suppress(TimeoutError):
                async with asyncio.timeout(_LINGER_SECONDS):
                    await self._hurried.wait()

    def abandon(self) -> None:
        """The run is another's, or nobody's. Whatever this copy of it still does goes unseen."""
        recorder = self._run.recorder
        with self._run.lock:
            recorder.observers, recorder.span_sinks, recorder.journals = [], [], []
            for console in self.consoles:
                console.control.detach(self)

    @property
    def id(self) -> str:
        return self._run.id

    def control(self, message: ControlMessage, report: Report) -> None:
        def report_when_stored(state: ControlState, detail: str) -> None:
            self._after(partial(report, state, detail))

        self._run.control(message, report_when_stored)

    def disconnected(self) -> None:
        self._run.disconnected()

    def _spans(self, anyway: bool) -> list[bytes]:
        """A span's start is not worth a write of its own."""
        spans = self._record.spans
        if not (anyway or any(span.end_ns for span in spans.values())):
            return []
        self._record.spans = {}
        return [_SPAN + _brief(span).encode() for span in spans.values()]

    async def _store(self, entries: list[bytes]) -> None:
        try:
            if entries and not self.broken:
                await self._volumes.append(entries)
        except Deposed:
            raise
        except Exception as error:
            self.broken = True
            self._run.stop(StopCause.JOURNAL, f"Can't write the journal: {describe(error)}")

    def _after(self, action: Callable[[], object], *, hurry: bool = True) -> None:
        with self._run.lock:
            self._then.append(action)
        self._wake(hurry)

    def _wake(self, hurry: bool = False) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            for flag in (self._written, self._hurried) if hurry else (self._written,):
                if not flag.is_set():
                    self._loop.call_soon_threadsafe(flag.set)

    def _show(self, events: list[Event]) -> None:
        for event in events:
            if event.sequence >= self._shown:
                for console in self.consoles:
                    console.write(event)


def _is_last(event: Event) -> bool:
    return event.WhichOneof("payload") in RUN_ENDS


def _brief(span: SpanRecord) -> _Span:
    if span.end_ns:
        return _Span(span=span._replace(attributes={}, error=""))
    short = {k: v for k, v in span.attributes.items() if len(str(v)) <= _ATTRIBUTE_LENGTH}
    return _Span(span=span._replace(attributes=short))
