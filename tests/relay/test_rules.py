"""Who may call whom, and what a sender is told when a call fails."""

import json

import pytest

from pilothouse.model.a2a import LEGACY_NAMES, Verb
from tests.support.relay import Sender, failure, message
from tests.support.server import session_path
from tests.support.waiting import free_port

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def test_a_star_refuses_every_method_between_workers(mounted, peers, context):
    rogue = Sender(mounted, f"rogue-{context}", "worker")
    claim = {"metadata": {"agent.id": "boss"}}
    params = {"id": "t", "message": message("psst", context, **claim), "contextId": context}
    methods = [*Verb, *LEGACY_NAMES.values(), "CreateTaskPushNotificationConfig", "Invented"]
    for method in methods:
        reply = rogue.call("v1.0", method, params, **{"Pilothouse-Sender": "boss"})
        assert (reply["id"], failure(reply)) == (7, (-32010, "topology_violation")), method
    assert peers.agent.texts(context) == []

    mounted.wait_for_session(context, span_count=len(methods))
    span = mounted.spans(context)[0]
    assert (span["name"], span["status"]) == ("a2a.relay.reject", "error")
    attributes = mounted.span(context, span["span_id"])["attributes"]
    assert attributes["o2r.relay.failure_class"] == "topology_violation"
    edges = mounted.get(session_path(context, "/graph"))["edges"]
    assert [(e["source"], e["target"], e["refused"]) for e in edges] == [
        (f"agent:rogue-{context}", "agent:v1.0", True)
    ]


def test_a_refused_stream_is_an_event_in_0_3_whose_clients_read_nothing_else(boss):
    reply = boss.post("nobody", "message/stream", {"message": message("hi")})
    assert reply.headers["Content-Type"] == "text/event-stream" and b"-32011" in reply.body


def test_a_worker_may_call_an_orchestrator(mounted, peers, context):
    Sender(mounted, f"hub-{context}", "Orchestrator", f"{peers.url}/1.0/")
    worker = Sender(mounted, f"worker-{context}", "worker")
    assert "task" in worker.send(f"hub-{context}", "done", context)["result"]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer pilothouse_peer_0"}])
def test_a_call_needs_a_peers_token(mounted, headers):
    body = {"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": "t"}}
    reply = mounted.request("POST", "/a2a/v1.0", body, headers)
    assert (reply.status, reply.json()["error"]["code"]) == (401, -32012)


def test_a_peer_gets_the_trace_and_the_senders_name_but_no_credential(
    mounted, peers, boss, context
):
    sent = {"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01", "tracestate": "a=1", "Cookie": "c=1"}
    boss.send("v1.0", f"my token is {boss.token}", context, **sent)
    headers = peers.agent.headers(context)
    assert not {"authorization", "cookie"} & headers.keys()
    assert (headers["pilothouse-sender"], headers["tracestate"]) == ("boss", "a=1")

    mounted.wait_for_session(context, span_count=2)
    work = mounted.spans(context)[1]
    assert headers["traceparent"] == f"00-{TRACE}-{work['span_id']}-01"
    assert boss.token not in json.dumps(mounted.span(context, work["span_id"]))


def test_a_message_with_no_context_starts_a_session(mounted, boss):
    context = boss.send("v1.0", "hi")["result"]["task"]["contextId"]
    mounted.wait_for_session(context, status="completed")


def test_another_peers_task_looks_like_no_task(mounted, peers, boss, context):
    mine = boss.send("v1.0", "ask", context)["result"]["task"]["id"]
    other = Sender(mounted, f"other-{context}", "orchestrator")
    own = other.send("v1.0", "hi")["result"]["task"]["id"]

    def attempts(task):
        calls = [(verb, {"id": task}) for verb in ("GetTask", "CancelTask", "SubscribeToTask")]
        calls += [("tasks/get", {"id": own, "taskId": task})]
        for fields in ({"taskId": task}, {"task_id": task}, {"reference_task_ids": [task]}):
            calls.append(("SendMessage", {"message": message("red", **fields)}))
        return [other.call("v1.0", *call) for call in calls]

    refusals = attempts(mine)
    assert {failure(each) for each in refusals} == {(-32001, None)}
    assert json.dumps(refusals).replace(mine, "none") == json.dumps(attempts("none"))
    twice = '{"id":1,"method":"GetTask","params":{"id":"%s","id":"%s"}}' % (mine, own)  # noqa: UP031
    reply = mounted.request("POST", "/a2a/v1.0", twice, other.headers | {"A2A-Version": "1.0"})
    assert reply.ok()["result"]["id"] == own
    assert peers.agent.texts(context) == ["ask"] and context not in peers.agent.cancelled


