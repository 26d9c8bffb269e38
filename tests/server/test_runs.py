"""Events, controls and requests, as the agent socket and the routes see them."""

import getpass
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.server.agent import Agent, on_disk
from tests.support.server import session_path
from tests.support.traces import START, request, span
from tests.support.waiting import until

KEY = "sk-ant-api03-" + "Zx9Q" * 24


@pytest.fixture
def agent(shared, name):
    with Agent(shared, name) as started:
        started.start()
        yield started


def post_control(server, session_id, **body):
    return server.request("POST", session_path(session_id, "/controls"), body)


def state_of(server, asked):
    return server.get(f"/api/v1/approvals/{asked['id']}")["state"]


def test_events_fold_by_sequence_whatever_order_they_come_in(shared, name):
    edge = {"from_task_id": "a", "to_task_id": "b"}
    with Agent(shared, name) as agent:
        events = [
            agent.event(run_started={"input": "Write it", "labels": {"customer": "7"}}),
            agent.event(
                plan_submitted={"plan": {"tasks": [{"id": "a"}, {"id": "b"}], "edges": [edge]}}
            ),
            agent.event(task_started={"task_id": "a", "agent": "writer"}),
            agent.event(approval_requested={"id": name, "kind": "tool"}),
            agent.event(approval_resolved={"id": name, "decision": "rejected", "author": "ann"}),
            agent.event(task_failed={"task_id": "a", "reason": "refused"}),
            agent.event(run_aborted={"cause": "task_failed", "reason": "a failed"}),
        ]
        for index in (3, 6, 0, 5, 3, 2, 4, 1, 6):
            agent.batch(events[index])
    session = shared.session(name)
    assert (session["title"], session["status"]) == ("Write it", "failed")
    assert (session["labels"], session["pending_approvals"]) == ({"customer": "7"}, 0)
    a, b = session["runs"][0]["plan"]["tasks"]
    assert (a["status"], a["reason"], b["depends_on"]) == ("failed", "refused", ["a"])
    times = [events[index].time_unix_nano / 1e6 for index in (2, 5)]
    assert a["attempts"] == [{"agent": "writer", "started_ms": times[0], "ended_ms": times[1]}]
    assert [event["sequence"] for event in shared.events(name)] == list(range(7))
    assert state_of(shared, {"id": name}) == "rejected"


def test_a_receipt_moves_forward_only(shared, agent, name):
    control = shared.control(name, "steer", note="Turn left", author="mallory")
    assert (control["state"], control["author"]) == ("queued", getpass.getuser())
    got = agent.control()
    assert (got["note"], got["run_id"], got["id"]) == ("Turn left", agent.run_id, control["id"])
    for state in ("delivered", "applied"):
        agent.receipt(control, state)
        shared.wait_for_receipt(control, state)
    agent.receipt(control, "delivered")
    agent.emit(run_completed={})
    assert shared.receipt(control)["state"] == "applied"


def test_a_control_id_is_for_one_control(shared, agent, name):
    for _ in range(2):
        shared.control(name, "steer", id=name, note="Left")
    assert post_control(shared, name, kind="steer", id=name, note="Right").status == 409
    shared.control(name, "pause")
    assert [agent.control()["kind"] for _ in range(2)] == ["steer", "pause"]


def test_the_runs_own_receipt_outranks_the_servers_guess(shared, agent, name):
    control = shared.control(name, "cancel")
    agent.emit(run_aborted={"cause": "cancelled"})
    shared.wait_for_receipt(control, "expired")
    agent.receipt(control, "applied")
    shared.wait_for_receipt(control, "applied")
    assert post_control(shared, name, kind="pause").status == 409


def test_a_control_goes_to_every_live_run_or_to_the_one_named(shared, agent, name):
    with Agent(shared, name) as other:
        other.start()
        shared.control(name, "resume", run_id=other.run_id)
        both = shared.control(name, "pause")
        assert [agent.control()["kind"], other.control()["kind"]] == ["pause", "resume"]
        agent.receipt(both, "applied")
        other.receipt(both, "delivered")
        shared.wait_for_receipt(both, "delivered")
    assert post_control(shared, name, kind="pause", run_id="nobody").status == 404


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"kind": "steer", "note": " "}, "not empty"),
        ({"kind": "steer", "note": "é" * 4097}, "8 KiB"),
        ({"kind": "rewind_to"}, "task_id"),
        ({"kind": "approve"}, "kind"),
    ],
)
def test_a_bad_control_is_refused_with_its_cause(shared, agent, name, body, cause):
    reply = post_control(shared, name, **body)
    assert reply.status == 422
    assert cause in reply.json()["detail"]


def test_a_secret_in_a_steer_reaches_the_agent_and_does_not_last(shared, agent, name):
    control = shared.control(name, "steer", note=f"Use {KEY}")
    assert (control["note"], agent.control()["note"]) == ("Use [masked]", f"Use {KEY}")
    agent.receipt(control, "applied")
    shared.wait_for_receipt(control)
    with Agent(shared, f"{name}-done") as other:  # A deletion empties the write-ahead log.
        other.emit(run_completed={})
    shared.request("DELETE", session_path(f"{name}-done")).ok()
    assert on_disk(shared, KEY) == []


