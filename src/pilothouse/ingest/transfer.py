"""A whole session as JSON lines, and back.

The first line is `{"pilothouse_export": 1, "session_id": ...}`. Each other line stands alone,
so any run of them can be imported, in any number of requests, any number of times.
"""

import io
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import orjson
from google.protobuf import json_format
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import TypeAdapter
from sqlalchemy import Connection, select, update

from pilothouse.ingest import findings, liveness, notes, scores
from pilothouse.ingest.controls import ADD_CONTROL, ADD_RECEIPT, RUN_ENDED, Sealed, seal
from pilothouse.ingest.intake import Accepted, Intake
from pilothouse.ingest.ledger import Ledger
from pilothouse.model.control import ControlMessage, ControlState
from pilothouse.model.events import event_from_json
from pilothouse.model.masking import Masker
from pilothouse.model.text import shorten
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.otlp import jsonform, wire
from pilothouse.otlp.problems import BadRequest, Rejections
from pilothouse.store.queries import blobs, blocks, controls, runs, sessions
from pilothouse.store.queries.controls import RELAY, Stage
from pilothouse.store.queries.notes import of_session as stored_notes
from pilothouse.store.queries.scores import of_session as stored_scores
from pilothouse.store.schema import approvals, logs, spans, traces
from pilothouse.store.state import Tally
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

FORMAT = 1
#: A line of spans holds about this many bytes of them, or one larger span.
_LINE_BYTES = 2**19
#: With more unreadable lines than this, it is some other kind of file.
_MAX_BAD_LINES = 1000
_CONTROL = TypeAdapter(ControlMessage)
#: Protobuf raises `SystemError` for a key with half an emoji.
_BAD_LINE = (
    ValueError,
    TypeError,
    KeyError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    SystemError,
    json_format.ParseError,
)


def export(db: Connection, session_id: str) -> Iterator[bytes]:
    for line in _lines(db, session_id):
        yield orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE)


def _lines(db: Connection, session_id: str) -> Iterator[dict[str, Any]]:
    session = sessions.get(db, session_id)
    key = session.key
    yield {"pilothouse_export": FORMAT, "session_id": session_id}
    for table, request in ((spans, ExportTraceServiceRequest), (logs, ExportLogsServiceRequest)):
        query = select(table.c.record, table.c.trace).join(traces, traces.c.key == table.c.trace)
        owners = {row.record: row.trace for row in db.execute(query.where(traces.c.session == key))}
        for packed in _packed(db, owners, whole=table is spans):
            yield jsonform.write(request.FromString(packed))
    for trace in db.execute(select(traces).where(traces.c.session == key)):
        if Tally.load(trace.tally).lost:
            yield {"lost_trace": trace.id, "heard_ns": str(trace.heard_ns)}
    for event in runs.all_events(db, key):
        yield {"event": json_format.MessageToDict(event)}
    for row, receipts in controls.changed(db, key, 0, 2**31):
        said = [{"run_id": r.run_id, "state": r.state, "detail": r.detail} for r in receipts]
        times = {"created_ns": str(row.created_ns), "updated_ns": str(row.updated_ns)}
        sent = {"session_id": session_id, "message": orjson.loads(row.message)}
        yield {"control": {**sent, "receipts": said, **times}}
    for row in stored_notes(db, key):
        yield {"note": notes.to_export(session_id, row)}
    if review := findings.to_export(db, session):
        yield {"review": review}
    for row in stored_scores(db, key):
        yield {"task_score": scores.to_export(row)}


def _packed(db: Connection, owners: dict[int, int], *, whole: bool) -> Iterator[bytes]:
    records, size = [], 0
    for number, (origin, raw) in blocks.fetch(db, owners):
        records.append((origin, blobs.restore(db, owners[number], raw) if whole else raw))
        if (size := size + len(records[-1][1])) >= _LINE_BYTES:
            yield wire.pack(records)
            records, size = [], 0
    if records:
        yield wire.pack(records)


@dataclass(slots=True)
class _PastControl:
    sealed: Sealed
    approval_id: str
    times: tuple[int, int]
    receipts: list[tuple[str, ControlState, str]]
    #: For the relay's receipt, which names no run.
    session_id: str


@dataclass(slots=True)
class _Parsed:
    #: Serialised requests. Joined end to end, they are one.
    spans: list[bytes] = field(default_factory=list)
    logs: list[bytes] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    controls: list[_PastControl] = field(default_factory=list)
    #: Each after its session's id.
    written: list[tuple[str, notes.Note]] = field(default_factory=list)
    scored: list[scores.Score] = field(default_factory=list)
    reviews: list[findings.Review] = field(default_factory=list)
    #: When each lost trace was last heard from, by its id.
    lost: dict[str, int] = field(default_factory=dict)
    rejected: Rejections = field(default_factory=Rejections)


