"""Acknowledged means on disk, and what can't be stored is refused so that it is sent again."""

import contextlib
import http.client
import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.rpc.status_pb2 import Status
from websockets.sync.client import connect

from tests.server.agent import Agent
from tests.support.server import PROTOBUF, Server, session_path
from tests.support.traces import bodies, request, span
from tests.support.waiting import until


def batch(trace, size=200):
    attrs = [{"input.value": os.urandom(100).hex()} for _ in range(size)]
    return request(*(span(n, n // 2, each, trace_id=trace) for n, each in enumerate(attrs, 1)))


def post(server, body):
    return server.request("POST", "/v1/traces", body, {"Content-Type": PROTOBUF})


def test_kill_9_under_load_loses_no_acknowledged_span(server):
    acknowledged = []

    def send():
        with contextlib.suppress(OSError, http.client.HTTPException):
            while True:
                server.send_traces(batch(trace := os.urandom(16)))
                acknowledged.append(trace.hex())

    with ThreadPoolExecutor(3) as senders:
        sending = [senders.submit(send) for _ in range(3)]
        until(lambda: len(acknowledged) >= 20)
        server.kill()
    assert [each.result() for each in sending] == [None] * 3
    server.start()
    assert {len(server.spans(trace)) for trace in acknowledged} == {200}
    server.wait_until_indexed()
    assert set(acknowledged) <= {each["id"] for each in server.sessions(q="shop", limit=1000)}


@pytest.mark.one_database
@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_is_a_503_and_recovers(server, trace):
    def limit_files(size):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    server.send_traces(batch(trace, 100))
    with Agent(server, "s") as agent:
        agent.start()
        limit_files(4096)
        refused = post(server, body := batch(trace))
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        assert "can't be written" in Status.FromString(refused.body).message
        assert agent.batch(spans=body).HasField("retry_after")
        assert server.request("GET", "/readyz").status == 503
        assert server.session(trace.hex())["span_count"] == 100

        stop = server.request("POST", session_path("s", "/controls"), {"kind": "cancel"})
        assert "was sent" in stop.json()["detail"]
        assert agent.control()["kind"] == "cancel"
    limit_files(resource.RLIM_INFINITY)
    assert server.request("GET", "/readyz").status == 200
    assert post(server, body).status == 200
    assert len(server.spans(trace.hex())) == server.session(trace.hex())["span_count"] == 200
    server.wait_until_indexed()


def test_with_the_writer_stalled_spans_are_refused_and_cancel_still_arrives(server, trace):
    with Agent(server, "s") as agent, ThreadPoolExecutor() as pool:
        agent.start()
        with server.writes_blocked():
            refused = pool.submit(post, server, batch(trace))
            pool.submit(server.request, "POST", session_path("s", "/controls"), {"kind": "cancel"})
            assert agent.control()["kind"] == "cancel"
            assert refused.result().status == 503
    assert post(server, batch(trace)).status == 200


def test_a_session_survives_export_and_import_whole(server):
    for kind, path in (("", "/v1/traces"), ("logs", "/v1/logs")):
        for body, _ in bodies("claude-cli", kind):
            server.send_traces(body, path=path)
    name = server.sessions()[0]["id"]
    with Agent(server, name) as agent:
        agent.start()
        asked = agent.ask(arguments={"amount": 5})
        server.answer(asked, note="Fine").ok()
        agent.receipt(control := agent.control(), "applied")
        agent.emit(approval_resolved={"id": asked["id"], "decision": "approved", "note": "Fine"})
        agent.emit(run_completed={"output": "Booked"})
        server.wait_for_receipt(control | {"session_id": name})

    def everything():
        spans = sorted((server.span(name, row["span_id"]) for row in server.spans(name)), key=str)
        lists = [server.get(session_path(name, rest)) for rest in ("/events", "/controls")]
        detail = server.session(name) | {"updated_ms": 0}
        return detail, spans, lists, server.get("/api/v1/approvals")

    before, export = everything(), server.request("GET", session_path(name, "/export")).body
    server.request("DELETE", session_path(name)).ok()
    for _ in range(2):
        result = server.post("/api/v1/import", export + b"not json\n")
        assert (result["sessions"], result["events"], result["rejected"]) == ([name], 4, 1)
        assert everything() == before
    assert server.request("POST", "/api/v1/import", {"pilothouse_export": 2}).status == 400


def test_forwarding_outlasts_an_outage_and_a_crash(tmp_path, trace):
    backend = Server(tmp_path / "backend")
    with Server(tmp_path / "front", "--forward", backend.url) as front:
        front.send_traces(
            request(span(1, trace_id=trace, running=True), span(2, 1, trace_id=trace))
        )
        front.restart()
        with backend:
            backend.wait_for_session(trace.hex(), span_count=1)
            front.send_traces(request(span(1, trace_id=trace)))
            backend.wait_for_session(trace.hex(), span_count=2, status="completed")


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_stop_is_quiet_and_leaves_a_database_that_can_be_copied(server, how):
    viewing = connect(f"ws://{server.addr}/api/v1/live", proxy=None)
    with Agent(server, "s") as agent, viewing:
        agent.start()
        server.process.send_signal(how)
        server.process.wait(30)
    assert len(server.output.splitlines()) == 2, server.output
    assert not list(server.data.glob("*-wal"))
