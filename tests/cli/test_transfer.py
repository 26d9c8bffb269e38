import gzip
import json
from pathlib import Path

import pytest

import pilothouse as library
from pilothouse.cli import files
from pilothouse.sinks import JSONLPersistenceSink
from tests.support.command import pilothouse
from tests.support.server import Server, session_path
from tests.support.traces import DIALECTS, FOLDER, bodies, expected, request, span

LOG = FOLDER.parent / "session_log.json"
CLAUDE = expected("claude-cli")["session_id"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def everything(server, session_id):
    detail = server.session(session_id)
    del detail["updated_ms"]
    spans = {
        s["span_id"]: server.span(session_id, s["span_id"], full=True)
        for s in server.spans(session_id)
    }
    controls = server.get(session_path(session_id, "/controls"))["items"]
    return detail, spans, server.events(session_id), controls


async def steered_run(server, session_id, journal):
    async def agent(prompt: str) -> str:
        control = server.control(
            server.wait_for_session(session_id, status="running")["id"], "steer", note="Be brief"
        )
        server.wait_for_receipt(control, "delivered")
        async with library.model_call("gpt-4o", input=prompt) as call:
            call.record(output="Bonjour", input_tokens=12, output_tokens=3)
        return "Bonjour"

    runner = library.wrap(agent, sinks=[JSONLPersistenceSink(journal)])
    library.observe(runner, server_addr=server.addr)
    assert (await runner.run("Say héllo", session_id=session_id)).success
    await runner.close()
    server.wait_for_session(session_id, status="completed", llm_calls=1)


async def test_sessions_round_trip_whole(server, tmp_path):
    own = "../a b/é?"
    await steered_run(server, own, tmp_path / "journal.jsonl")
    picture = {"session.id": own, "output.value": "data:image/png;base64," + "QUJD" * 50_000}
    server.send_traces(request(span(1, 0, picture)))
    server.send_traces(bodies("claude-cli")[0][0])
    server.send_traces(bodies("claude-cli", "logs")[0][0], path="/v1/logs")

    zipped, plain = tmp_path / "own.jsonl.gz", tmp_path / "claude.jsonl"
    pilothouse("export", own, "-o", zipped, server=server)
    plain.write_text(pilothouse("export", CLAUDE, server=server).stdout)
    assert zipped.stat().st_mode & 0o077 == 0
    with Server(tmp_path) as other:
        for _ in range(2):
            done = json.loads(pilothouse("import", zipped, plain, "--json", server=other).stdout)
            assert sorted(done["sessions"]) == sorted([own, CLAUDE])
            for session_id in (own, CLAUDE):
                assert everything(other, session_id) == everything(server, session_id)

        other.request("DELETE", session_path(own)).ok()
        with (tmp_path / "journal.jsonl").open("a") as journal:
            journal.write('{"runId":"cut short by a cra')
        pilothouse("import", tmp_path / "journal.jsonl", server=other)
        assert other.events(own) == server.events(own)


def test_a_failed_export_leaves_the_old_file(server, tmp_path):
    (target := tmp_path / "kept.jsonl").write_text("old")
    assert "'nope'" in pilothouse("export", "nope", "-o", target, server=server, status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_session_log(server):
    assert "3 spans" in pilothouse("import", LOG, server=server).stdout
    session = server.session("bench-run-7")
    assert (session["labels"]["benchmark_id"], session["status"]) == ("001-transfer", "completed")
    tools = [each for each in server.spans("bench-run-7") if each["kind"] == "tool"]
    assert [(t["name"], t["status"]) for t in tools] == [
        ("get_balance", "ok"),
        ("transfer", "error"),
    ]
    content = server.span("bench-run-7", tools[1]["span_id"])["content"]
    assert (content["arguments"], content["error"]["message"]) == (
        {"amount": 2000},
        "not enough funds",
    )


def test_every_dialect_through_the_server(tmp_path):
    with Server(tmp_path) as server:
        for dialect in DIALECTS:
            want = expected(dialect)
            lines = b"".join(
                line for path in sorted((FOLDER / dialect).glob("0*")) for line in read(path)
            )
            found = [
                server.session(id)
                for id in server.request("POST", "/api/v1/import", lines).ok()["sessions"]
            ]
            assert want["session_id"] in (None, found[0]["id"])
            for total in ("llm_calls", "input_tokens", "output_tokens"):
                assert sum(session[total] for session in found) == want[total], dialect
            service = found[0]["labels"]["service.name"]
            assert found[0]["agents"] == [name or service for name in want["agents"] or [None]]
            assert found[0]["tool_calls"] == len(want["tool_calls"] or ())
            for session in found:
                server.request("DELETE", session_path(session["id"])).ok()


def test_nothing_is_sent_if_a_file_is_unreadable(server, tmp_path):
    (good := tmp_path / "good.pb").write_bytes(
        request(span(9, 0, {"session.id": "unsent"}, trace_id=b"u" * 16))
    )
    (bad := tmp_path / "bad.json").write_text('{\n "tools": [,]}')
    assert (
        "bad.json, line 2, column 12"
        in pilothouse("import", good, bad, server=server, status=1).stderr
    )
    assert server.session("unsent") is None


def test_a_bad_span_is_reported_and_the_rest_kept(server, tmp_path):
    sound = span(1, 0, {"session.id": "partly"}, trace_id=b"p" * 16)
    (path := tmp_path / "spans.pb").write_bytes(request(sound, span(2, trace_id=b"short")))
    assert "trace id" in pilothouse("import", path, server=server, status=1).stderr
    assert server.session("partly")["span_count"] == 1


def read(path):
    return list(files.import_lines(Path(path), None, lambda position: None))


SAVED = {
    "bom.json": lambda text: text.encode("utf-8-sig"),
    "utf16.json": lambda text: text.encode("utf-16"),
    "crlf.json": lambda text: ("\n\n" + text).replace("\n", "\r\n\r\n").encode(),
    "line.jsonl": lambda text: ("\n" + json.dumps(json.loads(text)) + "\r\n \n").encode(),
    "list.json": lambda text: f"[{text}]".encode(),
    "zipped.json.gz": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("clean", [LOG, FOLDER / "vercel-ai-7" / "001.json"], ids=["log", "otlp"])
def test_files_as_people_save_them(tmp_path, clean, name):
    (saved := tmp_path / name).write_bytes(SAVED[name](clean.read_text()))
    assert read(saved) == read(clean)


def test_joined_files(tmp_path):
    (joined := tmp_path / "two.json").write_bytes(LOG.read_text().encode("utf-8-sig") * 2)
    assert read(joined) == read(LOG) * 2


def test_a_long_document_is_cut_between_spans(monkeypatch):
    def spans(lines):
        groups = (group for line in lines for group in json.loads(line)["resourceSpans"])
        return [
            (g["resource"], s) for g in groups for scope in g["scopeSpans"] for s in scope["spans"]
        ]

    whole = read(path := FOLDER / "vercel-ai-7" / "000.json")
    monkeypatch.setattr(files, "CHUNK_BYTES", 5000)
    assert len(read(path)) > 2
    assert spans(read(path)) == spans(whole)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'{"name": "x"}', "not a Pilothouse export"),
        (b'{"resourceSpans": []}\n\n{"tools": []}', "line 3: The session log has no session_id"),
        (b'{"runId": "r", "sequence": "n/a"}', "not an event"),
        ('{"tools": "é"}'.encode("cp1252"), "not UTF-8"),
        (b"[" * 100_000, "Can't read"),
    ],
    ids=range(5),
)
def test_an_unreadable_file_names_the_cause(tmp_path, data, cause):
    (path := tmp_path / "file.json").write_bytes(data)
    with pytest.raises(files.UnreadableFile, match=cause):
        read(path)
