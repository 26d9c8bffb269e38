"""Launched work on several replicas. The first to start owns it."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import pilothouse
from tests.support.balancer import Balancer
from tests.support.server import Server
from tests.support.waiting import until
from tests.team.rig import AGENTS, agents, ended, launch, lines, queue, request_of, task, worker

pytestmark = pytest.mark.one_database


@contextmanager
def replicas(folder, url, *options):
    """One for each list of options."""
    servers = [Server(folder / str(n), "--db", url, *each) for n, each in enumerate(options)]
    with ExitStack() as stack, ThreadPoolExecutor() as starting:
        stack.enter_context(servers[0])
        list(starting.map(stack.enter_context, servers[1:]))
        yield servers
        assert not [server for server in servers if "Traceback" in server.output]


END_CONNECTIONS = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND pid <> pg_backend_pid()"
)


def launch_once(server, key, **order):
    return server.request("POST", "/api/v1/launches", order, {"Idempotency-Key": key}).ok()


@pytest.fixture(scope="module")
def trio(tmp_path_factory, postgres):
    hosting = ["--agent", f"{AGENTS}:clerk", "--slots", 1]
    with replicas(tmp_path_factory.mktemp("trio"), postgres.database(), [], hosting, []) as servers:
        until(lambda: agents(servers[0]))
        yield servers


def test_a_worker_on_one_serves_a_launch_on_another_steered_from_a_third(trio, tmp_path):
    owner, _, other = trio
    go = tmp_path / "go"
    launched = launch(other, f"log {tmp_path}/began\nwait {go}\nthink\nsay \N{ANCHOR}")
    until((tmp_path / "began").exists)
    steer = owner.control(launched["session_id"], "steer", note="Be brief")
    owner.wait_for_receipt(steer, "delivered")
    go.touch()
    output = ended(other, launched)["output"]
    assert ("Be brief" in output, output[-1]) == (True, "\N{ANCHOR}")
    until(lambda: not owner.sql("SELECT * FROM letters"))


def test_every_replica_gives_the_same_queue_agents_and_refusals(trio, tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"
    launch(trio[2], f"log {log} first\nwait {go}")
    until(log.exists)
    waiting = [launch(server, f"log {log} {n}", priority=n) for n, server in enumerate(trio)]
    path = f"/api/v1/queue/{waiting[0]['run_id']}"
    trio[2].request("PATCH", f"{path}/t1", {"priority": 9}).ok()
    with pilothouse.watch("its own work", server_addr=trio[2].addr):
        for server in trio:
            until(lambda: sum(len(each["work"]) for each in agents(server)) == 2)  # noqa: B023
            assert (agents(server), queue(server)) == (agents(trio[2]), queue(trio[2]))
            assert server.request("PATCH", f"{path}/t2", {"priority": 1}).status == 404
            circular = {"tasks": [task("a", depends_on=["a"])]}
            assert server.request("POST", "/api/v1/launches", circular).status == 422
    go.touch()
    ended(trio[1], waiting[1])
    assert lines(log) == ["first", "0", "2", "1"]


def test_the_four_routes_need_no_sticky_session(trio, tmp_path):
    with Balancer(tmp_path, *trio) as balancer:
        for word in "one", "two":
            balancer.post("/run_agent_stream", {"prompt": "ask Search"})
            until(lambda: balancer.get("/agent_status")["human_feedback_requested"])
            assert {server.get("/agent_status")["current_agent"] for server in trio} == {"Search"}
            balancer.post("/resolve_feedback", {"agent": "Search", "feedback": word})
            until(lambda: not balancer.get("/agent_status")["task_active"])
            for server in trio:
                assert server.get("/last_task_results")[0]["message"] == f"heard {word}"


def test_a_launch_that_is_sent_again_with_its_key_runs_once(trio, tmp_path):
    prompt = f"log {tmp_path}/log ran"
    with ThreadPoolExecutor() as senders:
        first, *rest = senders.map(lambda server: launch_once(server, "k", prompt=prompt), trio * 2)
    ended(trio[0], first)
    assert [*rest, launch_once(trio[1], "k", prompt=prompt)] == [first] * 6
    ended(trio[0], launch_once(trio[1], "another", prompt=prompt))
    assert lines(tmp_path / "log") == ["ran", "ran"]


def test_work_carries_on_through_a_crash_of_postgresql(tmp_path, own_postgres):
    log, go = tmp_path / "log", tmp_path / "go"
    with (
        replicas(tmp_path, own_postgres.database(), [], []) as (owner, other),
        worker(other, "--slots", 2),
    ):
        running = launch(other, f"log {log} running\nwait {go}")
        asking = launch(owner, "ask Search")
        request = request_of(other, asking)
        queued = launch(other, f"log {log} queued")
        own_postgres.crash()
        go.touch()
        for server in owner, other:
            assert server.request("POST", "/api/v1/launches", {"prompt": "say no"}).status == 503
        own_postgres.start()
        for server in owner, other:
            until(lambda: server.request("GET", "/readyz").status == 200)  # noqa: B023
        other.answer(request, answer="yes").ok()
        assert ended(other, asking)["output"] == "heard yes"
        ended(other, running)
        ended(other, queued)
        assert (lines(log), len(owner.sessions())) == (["running", "queued"], 3)

        cut = launch(owner, f"log {log} cut\nwait {tmp_path}/never")
        until(lambda: "cut" in lines(log))
        other.kill()
        assert "Lost: clerk" in ended(owner, cut, "failed")["reason"]


def test_work_carries_on_when_postgresql_is_back_before_anyone_has_noticed(tmp_path, postgres_url):
    log, go = tmp_path / "log", tmp_path / "go"
    with replicas(tmp_path, postgres_url, [], []) as (owner, other), worker(other):
        running = launch(other, f"log {log} running\nwait {go}")
        until(lambda: lines(log))
        for _ in range(2):
            owner.sql(END_CONNECTIONS)
            time.sleep(1.4)
        go.touch()
        ended(other, running)


def test_another_takes_over_from_an_owner_that_freezes_or_is_killed(tmp_path, postgres_url):
    log, go = tmp_path / "log", tmp_path / "go"
    with (
        replicas(tmp_path, postgres_url, [], []) as (first, second),
        worker(first, "--name", "near", "--slots", 2),
    ):
        once = launch(second, f"log {log} once\nwait {go}\npay {log}", assignee="near")
        again = launch(second, f"log {log} again\nwait {go}", assignee="near", retries=1)
        until(lambda: len(lines(log)) == 2)
        queued = launch(second, f"log {log} queued", assignee="near")
        parked = launch(first, f"log {log} parked", assignee="nobody")

        # PostgreSQL would end the frozen one's session by itself, after 10 s.
        first.process.send_signal(signal.SIGSTOP)
        first.sql(END_CONNECTIONS)
        until(lambda: first.sql("SELECT * FROM counters WHERE name = 'dispatcher' AND value = 2"))
        go.touch()
        first.process.send_signal(signal.SIGCONT)
        assert "Lost: the server stopped" in ended(second, once, "failed")["reason"]
        ended(second, again)
        ended(second, queued)
        assert sorted(lines(log)) == ["again", "again", "once", "queued"]

        log.unlink()
        cut = launch(first, f"log {log} cut\nwait {tmp_path}/never", assignee="near")
        until(log.exists)
        second.kill()
        during = launch(first, f"log {log} during", assignee="near")
        first.request("PATCH", f"/api/v1/queue/{parked['run_id']}/t1", {"assignee": "near"}).ok()
        assert "Lost: the server stopped" in ended(first, cut, "failed")["reason"]
        ended(first, during)
        ended(first, parked)
        assert sorted(lines(log)) == ["cut", "during", "parked"]
