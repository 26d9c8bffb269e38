"""A client at work: takes records from any thread, and sends them from its own."""

import logging
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

from pilothouse.client.config import ClientConfig
from pilothouse.client.connection import Connection
from pilothouse.client.controls import ControlDesk
from pilothouse.client.intake import Intake
from pilothouse.client.process import process
from pilothouse.client.records import ForeignSpan
from pilothouse.client.transport import Disconnected, Transport
from pilothouse.model.events import RUN_BEGINS, RUN_ENDS
from pilothouse.model.ids import new_id
from pilothouse.model.spans import SpanRecord
from pilothouse.model.text import clean
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, Hello, Presence
from pilothouse.runtime.steering.channel import ControlChannel

log = logging.getLogger("pilothouse.client")

PRESENCE_SECONDS = 2.0
#: A flush with no timeout lasts while the server keeps storing batches, up to the second figure.
PATIENCE_SECONDS, FLUSH_SECONDS = 5.0, 30.0
#: A record goes at once, unless it comes this soon after others were packed. Then the next
#: ones gather for this long, since a frame costs as much as ten spans.
GATHER_SECONDS = 0.015


class Link:
    def __init__(
        self, config: ClientConfig, name: str, framework: str, control: ControlChannel
    ) -> None:
        self._control = control
        self._intake = Intake(config, name, framework)
        self._desk = ControlDesk(control, self._wake)
        self._connection = Connection(
            config,
            Hello(client_id=new_id(), name=clean(name), framework=clean(framework)),
            self._intake,
            self._desk,
            wanted=self._has_business,
            changed=self._connection_changed,
        )
        #: The trace of each running span, by the span's key.
        self._running: dict[bytes, bytes] = {}
        #: Open requests to people that no log line has explained.
        self._open_requests: set[str] = set()
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self._listening = False
        self._progress = threading.Condition()
        self._greeted: Transport | None = None
        self._presence_due = 0.0
        #: The server has been told of all that had happened by then, but for the batches.
        self._told_at = 0.0
        self._threaded = not process.exited
        self._closed = self._abandoned = False
        self._saves_eagerly = process.may_vanish

    @property
    def dropped(self) -> int:
        return self._intake.loaded.dropped.total() if self._intake.loaded else 0

    def start(self) -> None:
        process.residents.add(self)
        process.hook_worker_exit()
        try:
            if self._threaded:
                for name, work in ("sender", self._send_loop), ("reader", self._connection.run):
                    threading.Thread(target=work, name=f"pilothouse-{name}", daemon=True).start()
        except RuntimeError as error:  # The process is at its limit, or is ending.
            log.warning("Pilothouse can't start a thread, so records wait on disk: %s", error)
            self._threaded, self._saves_eagerly = False, True

    def add_span(self, span: SpanRecord | ForeignSpan, size: int) -> None:
        key = span.trace_id + span.span_id
        if span.end_ns:
            self._running.pop(key, None)
        else:
            self._running[key] = span.trace_id
        self._intake.append(key, size, span)
        if self._saves_eagerly and span.end_ns and not (span.parent_id and self._running):
            self._save()
        elif self._listening:
            self._wake()

    def add_event(self, event: Event) -> None:
        kind = event.WhichOneof("payload")
        if kind in RUN_BEGINS:
            self._presence_due = 0.0
        elif kind == "approval_requested":
            self._open_requests.add(event.approval_requested.id)
        elif kind == "approval_resolved":
            self._open_requests.discard(event.approval_resolved.id)
        self._intake.append(b"", 200 + event.ByteSize(), event)
        if self._saves_eagerly and kind in RUN_ENDS:
            self._save()
        elif self._listening or kind in RUN_BEGINS:
            self._wake()

    def flush(self, timeout: float | None) -> bool:
        asked = time.monotonic()
        connection, outbox = self._connection, self._intake.outbox
        self._intake.pack_all()
        if connection.transport or not outbox.holds():
            outbox.adopt()
        if not (connection.transport or outbox.holds() or self._desk.has_unsent):
            return True
        packed = time.monotonic()
        # At exit every client has been sending all along, so their waits don't add up.
        since = (process.exiting_since or packed) if timeout is None else asked
        deadline = since + (FLUSH_SECONDS if timeout is None else timeout)
        patience = PATIENCE_SECONDS if timeout is None else timeout
        self._presence_due = 0.0
        connection.hurry()
        self._wake()
        with self._progress:
            while self._threaded and not self._closed and connection.failed_at < packed:
                if self._told_at >= packed and not outbox.holds(packed_by=packed):
                    return True
                limit = min(deadline, max(since, connection.progress_at) + patience)
                if time.monotonic() >= limit:
                    break
                self._progress.wait(min(limit - time.monotonic(), PATIENCE_SECONDS))
        outbox.save()
        return not outbox.holds(packed_by=packed)

    def close(self, timeout: float | None) -> None:
        try:
            if not self._closed:
                self.flush(timeout)
        finally:  # also on Ctrl-C
            self._closed = self._saves_eagerly = True
            self._connection.close()
            self._wake()
            self._save()
            process.residents.discard(self)

    def abandon(self) -> None:
        """Close soon, without making the caller wait."""
        self._abandoned = True
        self._wake()

    def has_leftovers(self) -> bool:
        self._intake.outbox.adopt()
        return self._intake.outbox.holds() or self.dropped > 0

    def _exiting(self) -> None:
        self.close(None)

    def _forked(self) -> None:
        process.residents.discard(self)
        if self._intake.loaded:
            self._intake.loaded.disown()

    def _save(self) -> None:
        self._intake.pack_all()
        if self._closed:
            self._intake.outbox.close()
        else:
            self._intake.outbox.save()
            self._wake()

    def _wake(self) -> None:
        self._listening = False
        self._wakes.put(None)

    def _has_business(self) -> bool:
        unsent = self._desk.has_unsent or self._intake.outbox.holds()
        return bool(unsent or self._running or self._control.run_ids)

    def _connection_changed(self) -> None:
        if self._connection.transport is not self._greeted or self._intake.outbox.has_unsent():
            self._wake()
        with self._progress:
            self._progress.notify_all()

    def _send_loop(self) -> None:
        outbox = self._intake.outbox
        pause_until = packed_at = checked_at = 0.0
        while not self._closed:
            if self._intake and time.monotonic() >= pause_until:
                filled = self._intake.pack()[1]
                hurried = time.monotonic() - max(packed_at, pause_until) < GATHER_SECONDS
                packed_at = time.monotonic()
                pause_until = packed_at + GATHER_SECONDS * (hurried and not filled)
            if transport := self._connection.transport:
                self._send(transport)
            elif self._connection.failed_at:
                outbox.save()
                self._explain_wait()
            if (now := time.monotonic()) - checked_at > 0.5:
                checked_at = now
                outbox.save_if_stale()
            if self._abandoned:
                self._abandoned = False
                with suppress(RuntimeError):  # the process is ending, which closes it too
                    threading.Thread(target=self._exiting, daemon=True).start()
            self._sleep(pause_until, min(now + 1, outbox.next_due()))

    def _explain_wait(self) -> None:
        if self._open_requests:
            self._open_requests.clear()
            log.warning("A run is waiting for a person, who can't answer until the server is back.")

    def _sleep(self, pause_until: float, until: float) -> None:
        """A record ends the wait only after the pause. Anything else ends it at once."""
        now = time.monotonic()
        self._listening = now >= pause_until
        if not self._listening:
            until = min(until, pause_until)
        elif self._intake:
            until = now
        if self._connection.transport:
            until = min(until, self._presence_due)
        with suppress(Empty):
            self._wakes.get(timeout=max(until - now, 0))
        self._listening = False
        while not self._wakes.empty():
            self._wakes.get()

    def _send(self, transport: Transport) -> None:
        fresh, self._greeted = transport is not self._greeted, transport
        try:
            while True:
                with self._connection.lock:
                    current = self._connection.transport is transport
                    batch = self._intake.outbox.take() if current else None
                # These go first, or a run's last event would expire a control that was applied.
                self._send_status(transport, fresh=fresh)
                fresh = False
                if batch is None:
                    return
                transport.send(batch)
        except Disconnected:
            self._presence_due = time.monotonic() + PRESENCE_SECONDS
            transport.close()

    def _send_status(self, transport: Transport, *, fresh: bool) -> None:
        presence_due = fresh or time.monotonic() >= self._presence_due
        if presence_due:
            self._presence_due = time.monotonic() + PRESENCE_SECONDS
            now, dropped = time.monotonic(), self._intake.outbox.dropped
            presence = Presence(
                run_ids=self._control.run_ids,
                trace_ids=set(self._running.copy().values()),
                dropped=dropped,
            )
            transport.send(AgentFrame(presence=presence).SerializeToString())
            self._intake.outbox.mark_reported(dropped)
        for frame in self._desk.frames(repeat=fresh):
            transport.send(frame)
        if presence_due:
            with self._progress:
                self._told_at = now
                self._progress.notify_all()
