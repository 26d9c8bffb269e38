"""Who may connect, what reaches the disk, and what leaves it."""

import os
import subprocess
import sys
import time

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pilothouse.server.console import STATIC
from tests.server.agent import Agent, on_disk
from tests.support.server import Server, session_path
from tests.support.traces import request, span
from tests.support.waiting import until

KEY = "sk-ant-api03-" + "Zx9Q" * 24


def turn(session_id, text, **options):
    attrs = {"session.id": session_id, "input.value": text}
    return span(1, 0, attrs, trace_id=os.urandom(16), **options)


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]", 200), ("rebound.test", 403), ("127.0.0.1.rebound.test", 403)],
)
def test_only_loopback_names_are_answered(shared, host, status):
    assert shared.request("GET", "/api/v1/stats", headers={"Host": host}).status == status


@pytest.mark.parametrize("origin", ["https://elsewhere.test", "null", "http://127.0.0.1:1"])
def test_other_origins_can_neither_write_nor_open_sockets(shared, origin):
    assert shared.request("DELETE", session_path("x"), headers={"Origin": origin}).status == 403
    assert shared.request("DELETE", session_path("x"), headers={"Origin": shared.url}).status == 404
    for path in ("agent", "live"):
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"ws://{shared.addr}/api/v1/{path}", origin=origin, proxy=None)


def test_the_console_answers_for_its_pages_and_nothing_else(shared):
    page = shared.request("GET", "/sessions/a%2Fb.c")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    index = STATIC / "index.html"
    assert page.body == index.read_bytes() if index.exists() else b"not built" in page.body
    for path in ("/api/v1/nothing", "/assets/../../app.py", "/assets/%2e%2e/%2e%2e/app.py"):
        assert shared.request("GET", path).status == 404
    assert b"pilothouse_spans " in shared.request("GET", "/metrics").body
    assert "/api/v1/sessions/{session_id}/timeline" in shared.get("/openapi.json")["paths"]
    assert shared.request("POST", session_path("x", "/controls"), ["x" * 2**23]).status == 413


@pytest.mark.one_database
def test_it_refuses_to_start_in_one_line(shared, tmp_path):
    (tmp_path / "file").touch()
    for options, cause in [
        (["--port", shared.port, "--data", tmp_path], f"Port {shared.port} is in use"),
        (["--port", 0, "--data", tmp_path / "file" / "data"], "Can't write to the data folder"),
        (["--port", 0, "--data", shared.data], "Another Pilothouse server"),
        (["--port", 0, "--data", tmp_path, "--max-age", "6M"], "--max-age takes"),
    ]:
        command = [sys.executable, "-m", "pilothouse", "serve", *map(str, options)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
        assert cause in done.stderr


def test_secrets_are_masked_on_every_way_in(tmp_path):
    text = f"key {KEY} for ACME-1234"
    with Server(tmp_path, "--mask", r"ACME-\d+") as server, Agent(server, "s") as agent:
        server.send_traces(request(turn("s", text, error=text), resource={"key": text}))
        agent.batch(agent.event(run_started={"input": text}), spans=request(turn("s", text)))
        agent.ask(arguments={"key": text})
        line = {"event": {"runId": "old", "sessionId": "s", "runStarted": {"input": text}}}
        assert server.post("/api/v1/import", line)["events"] == 1
        server.wait_until_indexed()
        export = server.request("GET", session_path("s", "/export")).body.decode()
        assert "key [masked] for [masked]" in export
        for secret in (KEY, "ACME-1234", KEY[-40:].lower()):
            assert (on_disk(server, secret), server.sessions(q=secret)) == ([], [])
            assert secret not in export
        assert server.db or (server.data / "pilothouse.db").stat().st_mode & 0o077 == 0


def test_content_capture_can_be_turned_off(tmp_path):
    with Server(tmp_path, "--no-content") as server, Agent(server, "s") as agent:
        agent.batch(agent.event(run_started={"input": "zebra"}), spans=request(turn("s", "zebra")))
        server.wait_until_indexed()
        assert (server.session("s")["span_count"], on_disk(server, "zebra")) == (1, [])


def test_deleting_a_session_takes_its_content_off_the_disk_and_leaves_the_rest(server):
    started = turn("doomed", "quokka", running=True)
    server.send_traces(request(turn("kept", "wombat"), started, turn("kept", "numbat")))
    image = "data:image/png;base64," + "quokka" * 20_000
    ended = span(1, 0, {"session.id": "doomed", "output.value": image}, trace_id=started.trace_id)
    with Agent(server, "doomed") as agent:
        agent.batch(agent.event(run_started={"input": "quokka"}), spans=request(ended))
        server.control("doomed", "steer", note="quokka")
        agent.ask(arguments={"animal": "quokka"})
        assert server.request("DELETE", session_path("doomed")).status == 409
        agent.emit(run_completed={})
    server.wait_until_indexed()
    index = "search_1" if server.db else "pilothouse.db.search-wal"
    assert {"a block", index} <= set(on_disk(server, "quokka"))

    assert server.request("DELETE", session_path("doomed")).status == 204
    assert on_disk(server, "quokka") == on_disk(server, "doomed") == []
    assert [session["id"] for session in server.sessions(q="numbat wombat")] == ["kept"]
    traces = server.get(session_path("kept", "/timeline"))["trace_ids"].values()
    kept = [server.span("kept", f"{1:016x}", trace_id=each)["attributes"] for each in traces]
    assert {attributes["input.value"] for attributes in kept} == {"wombat", "numbat"}


def test_retention_by_age_and_by_size(server):
    with Agent(server, "live") as agent:
        agent.start()
    for number in range(10):
        server.send_traces(request(*(turn(f"s{number}", os.urandom(500).hex()) for _ in range(99))))
    server.wait_until_indexed()
    limit = server.get("/api/v1/server")["storage_bytes"] // 2
    server.kill()
    week_ago = time.time_ns() - 7 * 86_400 * 10**9
    server.sql(f"UPDATE sessions SET updated_ns = {week_ago} WHERE id IN ('live', 's8')")
    server.options = ["--max-age", "6d", "--max-size", f"{limit / 1000}kB"]
    server.start()
    until(lambda: server.get("/api/v1/server")["storage_bytes"] <= limit)
    left = {session["id"] for session in server.sessions()}
    assert {"live", "s9", "s7"} <= left <= {"live", "s9", "s7", "s6", "s5", "s4"}
