"""Numbers a run's events, folds them into its session, and hands them to its sinks."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, contextmanager
from operator import methodcaller
from typing import Any

from pilothouse.model.errors import JournalError
from pilothouse.model.ids import new_trace_id
from pilothouse.model.reducer import fold
from pilothouse.model.session import Session
from pilothouse.model.spans import SpanRecord, SpanStatus
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import InlineSink, SpanSink
from pilothouse.sinks.journal import Journal

logger = logging.getLogger("pilothouse")

#: What a run that will be resumed must still remember of its winding down.
_KEPT_WHEN_SUSPENDED = {"tool_finished", "usage_recorded", "approval_resolved"}


class Recorder:
    def __init__(
        self,
        session: Session,
        sinks: Sequence[InlineSink],
        on_journal_error: Callable[[JournalError], None],
    ) -> None:
        self.session = session
        #: Guards the session and everything else that the run owns.
        self.lock = threading.RLock()
        session.trace_id = session.trace_id or new_trace_id()
        self.trace = session.trace_id, session.id
        self.journals = [sink for sink in sinks if isinstance(sink, Journal)]
        self.span_sinks = [sink for sink in sinks if isinstance(sink, SpanSink)]
        self.observers = [sink for sink in sinks if sink not in self.journals]
        self._on_journal_error = on_journal_error
        self._open_spans: dict[bytes, SpanRecord] = {}
        self._held: list[Event] | None = None
        #: The run ends only in this process: its sinks are not told, so it can be resumed.
        self.suspended = False
        self._faulted = False
        self._excuses = 0
        self._excused_at = self._excused_seconds = 0.0

    def claim_journals(self, releases: ExitStack) -> JournalError | None:
        def claim(journal: Journal) -> None:
            journal.claim(self.session.run_id)
            releases.callback(journal.release, self.session.run_id)

        return self._each_journal(claim)

    def emit(self, cause_id: str = "", **payload: Any) -> None:
        """Record one event, given as `payload_name=message`. A finished run records nothing."""
        with self.lock:
            self.publish(Event(cause_id=cause_id, **payload), *payload)

    def publish(self, event: Event, kind: str) -> None:
        """`emit`, for a caller that holds the lock and has filled in the payload named `kind`.

        The events of every run and call come this way, which takes half the time.
        """
        session = self.session
        if session.finished:
            return
        event.run_id, event.session_id = session.run_id, session.id
        event.sequence = session.event_count
        event.time_unix_nano = now = time.time_ns()
        if self.suspended and kind not in _KEPT_WHEN_SUSPENDED:
            fold(session, event, kind, now)
            return
        if self._held is not None:
            session.event_count += 1
            fold(session, event, kind, now)
            self._held.append(event)
            return
        failure = self._each_journal(methodcaller("write", event)) if self.journals else None
        # A success that could not be journalled is not announced.
        if not (failure and kind == "run_completed"):
            session.event_count += 1
            fold(session, event, kind, now)
            self._announce(event)
        if failure:
            self._on_journal_error(failure)

    def in_one_commit[T](self, action: Callable[..., T], *arguments: object) -> T:
        """Journal the events of `action` together, before any observer has them.

        Needs the lock. Nothing that `action` sets going may have an effect before it returns.
        """
        if self._held is not None or not self.journals:
            return action(*arguments)
        events: list[Event] = []
        self._held = events
        try:
            return action(*arguments)
        finally:
            self._held = None
            failure = self._each_journal(methodcaller("write_all", events)) if events else None
            for event in events:
                self._announce(event)
            if failure:
                self._on_journal_error(failure)

    def adopt(self, span: SpanRecord) -> None:
        """Record a span that was made elsewhere, as one of this trace."""
        self.record(span._replace(trace_id=self.trace[0], session_id=self.trace[1]))

    def record(self, span: SpanRecord) -> None:
        with self.lock:
            if self.session.finished:
                return
            if span.end_ns:
                self._open_spans.pop(span.span_id, None)
            else:
                self._open_spans[span.span_id] = span
            for sink in self.span_sinks:
                try:
                    sink.write_span(span)
                except Exception:
                    self._fault()

    def close_spans(self) -> None:
        """End the spans of work that the run has given up on."""
        for span in list(self._open_spans.values()):
            self.record(span._replace(end_ns=time.time_ns(), status=SpanStatus.CANCELLED))

    def elapsed(self) -> float:
        """The run's seconds so far, without those spent on hold for people."""
        session = self.session
        since = 0 if session.on_hold else max(0, time.time_ns() - session.updated_ns) / 1e9
        excused = self._excused_seconds + (time.monotonic() - self._excused_at) * self.excused
        return session.usage.seconds + since - excused

    @property
    def excused(self) -> bool:
        return self._excuses > 0

    @contextmanager
    def excuse(self) -> Generator[None]:
        """Stop the clock for a wait that another run has recorded."""
        with self.lock:
            if not self._excuses:
                self._excused_at = time.monotonic()
            self._excuses += 1
        try:
            yield
        finally:
            with self.lock:
                self._excuses -= 1
                if not self._excuses:
                    self._excused_seconds += time.monotonic() - self._excused_at

    def _each_journal(self, action: Callable[[Journal], None]) -> JournalError | None:
        failure = None
        for journal in self.journals:
            try:
                action(journal)
            except JournalError as error:
                # What it holds stays whole and can be resumed; a later event would leave a gap.
                self.journals = [other for other in self.journals if other is not journal]
                failure = error
        return failure

    def _announce(self, event: Event) -> None:
        for sink in self.observers:
            try:
                sink.write(event)
            except Exception:
                self._fault()

    def _fault(self) -> None:
        if not self._faulted:
            logger.exception("A sink raised. The run goes on, and logs no more of these.")
        self._faulted = True