def test_the_first_answer_stands_through_a_crash(server):
    with Agent(server, "s") as agent:
        agent.start()
        asked = agent.ask(arguments={"to": "bob", "amount": 5})
    server.restart()
    [shown] = server.approvals()
    assert (shown["session_id"], shown["arguments"]) == ("s", {"to": "bob", "amount": 5})
    assert server.answer(asked, arguments={"to": "bob", "amount": 3}).ok()["state"] == "answered"
    server.restart()
    assert server.approvals() == []
    assert server.answer(asked, arguments={"amount": 3}).status == 200
    assert server.answer(asked).status == server.answer(asked, "reject").status == 409
    for _ in range(2):  # It comes on each connection until it has a receipt.
        with agent:
            got = agent.control()
            assert (got["kind"], got["arguments"]) == ("approve", {"amount": 3})
    assert len(server.get(session_path("s", "/controls"))["items"]) == 1


def test_an_answer_that_the_run_refuses_reopens_its_request(shared, agent):
    asked = agent.ask()
    shared.answer(asked).ok()
    agent.receipt(agent.control(), "failed")
    until(lambda: state_of(shared, asked) == "pending")
    assert shared.answer(asked, "reject").status == 200


def test_a_late_answer_is_refused(shared, agent, name):
    overdue, voided = agent.ask(expires_unix_nano=time.time_ns()), agent.ask()
    assert shared.answer(overdue).status == 409
    agent.emit(run_resumed={})
    withdrawn = agent.ask()
    assert shared.answer(voided).status == 409
    agent.emit(run_completed={})
    assert shared.answer(withdrawn).status == 409
    assert shared.approvals(session_id=name) == []
    assert shared.answer({"id": "nothing"}).status == 404


def test_terms_are_checked_against_the_request(shared, agent):
    call = agent.ask(arguments={"amount": 5})
    budget = agent.ask("budget", {"resource": "tokens", "used": 9, "limit": 9})
    assert "Did you mean 'amount'?" in shared.answer(call, arguments={"amont": 1}).json()["detail"]
    for asked, terms in [(call, {"args": {}}), (call, {"top_up": 5}), (budget, {"top_up": -1})]:
        assert shared.answer(asked, **terms).status == 422
    shared.answer(budget, top_up=500).ok()
    assert agent.control()["top_up"] == {"tokens": 500}


def test_an_edit_neither_sends_a_mask_nor_keeps_a_secret(shared, agent, name):
    asked = agent.ask(arguments={"headers": {"key": KEY, "tries": 1}, "password": "old"})
    refused = shared.answer(asked, arguments={"headers": {"key": "[masked]", "tries": 2}})
    assert (refused.status, "'headers'" in refused.json()["detail"]) == (422, True)
    shared.answer(asked, arguments={"password": "open sesame"}).ok()
    assert agent.control()["arguments"] == {"password": "open sesame"}
    assert b"sesame" not in shared.request("GET", session_path(name, "/export")).body


def test_what_can_never_be_stored_is_said_so(shared, agent):
    assert "protobuf" in agent.batch(spans=b"\xff").rejected
    nameless = agent.event(run_paused={})
    nameless.run_id = ""
    assert "run_id" in agent.batch(nameless).rejected
    agent.socket.send(b"\xff")
    with pytest.raises(ConnectionClosed, match="AgentFrame"):
        agent.control()


def test_drops_are_shown_and_counted_once(shared, agent, name):
    for count in (3, 3, 5):
        agent.claim(dropped={name: count})
    shared.wait_for_session(name, dropped=5)


def test_a_lost_span_keeps_its_length_through_export(shared, trace, name):
    shared.send_traces(request(span(1, 0, {"session.id": name}, trace_id=trace, running=True)))
    lost = f'{{"lost_trace": "{trace.hex()}", "heard_ns": "{START + 60 * 10**9}"}}'
    shared.request("POST", "/api/v1/import", lost.encode()).ok()
    export = shared.request("GET", session_path(name, "/export")).body
    shared.request("DELETE", session_path(name)).ok()
    shared.request("POST", "/api/v1/import", export).ok()
    assert [(row["status"], row["end"]) for row in shared.spans(name)] == [("lost", 60_000)]


def test_silence_is_lost_unless_the_server_was_away_and_a_return_recovers(server, trace):
    def open_span(session_id, trace_id, running=True):
        return request(span(1, 0, {"session.id": session_id}, trace_id=trace_id, running=running))

    server.send_traces(open_span("otlp", b"o" * 16))
    with Agent(server, "dead") as dead, Agent(server, "alive") as alive:
        dead.batch(dead.event(run_started={}), spans=open_span("dead", trace))
        dead.batch(spans=open_span("no run", b"n" * 16))
        alive.start()
    server.restart()
    with alive:

        def only_the_dead_is_lost():
            alive.claim()
            assert server.session("alive")["status"] == "running"
            return server.session("dead")["status"] == "lost"

        until(only_the_dead_is_lost)
    assert [row["status"] for row in server.spans("dead")] == ["lost"]
    assert [server.session(s)["status"] for s in ("no run", "otlp")] == ["lost", "running"]
    assert post_control(server, "dead", kind="cancel").status == 409

    with dead:
        dead.claim(trace_ids=[trace])
        server.wait_for_session("dead", status="running", uncontrollable=None)
        until(lambda: server.spans("dead")[0]["status"] == "running")
        dead.batch(spans=open_span("no run", b"n" * 16, running=False))
    assert server.session("no run")["status"] == "completed"
