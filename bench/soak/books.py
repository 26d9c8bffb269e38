"""What each party saw, noted outside the product, and the audit of the store against it."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from pilothouse.model.v1.events_pb2 import Event
from tests.support.server import Server, session_path

#: A run's id and an event's number, or a trace's id and a span's.
Key = tuple[str, int | str]
#: Memory is flat if the last third of a process's life is within this of the middle third.
FLAT_SHARE = 0.05
#: In a shorter life, bounded caches are still filling, so memory is only reported.
SETTLED_SECONDS = 240


def span_keys(timeline: dict[str, Any]) -> list[Key]:
    columns = timeline["columns"]
    traces = (timeline["trace_ids"][str(trace)] for trace in columns["trace"])
    return list(zip(traces, columns["span_id"], strict=True))


def records_in(spans: bytes, events: Sequence[Event] = ()) -> dict[Key, bool]:
    """Each record, and whether it is final: an event, or a span that has ended."""
    found: dict[Key, bool] = {(event.run_id, event.sequence): True for event in events}
    for resource in ExportTraceServiceRequest.FromString(spans).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            key = span.trace_id.hex(), span.span_id.hex()
            found[key] = found.get(key, False) or bool(span.end_time_unix_nano)
    return found


@dataclass
class Books:
    faults: Counter[str] = field(default_factory=Counter)
    sent: set[Key] = field(default_factory=set)
    acknowledged: dict[Key, bool] = field(default_factory=dict)
    #: By ticket, which is also its session's id.
    approved: Counter[str] = field(default_factory=Counter)
    paid: Counter[str] = field(default_factory=Counter)
    endings: dict[str, str] = field(default_factory=dict)
    cancelled: set[str] = field(default_factory=set)
    controls: list[dict[str, Any]] = field(default_factory=list)
    #: For each viewer that saw a session complete: the spans it was shown, and their true number.
    viewed: list[tuple[set[Key], int]] = field(default_factory=list)
    #: By process: its megabytes, each second since it last started.
    memory: dict[str, list[float]] = field(default_factory=dict)

    def acknowledge(self, records: dict[Key, bool]) -> None:
        for key, final in records.items():
            self.acknowledged[key] = final or self.acknowledged.get(key, False)


def audit(books: Books, server: Server) -> Iterator[tuple[str, float, bool]]:
    """Each figure after its name, and whether it must be zero."""
    stored, final = Counter[Key](), set[Key]()
    for session in _sessions(server):
        timeline = server.get(session_path(session, "/timeline"))
        keys = span_keys(timeline)
        states = zip(keys, timeline["columns"]["status"], strict=True)
        events = [(event["run_id"], event["sequence"]) for event in server.events(session)]
        stored.update([*keys, *events])
        final.update(events, (key for key, s in states if s not in ("running", "waiting", "lost")))
    kept = sum(key in (final if ended else stored) for key, ended in books.acknowledged.items())
    yield "Records acknowledged", len(books.acknowledged), False
    yield "  of those, stored", kept, False
    yield "  lost", len(books.acknowledged) - kept, True
    yield "  stored twice, or never sent", stored.total() - len(stored.keys() & books.sent), True

    whole = {ticket for ticket, ending in books.endings.items() if ending == "success"}
    unused = books.approved - books.paid
    yield "Approvals given", books.approved.total(), False
    yield "  less those whose run was then killed or cancelled", len(unused.keys() - whole), False
    yield "Gated tools run", books.paid.total(), False
    yield "  without an approval of their own", (books.paid - books.approved).total(), True
    yield "  approved in a run that succeeded, and not run", len(unused.keys() & whole), True
    yield "Runs that ended", len(books.endings), False
    yield "  failed, with no cancel sent", len(books.endings.keys() - whole - books.cancelled), True

    unsettled = [
        server.session(control["session_id"])["status"]
        for control in books.controls
        if server.receipt(control)["state"] in ("queued", "delivered")
    ]
    # A process can be killed before its run's end is sent. A lost run's controls wait for it.
    waiting = sum(status not in ("completed", "failed", "cancelled") for status in unsettled)
    yield "Controls", len(books.controls), False
    yield "  waiting for a run whose end never came", waiting, False
    yield "  with no final receipt, though its end is stored", len(unsettled) - waiting, True
    yield "Sessions followed by a viewer", len(books.viewed), False
    wrong = (abs(len(seen) - count) + len(seen - stored.keys()) for seen, count in books.viewed)
    yield "  spans that it missed", sum(wrong), True

    for name, samples in books.memory.items():
        third = len(samples) // 3
        middle, last = map(statistics.median, (samples[third:-third], samples[-third:]))
        yield f"Memory of {name}, MB: middle third of its last {len(samples)} s", middle, False
        yield "  last third", last, False
        if len(samples) >= SETTLED_SECONDS:
            yield "  growth beyond 5%", max(0, last - middle * (1 + FLAT_SHARE)), True
    yield "Tracebacks from the server", server.output.count("Traceback"), True


def _sessions(server: Server) -> Iterator[str]:
    query: dict[str, Any] = {"limit": 200}
    while True:
        page = server.get("/api/v1/sessions", **query)
        yield from (session["id"] for session in page["items"])
        if not page["next_cursor"]:
            return
        query["cursor"] = page["next_cursor"]
