"""Workers and servers that die, and workers that talk out of turn."""

import asyncio
import json

import psutil
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from pilothouse.server.launches.record import Record
from tests.support.command import pilothouse
from tests.support.server import Server
from tests.support.waiting import until
from tests.team.rig import AGENTS, agents, ended, launch, lines, queue, request_of, task, worker

SECRET = "sk-proj-" + "a1B2c3D4e5F6g7H8" * 3


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("faults")) as running:
        yield running


def test_with_no_agent_a_launch_says_what_to_do(server):
    reply = server.request("POST", "/run_agent_stream", {"prompt": "Hello"})
    assert (reply.status, "--agent" in reply.json()["detail"]) == (409, True)
    reply = server.request("POST", "/api/v1/launches", {"prompt": "Hello"})
    assert (reply.status, "pilothouse worker" in reply.json()["detail"]) == (409, True)
    assert server.request("POST", "/api/v1/demo/start", {}).status == 404


def test_a_killed_workers_tasks_are_lost_and_follow_their_retries(server, tmp_path):
    once, twice, go = tmp_path / "once", tmp_path / "twice", tmp_path / "go"
    with worker(server, "--group", "desk"):
        no_retry = launch(server, f"pay {once} {go}", assignee="desk")
        one_retry = launch(server, f"pay {twice} {go}", assignee="desk", retries=1)
        until(lambda: lines(once) and lines(twice))
    assert "Lost: clerk" in ended(server, no_retry, "failed")["reason"]
    spans = server.spans(no_retry["session_id"])
    assert [(span["name"], span["status"]) for span in spans[1:]] == [
        ("clerk", "lost"),
        ("pay", "lost"),
    ]
    assert [work["status"] for work in agents(server)[0]["work"]] == ["lost", "lost"]
    go.touch()
    with worker(server, "--group", "desk"):
        request = request_of(server, one_retry)
        assert "Outcome unknown" in request["prompt"]
        assert lines(twice) == ["paid"]
        server.answer(request)
        ended(server, one_retry)
    assert (lines(once), lines(twice)) == (["paid"], ["paid", "paid"])


def test_only_the_connection_that_holds_an_attempt_can_end_it(server):
    def say(socket, type, **fields):
        work = json.dumps({"type": type, **fields}).encode()
        socket.send(AgentFrame(work=work).SerializeToString())

    def hear(socket):
        return json.loads(ServerFrame.FromString(socket.recv(30)).work)

    url = f"ws://{server.addr}/api/v1/agent"
    launched = launch(server, "Hello", assignee="flaky", retries=1)
    with connect(url, proxy=None) as first:
        say(first, "offer", name="flaky")
        stale = hear(first)
    with connect(url, proxy=None) as second:
        say(second, "offer", name="flaky")
        fresh = hear(second)
        say(second, "done", assignment=stale["id"], text="stale")
        call = stale["invocation"]
        say(second, "request", assignment=stale["id"], number=1, method="admit", call=call)
        assert hear(second)["raised"] == "cancelled"
        say(second, "done", assignment=fresh["id"], text="fresh")
        assert ended(server, launched)["output"] == "fresh"
        garbled = call | {"parent_id": "not hex"}
        say(second, "request", assignment=fresh["id"], number=2, method="ask", call=garbled)
        with pytest.raises(ConnectionClosed, match="versions"):
            hear(second)


def test_work_outlasts_kill_9_of_the_server(server, tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"
    with worker(server, "--slots", 2):
        tasks = [
            task("done", f"log {log} done\nsay kept"),
            task("cut", f"log {log} cut\nwait {go}", depends_on=["done"], retries=1),
        ]
        retried = launch(server, tasks=tasks)
        cut = launch(server, f"log {log} once\nwait {go}")
        until(lambda: len(lines(log)) == 3)
        queued = launch(server, f"log {log} {SECRET}")
        paused = launch(server, f"log {log} paused")
        server.wait_for_receipt(server.control(paused["session_id"], "pause"))
        assert SECRET not in json.dumps([queue(server), server.events(queued["session_id"])])
        server.kill()
        go.touch()
        server.start()
        assert "Lost: the server stopped" in ended(server, cut, "failed")["reason"]
        assert ended(server, retried)["output"] == "kept"
        ended(server, queued)
        assert server.session(paused["session_id"])["status"] == "paused"
        server.control(paused["session_id"], "resume")
        ended(server, paused)
    assert sorted(lines(log)) == ["cut", "cut", "done", "once", "paused", SECRET]
    assert SECRET not in server.output
    until(lambda: not server.sql("SELECT * FROM journal"))


def test_a_hosted_agent_ends_with_its_server_and_its_queue_waits(tmp_path):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    with Server(tmp_path, "--agent", f"{AGENTS}:clerk", "--slots", 1) as server:
        launch(server, f"log {tmp_path}/began\nwait {tmp_path}/never")
        queued = launch(server, "say later")
        until((tmp_path / "began").exists)
        server.stop()
        assert "Traceback" not in server.output
        server.start()
        assert ended(server, queued)["output"] == "later"
        children = psutil.Process(server.process.pid).children()
    assert children
    until(lambda: all(map(gone, children)))


def test_a_conversation_outlasts_a_restart_but_not_its_session(tmp_path):
    def say(words):
        return ended(server, launch(server, words, session_id="talk"))["output"]

    with Server(tmp_path, "--agent", f"{AGENTS}:clerk") as server:
        say(f"say {SECRET}")
        assert say(f"recall {tmp_path}/exact") == "[masked]"
        server.restart()
        say(f"recall {tmp_path}/stored")
        assert lines(tmp_path / "exact") == [SECRET]
        assert lines(tmp_path / "stored") == ["[masked]"] * 2
        server.request("DELETE", "/api/v1/sessions/talk").ok()
        assert say("say afresh") == "afresh"


async def test_nothing_passes_the_gate_once_the_journal_has_closed():
    record = Record(*[None] * 5)
    await record.close()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(record.durable(True), 0.01)


def test_an_agent_that_cannot_load_stops_the_start(tmp_path):
    options = ("--port", 0, "--data", tmp_path, "--agent", f"{AGENTS}:clerc")
    assert "Did you mean 'clerk'?" in pilothouse("serve", *options, status=1).stderr
