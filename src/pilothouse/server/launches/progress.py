"""Tells the server's terminal how launched runs are getting on."""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from queue import Full, Queue

from pilothouse.model.spans import Attr, SpanKind, SpanRecord
from pilothouse.model.text import duration, shorten
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.base import SpanSink


class Progress(SpanSink):
    """`quote` masks an agent's words. Lines that the terminal can't keep up with are left out."""

    def __init__(self, show: Callable[[str], None], quote: Callable[[str], str]) -> None:
        self._quote, self._closed = quote, False
        self._lines: Queue[tuple[str, str, str] | None] = Queue(1000)
        #: Milliseconds by agent, by trace.
        self._times: defaultdict[bytes, Counter[str]] = defaultdict(Counter)
        #: The agent of each open agent span.
        self._open: dict[bytes, str] = {}
        threading.Thread(target=self._print, args=(show,), daemon=True).start()

    def write(self, event: Event) -> None:
        match event.WhichOneof("payload"):
            case "run_started":
                self._say(event.session_id, "Launched", event.run_started.input)
            case "run_resumed":
                self._say(event.session_id, "Continued here; its times count from now", "")
            case "approval_requested":
                asked = event.approval_requested
                self._say(event.session_id, f"{asked.agent} waits for a person", asked.prompt)
            case "run_aborted":
                self._say(event.session_id, "Not completed", event.run_aborted.reason)

    def write_span(self, span: SpanRecord) -> None:
        took = (span.end_ns - span.start_ns) // 10**6
        if span.kind is SpanKind.AGENT and not span.end_ns:
            self._open[span.span_id] = span.agent
        elif span.kind is SpanKind.AGENT:
            if self._open.pop(span.span_id, "") == self._open.get(span.parent_id):
                return  # The span around it counts this time.
            self._times[span.trace_id][span.agent] += took
            said = span.error or str(span.attributes.get(Attr.OUTPUT, ""))
            self._say(span.session_id, f"{span.agent} took {duration(took)}", said)
        elif span.end_ns and not span.parent_id:
            times = self._times.pop(span.trace_id, Counter()).most_common(20)
            each = "".join(f"; {agent} {duration(ms)}" for agent, ms in times)
            self._say(span.session_id, f"Total {duration(took)}{each}", "")

    async def close(self) -> None:
        self._closed = True
        with suppress(Full):
            self._lines.put_nowait(None)

    def _say(self, session_id: str, what: str, words: str) -> None:
        if not self._closed:
            with suppress(Full):
                self._lines.put_nowait((session_id, what, shorten(words, 5000)))

    def _print(self, show: Callable[[str], None]) -> None:
        for session_id, what, words in iter(self._lines.get, None):
            quoted = shorten(self._quote(words), 160)
            show(f"[{session_id}] {what}{': ' * bool(quoted)}{quoted}")
