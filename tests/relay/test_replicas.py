"""Two servers with accounts on one PostgreSQL. What one is told, the other obeys at once."""

import asyncio
import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import pilothouse
from pilothouse import RunStopped
from tests.support.accounts import calling, person, token
from tests.support.balancer import Balancer
from tests.support.relay import Sender, failure, message
from tests.support.server import Server
from tests.support.waiting import eventually, until


class Team:
    """`a` and `b` call as the admin. `via_a`, `via_b` and `boss` are one peer, by three ways in."""

    def __init__(self, stack, folder, url, peers):
        self.servers = [Server(folder / name, "--db", url) for name in "ab"]
        with ThreadPoolExecutor() as pool:
            list(pool.map(stack.enter_context, self.servers))
        self.admin = token(person(self.servers[0], "ada", "admin"), "tests", "admin")
        self.a, self.b = (calling(server, **self.admin.credentials) for server in self.servers)
        until(lambda: self.servers[1].request("GET", "/api/v1/peers").status == 401)
        Sender(self.a, "writer", "worker", f"{peers.url}/1.0/")
        balancer = stack.enter_context(Balancer(folder, *self.servers))
        self.boss = through(Sender(self.b, "boss", "orchestrator"), balancer)
        self.via_a, self.via_b = (through(self.boss, server) for server in self.servers)


def through(sender, server):
    (twin := copy.copy(sender)).relay = server
    return twin


@pytest.fixture(scope="module")
def team(tmp_path_factory, postgres, peers):
    with ExitStack() as stack:
        yield Team(stack, tmp_path_factory.mktemp("replicas"), postgres.database(), peers)


def calls(server, context):
    return [s["name"] for s in server.spans(context)] if server.session(context) else []


def test_a_peers_token_and_an_accounts_each_open_only_their_own_door(team):
    server, body = team.servers[0], {"id": "x", "role": "orchestrator"}
    assert server.request("POST", "/api/v1/peers", body).status == 401
    for path in ("/api/v1/peers", "/api/v1/sessions"):
        assert server.request("GET", path, None, team.boss.headers).status == 401
    call = {"id": 1, "method": "SendMessage", "params": {"message": message("hi")}}
    assert team.a.request("POST", "/a2a/writer", call).json()["error"]["code"] == -32012
    card = server.get("/a2a/writer/.well-known/agent-card.json")
    assert card["supportedInterfaces"][0]["url"] == f"{server.url}/a2a/writer"


def test_a_peer_is_known_and_revoked_everywhere_at_once(team, peers, context):
    for here, there in [(team.a, team.b), (team.b, team.a)] * 3:
        sender = through(Sender(here, context, "orchestrator"), there)
        assert there.request("POST", "/api/v1/peers", {"id": context, "role": "x"}).status == 409
        assert "task" in sender.send("writer", "hi")["result"]
        assert here.request("DELETE", f"/api/v1/peers/{context}").status == 204
        assert sender.post("writer", "GetTask", {"id": "t"}).status == 401

    with ThreadPoolExecutor() as pool:
        sender = through(Sender(team.a, context, "orchestrator"), team.b)
        waiting = pool.submit(sender.send, "writer", "wait", context)
        until(lambda: peers.agent.texts(context))
        team.a.request("DELETE", f"/api/v1/peers/{context}")
        assert failure(waiting.result()) == (-32013, None)
    peers.agent.release.add(context)


def test_a_task_is_its_senders_on_whichever_replica_comes_next(team, context):
    other = through(Sender(team.a, context, "orchestrator"), team.b)
    for _ in range(5):
        task = team.boss.send("writer", "ask", context)["result"]["task"]["id"]
        answer = team.boss.call("writer", "SendMessage", {"message": message("red", taskId=task)})
        assert "COMPLETED" in str(answer["result"])
        assert failure(other.call("writer", "GetTask", {"id": task})) == (-32001, None)
    for sender, count in ((team.via_a, 5), (team.via_b, 5), (other, 0)):
        page = sender.call("writer", "ListTasks", {"contextId": context})["result"]
        assert page["totalSize"] == count
    team.a.wait_for_session(context, span_count=25)


async def test_a_runs_pause_and_cancel_reach_both_and_cancel_once(team, peers, context, tmp_path):
    config = pilothouse.ClientConfig(team.a.addr, token=team.admin.token, spool_dir=tmp_path)
    with pilothouse.Client(config=config) as client, pytest.raises(RunStopped):
        async with pilothouse.watch("team", session_id=context, client=client):
            for sender in (team.via_a, team.via_b):
                sender.send("writer", "wait", context, wait=False)
            await eventually(lambda: (team.a.session(context) or {}).get("runs"))
            await asyncio.to_thread(team.a.wait_for_receipt, team.a.control(context, "pause"))
            held = asyncio.ensure_future(
                asyncio.to_thread(team.via_b.send, "writer", "held", context)
            )
            await eventually(lambda: calls(team.a, context).count("a2a.relay.forward") == 3)
            team.a.control(context, "cancel")
            await asyncio.Event().wait()
    assert failure(await held) == (-32013, None)
    await eventually(lambda: not team.a.sql(open_tasks(context)))
    await eventually(lambda: not team.a.sql("SELECT 1 FROM relay_cancels WHERE due_ns > 0"))
    assert calls(team.a, context).count("a2a.task.cancel") == 2
    assert peers.agent.texts(context) == ["wait", "wait"]


def open_tasks(context):
    return f"SELECT id FROM peer_tasks WHERE context_id = '{context}' AND state != 'canceled'"


def test_a_pause_and_a_task_outlive_the_replica_that_took_them(team, peers, context):
    """It comes last, since `a` stays dead."""
    team.via_a.send("writer", "wait", context, wait=False)
    until(lambda: team.a.session(context))
    assert team.a.control(context, "pause")["state"] == "applied"
    team.servers[0].kill()
    with ThreadPoolExecutor() as pool:
        held = pool.submit(team.boss.send, "writer", "held", context)
        until(lambda: calls(team.b, context).count("a2a.relay.forward") == 2)
        team.b.wait_for_receipt(team.b.control(context, "cancel"))
        assert failure(held.result()) == (-32013, None)
    assert (peers.agent.texts(context), peers.agent.cancelled.count(context)) == (["wait"], 1)
    assert "Traceback" not in team.servers[0].output + team.servers[1].output
