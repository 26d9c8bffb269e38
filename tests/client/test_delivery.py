"""Nothing is lost on the way to a real server, however the program or the server ends."""

import os
import signal
import subprocess
import sys
import uuid

import pytest

import pilothouse
from pilothouse.client import GRPCSink, outbox
from tests.client.test_faults import record
from tests.support.server import Server
from tests.support.waiting import free_port, until


@pytest.fixture
def session():
    return uuid.uuid4().hex


@pytest.fixture
def stopped(tmp_path):
    """A server that has not been started."""
    server = Server(tmp_path)
    yield server
    server.kill()


def launch(server, session, program):
    name, *arguments = program.split()
    command = [sys.executable, "-m", "tests.client.programs", name, server.addr, session]
    return subprocess.Popen([*command, *arguments], stderr=subprocess.PIPE, text=True)


def run(server, session, program):
    return launch(server, session, program).communicate()[1]


def statuses(server, session):
    return [span["status"] for span in server.spans(session)]


@pytest.mark.parametrize(
    "program",
    [
        "exits",
        "raises",
        "records_late",
        "records_at_exit",
        "forks early",
        "forks connected",
        "starts_processes fork",
        "starts_processes spawn",
        "uses_a_pool fork",
        "uses_a_pool forkserver",
        "uses_an_executor",
    ],
)
def test_a_program_that_never_closes_its_client_loses_nothing(shared_server, session, program):
    errors = run(shared_server, session, program)
    assert "Pilothouse" not in errors
    shared_server.wait_for_session(session, span_count=50)
    until(lambda: statuses(shared_server, session) == ["ok"] * 50)


def test_what_dead_processes_left_is_sent_by_the_next(stopped):
    for program in "exits", "is_killed":
        assert run(stopped, program, program).count("pilothouse serve") == 1
    run(stopped.start(), "next", "exits")
    for session in "exits", "is_killed", "next":
        stopped.wait_for_session(session, span_count=50)


def test_an_outage_of_30_000_spans_loses_none(stopped, connect):
    client = connect(stopped.start().addr)
    record(client, *map(str, range(2_000)), size=100)
    until(lambda: stopped.session("s1"))
    stopped.kill()
    record(client, *map(str, range(30_000)), size=100)
    stopped.start()
    stopped.wait_for_session("s1", span_count=32_000, dropped=0, timeout=90)


def test_an_unpaced_burst_of_100_000_loses_none(shared_server, session):
    assert run(shared_server, session, "bursts 100000") == ""
    run(shared_server, "after", "exits")  # on a slow machine, the first ran out of time at exit
    shared_server.wait_for_session(session, span_count=100_000, dropped=0)


def test_drops_are_shown(stopped, connect, monkeypatch):
    monkeypatch.setattr(outbox, "MEMORY_BYTES", 0)
    client = connect(stopped.addr, spool_limit=20_000)
    for number in range(20):
        record(client, str(number), size=2_000)
        client.flush(timeout=0)
    stopped.start()
    assert client.flush(30)
    assert client.dropped > 0
    shown = stopped.wait_for_session("s1", dropped=client.dropped)
    assert shown["span_count"] + shown["dropped"] >= 20


def test_a_hung_call_shows_is_lost_when_frozen_and_recovers(shared_server, session):
    agent = launch(shared_server, session, "hangs")
    try:
        shared_server.wait_for_session(session, status="running", span_count=2)
        assert statuses(shared_server, session) == ["running"] * 2
        os.kill(agent.pid, signal.SIGSTOP)
        shared_server.wait_for_session(session, status="lost")
        until(lambda: statuses(shared_server, session) == ["lost"] * 2)
        os.kill(agent.pid, signal.SIGCONT)
        shared_server.wait_for_session(session, status="running")
        until(lambda: statuses(shared_server, session) == ["running"] * 2)
    finally:
        agent.kill()
        agent.communicate()


def test_a_run_can_be_steered_after_the_server_restarts(server, connect):
    with pilothouse.watch("job", client=connect(server.addr)):
        until(lambda: (server.session("s1") or {}).get("runs"))
        server.restart()
        steer = server.control("s1", "steer", note="shorter")
        server.wait_for_receipt(steer, "delivered")
        with pilothouse.model_call("m") as call:
            assert len(call.guidance) == 1
    server.wait_for_receipt(steer, "applied")
    server.wait_for_session("s1", status="completed")


def test_records_up_to_and_past_the_size_limit_are_stored(shared_server, connect, session):
    client = connect(shared_server.addr, session)
    for name, size in ("large", 20 * 2**20), ("huge", 70 * 2**20):
        with client.span(name) as span:
            span.record(output="x" * size)
    assert client.flush(90)
    shared_server.wait_for_session(session, span_count=2, dropped=0)


async def test_grpc_carries_spans_events_and_controls_across_a_late_start(tmp_path, caplog):
    port = free_port()
    server = Server(tmp_path, "--grpc-port", port)

    def agent(prompt):
        until(lambda: f"pilothouse serve --grpc-port {port}" in caplog.text)
        server.start().wait_for_session("s1", status="running")
        steers.append(server.control("s1", "steer", note="shorter"))
        server.wait_for_receipt(steers[0], "delivered")
        with pilothouse.model_call("m") as call:
            return call.guidance[0]

    steers = []
    try:
        sink = GRPCSink(f"127.0.0.1:{port}")
        outcome = await pilothouse.run(agent, "go", session_id="s1", sinks=[sink])
        assert "shorter" in outcome.output
        server.wait_for_session("s1", status="completed", llm_calls=1)
        server.wait_for_receipt(steers[0], "applied")
    finally:
        server.kill()
