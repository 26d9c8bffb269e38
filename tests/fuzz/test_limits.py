"""Input that would take all of memory or time is refused, and edge cases lose nothing."""

import asyncio
import gzip
from contextlib import closing

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from pilothouse import wrap
from pilothouse.cli import files
from pilothouse.drift import Profile
from pilothouse.ingest.intake import Intake
from pilothouse.ingest.upkeep.strays import Strays
from pilothouse.model.errors import JournalError, UsageError
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.sinks import JSONLPersistenceSink, replay_from_jsonl
from pilothouse.store.location import locate
from pilothouse.store.store import Store
from pilothouse.workers.planfile import read_order
from tests.fuzz import odd
from tests.fuzz.decoders import journal, saved
from tests.fuzz.health import look_at
from tests.server.agent import Agent
from tests.support import traces
from tests.support.activity import turn
from tests.support.server import PROTOBUF, Server


def doubling(levels):
    return f"&a{levels} [{doubling(levels - 1)}, *a{levels - 1}]" if levels else "&a0 [x]"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"tasks: [{doubling(40)}]", "aliases"),
        ("tasks: &t [*t]", "aliases"),
        (f"tasks: [&t {{id: a, description: {'x' * 9000}}}{', *t' * 1000}]", "aliases"),
        ("prompt: !!bool maybe", "tag"),
    ],
    ids=["doubling", "circle", "long", "tag"],
)
def test_plan_files(text, message):
    with saved(text.encode()) as path, pytest.raises(UsageError, match=message):
        read_order(path)


@pytest.mark.parametrize("digits", [500, 5000])
def test_a_profile_with_a_huge_number(digits):
    with pytest.raises(UsageError):
        Profile.from_json(f'{{"version": 1, "waste": {"9" * digits}}}')


@pytest.mark.parametrize("opening", [b"", b"{\n"])
def test_a_gzipped_file_is_not_unpacked_past_the_limit(opening, monkeypatch):
    monkeypatch.setattr(files, "MAX_DOCUMENT", 2**16)
    bomb = gzip.compress(opening) + gzip.compress(b" " * 2**20) * 4000
    with saved(bomb, "a.json.gz") as path, pytest.raises(files.UnreadableFile, match="limit"):
        list(files.import_lines(path, None, int))


@pytest.mark.parametrize("path", ["/v1/traces", "/v1/logs", "/api/v1/import"])
def test_a_gzipped_request_is_not_unpacked_past_the_limit(target, path):
    headers = {"Content-Type": PROTOBUF, "Content-Encoding": "gzip"}
    assert target.request("POST", path, gzip.compress(bytes(2**20)) * 4000, headers).status == 413


@pytest.mark.parametrize("depth", [200, 900, 100_000])
def test_deep_json(target, depth):
    deep = '{"a":' * depth + "1" + "}" * depth
    with Agent(target, f"deep {depth}") as agent:
        agent.start()
        answer = f'{{"decision": "approve", "arguments": {deep}}}'
        control = f'{{"control": {{"message": {deep}, "receipts": []}}}}'
        for path, body in {
            "/v1/traces": f'{{"resourceSpans": [{{"schemaUrl": {deep}}}]}}',
            "/api/v1/import": f'{{"note": {deep}}}\n{control}',
            "/api/v1/launches": f'{{"tasks": [[{deep}]]}}',
            f"/api/v1/approvals/{agent.ask()['id']}": answer,
        }.items():
            reply = target.request("POST", path, body, {"Content-Type": "application/json"})
            assert reply.status < 500, path
    look_at(target, agent.session_id)


def test_an_imported_control_with_a_wrong_type_is_left_out(target):
    line = b'{"control": {"message": {"kind": "pause", "interrupt": "?"}, "receipts": [], %b}}'
    reply = target.request("POST", "/api/v1/import", line % b'"created_ns": 1, "updated_ns": 1')
    assert "interrupt" in reply.ok()["message"]


def test_an_import_of_another_kind_of_file_stops_early(target):
    reply = target.request("POST", "/api/v1/import", b"a,b\n" * 2_000_000)
    assert reply.status == 400
    assert "Nothing was imported. Rejected 'line 1'" in reply.json()["detail"]


@pytest.mark.parametrize(
    "start", ["nul\0", "x" * 3000, odd.NOISE[:1000]], ids=["nul", "long", "wide"]
)
def test_odd_session_ids_stay_apart_and_can_be_looked_up(target, start):
    for end in ("\0", "\ufffd"):
        target.send_traces(turn("a", session=start + end))
        with Agent(target, start + end) as agent:
            agent.start()
    for end in ("\0", "\ufffd"):
        session = target.session(start + end)
        assert (session["span_count"], len(session["runs"])) == (2, 1)
        assert target.session(session["id"])["id"] == session["id"]


async def log_and_wait(place, requests):
    """Each request of logs is followed by one step."""
    with closing(Store(place)) as store, closing(Intake(store, Masker(), Prices())) as intake:
        strays = Strays(store, intake)
        for request in requests:
            await intake.logs(request)
            await strays.step()


def test_log_records_whose_span_never_comes_are_put_in_a_session(tmp_path):
    def said(trace_id, session_id):
        fields = {"event.name": "gen_ai.user.message", "session.id": session_id, "content": "Ahoy"}
        ids = {"trace_id": trace_id, "span_id": (1).to_bytes(8)}
        scope = {"log_records": [ids | {"attributes": traces.attributes(fields)}]}
        return ExportLogsServiceRequest(resource_logs=[{"scope_logs": [scope]}]).SerializeToString()

    server = Server(tmp_path)
    asyncio.run(
        log_and_wait(
            locate(server.db) if server.db else server.data / "pilothouse.db",
            [said(traces.TRACE, "old"), said(b"n" * 16, "new")],
        )
    )
    with server:
        assert [session["id"] for session in server.sessions()] == ["old"]
        assert "Ahoy" in str(server.span("old", f"{1:016}")["content"])
        real = traces.span(
            1, 0, {"session.id": "old", "gen_ai.operation.name": "chat"}, name="real"
        )
        server.send_traces(traces.request(real))
        assert [(s["name"], s["status"]) for s in server.spans("old")] == [("real", "ok")]


def test_a_journal_saved_with_bare_carriage_returns_is_not_taken_for_a_torn_line():
    with saved(data := journal().replace(b"\n", b"\r")) as path:
        with pytest.raises(JournalError, match="line 1"):
            replay_from_jsonl(path)
        wrap(str.upper, sinks=[JSONLPersistenceSink(path)]).run_sync("again")
        assert path.read_bytes().startswith(data)