async def load(body: bytes, store: Store, intake: Intake) -> tuple[Accepted, Accepted, Rejections]:
    """What became of the spans and the events, and the lines or spans that could not be read."""
    parsed = await intake.offload(partial(_parse, body, intake.masker))
    stored_spans = await intake.spans(b"".join(parsed.spans))
    await intake.logs(b"".join(parsed.logs))
    stored_events = await intake.events(parsed.events, watched=False)
    await store.write(partial(_store_rest, parsed=parsed))
    return stored_spans, stored_events, parsed.rejected


def _parse(body: bytes, masker: Masker) -> _Parsed:
    parsed, bad = _Parsed(), 0
    for number, text in enumerate(io.BytesIO(body.removeprefix(b"\xef\xbb\xbf")), 1):
        if not text.strip():
            continue
        try:
            line = jsonform.load(text)
            version = line.get("pilothouse_export") if isinstance(line, dict) else None
            if not (later := isinstance(version, int) and version > FORMAT):
                _take(line, parsed, masker)
        except _BAD_LINE as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            parsed.rejected.add(f"line {number}", shorten(reason, 300).rstrip("."))
            if (bad := bad + 1) > _MAX_BAD_LINES:
                raise BadRequest(f"Nothing was imported. {parsed.rejected.message}") from error
        else:
            if later:
                raise BadRequest("A later Pilothouse wrote this export. Upgrade to import it.")
    return parsed


def _take(line: Any, parsed: _Parsed, masker: Masker) -> None:
    match line:
        case {"resourceSpans": _}:
            parsed.spans.append(
                jsonform.convert(line, ExportTraceServiceRequest(), parsed.rejected)
            )
        case {"resourceLogs": _}:
            parsed.logs.append(jsonform.convert(line, ExportLogsServiceRequest(), parsed.rejected))
        case {"event": dict(event)}:
            parsed.events.append(event_from_json(event))
        case {"lost_trace": str(trace_id)}:
            parsed.lost[bytes.fromhex(trace_id).hex()] = int(line.get("heard_ns", 0)) % 2**63
        case {"control": {"message": message, "receipts": receipts} as control}:
            sent = _CONTROL.validate_json(orjson.dumps(message))
            times = int(control["created_ns"]) % 2**63, int(control["updated_ns"]) % 2**63
            said = [
                (str(r["run_id"]), ControlState(r["state"]), masker.text(r["detail"]))
                for r in receipts
            ]
            sealed, session_id = seal(sent, masker), str(control.get("session_id", ""))
            parsed.controls.append(_PastControl(sealed, sent.approval_id, times, said, session_id))
        case {"note": note}:
            parsed.written.append(notes.from_export(note, masker))
        case {"task_score": score}:
            parsed.scored.append(scores.from_export(score))
        case {"review": review}:
            parsed.reviews.append(findings.Review.from_export(review))
        case {"pilothouse_export": version}:
            if version != FORMAT:
                raise ValueError(f"pilothouse_export is {version!r}, not the number {FORMAT}")
        case _:
            raise ValueError("it holds no spans, log records, event, control, note or score")


def _store_rest(write: Write, parsed: _Parsed) -> None:
    ledger = Ledger(write)
    for trace_id, heard_ns in parsed.lost.items():
        earlier = (traces.c.id == trace_id, traces.c.heard_ns < heard_ns)
        write.db.execute(update(traces).where(*earlier).values(heard_ns=heard_ns))
    liveness.set_traces(write, ledger, parsed.lost, lost=True)
    ledger.save()
    for control in parsed.controls:
        _store_control(write, control)
    for score in parsed.scored:
        scores.save(write, score, replace=False)
    for session_id, note in parsed.written:
        if sessions.find(write.db, session_id):
            notes.add(write, session_id, note)
    for review in parsed.reviews:
        findings.restore(write, review)


def _store_control(write: Write, control: _PastControl) -> None:
    """It is history. No receipt is left open, so it is never sent to an agent."""
    key, sealed, session, rows = write.new_key(), control.sealed, 0, []
    for run_id, state, detail in control.receipts:
        said = (state, detail) if state.final else (ControlState.EXPIRED, RUN_ENDED)
        if not run_id and (named := sessions.find(write.db, control.session_id)):
            session = named.key
            rows.append((key, RELAY, *said, Stage.FINAL))
        elif run := runs.find(write.db, run_id):
            session = run.session
            rows.append((key, run.key, *said, Stage.FINAL))
    if not session or controls.find(write.db, session, sealed.id):
        return
    row = (key, sealed.id, session, *control.times, write.version, sealed.masked, None)
    ADD_CONTROL.run_many(write.db, [(*row, sealed.digest)])
    ADD_RECEIPT.run_many(write.db, rows)
    if control.approval_id and rows[0][2] is ControlState.APPLIED:
        answered = (approvals.c.id == control.approval_id, approvals.c.control.is_(None))
        write.db.execute(update(approvals).where(*answered).values(control=key))