@pytest.mark.parametrize("name", ["taskPushNotificationConfig", "push_notification_config"])
def test_push_notifications_are_refused(peers, boss, context, name):
    params = {"message": message("hi", context), "configuration": {name: {"url": peers.url}}}
    assert failure(boss.call("v1.0", "SendMessage", params)) == (-32003, None)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("dead", "peer_disconnect"),
        ("/nowhere", "peer_404"),
        ("/bad/slow", "timeout"),
        ("/bad/html", "peer_bad_reply"),
        ("/bad/empty", "peer_bad_reply"),
        ("/bad/crash", "peer_bad_reply"),
        ("/bad/redirect", "peer_bad_reply"),
    ],
)
def test_a_broken_peer_gets_a_typed_error(mounted, peers, boss, context, path, expected):
    url = f"http://127.0.0.1:{free_port()}" if path == "dead" else peers.url + path
    Sender(mounted, context, "worker", url, timeout=0.2 if "slow" in path else 60)
    reply = boss.send(context, "hi", context)
    assert failure(reply) == (-32011, expected) and "result" not in reply
    assert peers.agent.texts(context) == []

    mounted.wait_for_session(context, status="failed", span_count=2)
    work = mounted.span(context, mounted.spans(context)[1]["span_id"])
    assert work["attributes"]["o2r.relay.failure_class"] == expected


@pytest.mark.parametrize("how", [("cut", "peer_disconnect"), ("noise", "peer_bad_reply")])
def test_a_broken_stream_ends_with_a_typed_error(mounted, peers, boss, context, how):
    Sender(mounted, context, "worker", f"{peers.url}/bad/{how[0]}")
    body = boss.post(context, "SendStreamingMessage", {"message": message("hi")}).body
    first, last = (json.loads(event[5:]) for event in body.strip().split(b"\n\n"))
    assert (first["result"]["task"]["id"], failure(last)) == (how[0], (-32011, how[1]))


@pytest.mark.parametrize("target", ["nobody", "boss"])
def test_a_peer_that_cannot_be_called(mounted, boss, context, target):
    assert failure(boss.send(target, "hi", context)) == (-32011, "peer_404")
    assert mounted.wait_for_session(context, status="failed")["agents"] == ["boss"]
    assert mounted.request("GET", f"/a2a/{target}/.well-known/agent-card.json").status == 404


@pytest.mark.parametrize("address", ["/nested", "/nested/.well-known/agent-card.json", "/1.0"])
def test_a_peer_may_be_registered_by_where_its_card_is(mounted, peers, boss, context, address):
    Sender(mounted, context, "worker", peers.url + address)
    assert "task" in boss.send(context, "hi")["result"]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", -32700),
        (b"\xff", -32700),
        (b"[" * 100_000, -32700),
        (b'{"method": "GetTask", "id": NaN}', -32700),
        (b"[]", -32600),
        (b'{"method": "GetTask", "params": [1]}', -32600),
        (b'{"method": "Dance"}', -32601),
        (b'{"method": "GetTask"}', -32602),
        (b'{"method": "GetTask", "params": {"id": 5}}', -32602),
        (b'{"method": "SendMessage", "params": {"message": "hi"}}', -32602),
        (b'{"method": "ListTasks", "params": {"pageToken": "x"}}', -32602),
        (b" " * (8 * 2**20 + 1), -32600),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_names_its_fault(mounted, boss, body, code):
    assert mounted.request("POST", "/a2a/v1.0", body, boss.headers).json()["error"]["code"] == code


def test_registration(mounted, boss, context):
    def status(headers=None, **fields):
        body = {"id": context, "role": "worker", **fields}
        return mounted.request("POST", "/api/v1/peers", body, headers).status

    assert status(id="boss") == 409
    assert status(boss.headers) == status({"Origin": "http://other.test"}) == 403
    for url in (
        "file:///etc/hosts",
        "localhost:9000",
        "http://a:b@localhost",
        "http://[",
        "http://",
    ):
        assert status(url=url) == 422
    assert status(id="a/b") == status(role="") == 422
    listed = mounted.request("GET", "/api/v1/peers").body
    assert b'"boss"' in listed and b"token" not in listed and b"digest" not in listed


def test_a_removed_peers_token_and_tasks_do_not_pass_to_its_successor(mounted, context):
    first = Sender(mounted, context, "orchestrator")
    task = first.send("v1.0", "hi")["result"]["task"]
    assert mounted.request("DELETE", f"/api/v1/peers/{context}").status == 204
    assert first.post("v1.0", "GetTask", {"id": task["id"]}).status == 401
    second = Sender(mounted, context, "orchestrator")
    assert failure(second.call("v1.0", "GetTask", {"id": task["id"]})) == (-32001, None)
