"""Whatever is sent to a server is stored or refused, and what is stored can be looked at."""

import json
from contextlib import suppress
from functools import cache

import pytest
from websockets.exceptions import ConnectionClosed

from pilothouse.model.v1.stream_pb2 import AgentFrame
from tests.fuzz import odd, samples
from tests.fuzz.health import look_at
from tests.server.agent import Agent
from tests.support import traces
from tests.support.activity import receiver, turn
from tests.support.server import PROTOBUF, session_path

JSON = {"Content-Type": "application/json"}


def imported(server, body):
    reply = server.request("POST", "/api/v1/import", body)
    assert reply.status in (200, 400), reply.body
    return reply.json().get("sessions", [])


@odd.fuzzed(5)
def test_tangled_spans(target, random):
    name = random.randbytes(6).hex()
    spans = list(samples.tangled_spans(random, name))
    for part in (spans[::2], spans[1::2]):
        target.send_traces(traces.request(*part, resource={odd.text(random): odd.text(random)}))
    look_at(target, name)


@odd.fuzzed(4)
def test_spoiled_captures(target, random):
    body = samples.spoiled_request(random)
    # Under a new trace id, or the server would keep the spans that it has.
    for trace_id in {part[:32] for part in body.split(b'"traceId": "')[1:]}:
        body = body.replace(
            b'"traceId": "' + trace_id, b'"traceId": "' + random.randbytes(16).hex().encode()
        )
    logs = target.request("POST", "/v1/logs", samples.spoiled_request(random, "logs"), JSON)
    assert logs.status in (200, 400)
    for session_id in imported(target, body)[:2]:
        look_at(target, session_id)


@odd.fuzzed(20)
def test_damaged_protobuf(target, random):
    body = odd.damaged(random, turn("a", (None, "no")))
    path = random.choice(("/v1/traces", "/v1/logs"))
    assert target.request("POST", path, body, {"Content-Type": PROTOBUF}).status in (200, 400)


@odd.fuzzed(5)
def test_tangled_events(target, random):
    name = random.randbytes(6).hex()
    events = samples.tangled_events(random, name)
    with Agent(target, name, events[0].run_id) as agent:
        for part in (events[:2], events[9:], events[2:9]):
            assert "The server failed" not in agent.batch(*part).rejected
        look_at(target, name)
        for request in target.approvals(session_id=name):
            assert target.answer(request, top_up=random.choice((None, 1))).status < 500


@odd.fuzzed(5)
def test_odd_frames(target, random):
    name = random.randbytes(6).hex()
    with Agent(target, name) as agent, suppress(ConnectionClosed):
        agent.start()
        control = target.control(name, "pause")
        words = [name, agent.run_id, control["id"], "applied", "delivered", "failed"]
        for kind in random.choices(("hello", "presence", "receipt", "batch"), k=8):
            frame = odd.filled(random, AgentFrame(**{kind: {}}), words, 3)
            agent.socket.send(frame.SerializeToString())
        agent.batch()
        target.get("/api/v1/agents")
        agent.socket.send(odd.damaged(random, frame.SerializeToString()))
    look_at(target, name)


@cache
def whole_export(server):
    """One with every kind of line."""
    with Agent(server, "SESSION", "RUN") as agent:
        server.send_traces(turn("a", ("no",) * 4, session="SESSION"))
        agent.start()
        agent.emit(plan_submitted={"plan": {"tasks": [{"id": "t"}]}})
        agent.emit(drift_detected={"id": "f", "kind": "stall", "severity": "warning"})
        server.answer(agent.ask()).ok()
        agent.receipt(agent.control(), "applied")
        agent.emit(task_completed={"task_id": "t"})
        agent.emit(run_completed={})
    for method, path, body in (
        ("POST", "/notes", {"text": "Hm", "target": "task", "target_id": "t"}),
        ("PUT", "/mark", {"mark": "good"}),
        ("POST", "/findings/f/dismiss", None),
        ("PUT", "/runs/RUN/tasks/t/score", {"correct": True}),
    ):
        server.request(method, session_path("SESSION", path), body).ok()
    lost = json.dumps({"lost_trace": traces.TRACE.hex(), "heard_ns": "1"})
    return server.request("GET", session_path("SESSION", "/export")).body.decode() + lost


@odd.fuzzed(5)
def test_spoiled_exports(target, random):
    name = random.randbytes(6).hex()
    text = whole_export(target).replace("SESSION", name).replace("RUN", name)
    lines = [json.loads(line.replace('"id":"', f'"id":"{name}')) for line in text.splitlines()]
    spoiled = [
        odd.spoiled(random, line, samples.EVENT_WORDS) if random.random() < 0.4 else line
        for line in lines
    ]
    for session_id in imported(target, "\n".join(map(json.dumps, spoiled)).encode())[:2]:
        look_at(target, session_id)


@pytest.fixture(scope="module")
def sender(target):
    """A peer's headers. The only other peer is a local mock, whose replies are empty."""
    with receiver() as mock:
        target.post("/api/v1/peers", {"id": "mock", "role": "worker", "url": f"http://{mock.addr}"})
        peer = target.post("/api/v1/peers", {"id": "lead", "role": "orchestrator"})
        yield JSON | {"Authorization": f"Bearer {peer['token']}"}


@odd.fuzzed(5)
def test_spoiled_relay_calls(target, sender, random):
    name = random.randbytes(6).hex()
    message = {"messageId": "m", "contextId": name, "role": "user", "parts": [{"text": "Hi"}]}
    method = random.choice(
        ("SendMessage", "message/send", "message/stream", "GetTask", "CancelTask")
    )
    call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"id": "t", "message": message}}
    body = json.dumps(odd.spoiled(random, call))
    reply = target.request("POST", "/a2a/mock", body, sender)
    assert reply.status < 500
    assert b'"error"' in reply.body
    look_at(target, name)
