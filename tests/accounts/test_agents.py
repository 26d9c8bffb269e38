"""Tokens on telemetry, and whose run is whose."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from google.rpc import code_pb2, status_pb2
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

import pilothouse
from pilothouse.client.grpc_transport import METHOD
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.model.v1.stream_pb2 import AgentFrame, ServerFrame
from tests.support.accounts import person, token
from tests.support.command import command_line
from tests.support.server import PROTOBUF, session_path
from tests.support.waiting import until
from tests.team import rig

EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


class Agent:
    def __init__(self, socket):
        self.socket, self.controls = socket, []

    def send(self, **body):
        self.socket.send(AgentFrame(**body).SerializeToString())

    def store(self, *events):
        """Gives the server's complaint. Controls that came first are kept."""
        self.send(batch={"id": 1, "events": events})
        while (frame := ServerFrame.FromString(self.socket.recv(20))).HasField("control"):
            self.controls.append(frame.control.message.decode())
        return frame.ack.rejected

    def start(self, run, session):
        self.send(presence={"run_ids": [run]})
        assert not self.store(Event(run_id=run, session_id=session, run_started={}))

    def heard(self):
        self.store()
        return " ".join(self.controls)


@contextmanager
def agent(caller):
    url = f"ws://{caller.addr}/api/v1/agent"
    with connect(url, additional_headers=caller.credentials) as socket:
        yield Agent(socket)


def test_otlp_over_http_answers_in_its_own_terms(admin, stranger):
    viewer = token(admin, "http-viewer", "viewer")
    for caller, code in (stranger, code_pb2.UNAUTHENTICATED), (viewer, code_pb2.PERMISSION_DENIED):
        reply = caller.request("POST", "/v1/traces", b"", {"Content-Type": PROTOBUF})
        assert status_pb2.Status.FromString(reply.body).code == code
        assert caller.request("POST", "/v1/traces", {}).json()["code"] == code
    token(admin, "http-agent", "agent").send_traces(b"")


def test_grpc_needs_a_token_and_hangs_up_when_it_is_revoked(admin):
    sender, viewer = token(admin, "grpc-agent", "agent"), token(admin, "grpc-viewer", "viewer")
    mine = [("authorization", f"Bearer {sender.token}")]
    provider = TracerProvider()
    exporter = OTLPSpanExporter(admin.grpc_addr, insecure=True, headers=mine)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    attributes = {"session.id": "by-grpc", "note": f"it is {sender.token}"}
    provider.get_tracer("test").start_span("step", attributes=attributes).end()
    provider.shutdown()
    [span] = admin.spans("by-grpc")
    assert sender.token not in str(admin.span("by-grpc", span["span_id"]))

    def frames():
        yield AgentFrame(batch={"id": 1}).SerializeToString()
        until(lambda: ended)

    ended, theirs = False, [("authorization", f"Bearer {viewer.token}")]
    with grpc.insecure_channel(admin.grpc_addr) as channel:
        for metadata, code in (None, "UNAUTHENTICATED"), (theirs, "PERMISSION_DENIED"):
            with pytest.raises(grpc.RpcError, match=code):
                channel.unary_unary(EXPORT)(b"", metadata=metadata)
            with pytest.raises(grpc.RpcError, match=code):
                next(channel.stream_stream(METHOD)(iter(()), metadata=metadata))
        replies = channel.stream_stream(METHOD)(frames(), metadata=mine, timeout=20)
        next(replies)
        admin.request("DELETE", f"/api/v1/tokens/{sender.token_id}").ok()
        with pytest.raises(grpc.RpcError, match="revoked"):
            next(replies)
        ended = True


def test_an_agent_can_neither_hear_nor_claim_anothers_run(admin):
    first = token(admin, "first", "agent")
    with agent(first) as owner, agent(token(admin, "second", "agent")) as other:
        other.send(presence={"run_ids": ["run-1"]})
        owner.start("run-1", "owned")
        other.start("run-2", "owned")
        other.send(presence={"run_ids": ["run-1", "run-2"]})
        assert "other credentials" in other.store(Event(run_id="run-1", sequence=1, run_aborted={}))

        steer = admin.control("owned", "steer", note="for the owner")
        admin.control("owned", "pause", run_id="run-2")
        until(lambda: "for the owner" in owner.heard() and "pause" in other.heard())
        other.send(receipt={"control_id": steer["id"], "run_id": "run-1", "state": "failed"})
        assert "for the owner" not in other.heard() and "pause" not in owner.heard()
        other.store(Event(run_id="run-2", sequence=1, run_completed={}))
        assert admin.receipt(steer)["state"] == "queued"

        other.send(work=b"{}")
        with pytest.raises(ConnectionClosed, match="worker token"):
            other.heard()
        admin.request("DELETE", f"/api/v1/tokens/{first.token_id}").ok()
        with pytest.raises(ConnectionClosed, match="revoked"):
            owner.heard()
    with agent(token(admin, "first", "agent")) as heir:
        heir.send(presence={"run_ids": ["run-1"]})
        until(lambda: "for the owner" in heir.heard())
        heir.send(receipt={"control_id": steer["id"], "run_id": "run-1", "state": "applied"})
        admin.wait_for_receipt(steer)


def test_two_people_answer_one_request_and_one_wins(admin):
    paid = []

    @pilothouse.tool(approval=True)
    def pay(amount):
        paid.append(amount)

    def run():
        with pilothouse.watch("pay", session_id="race", server_addr=admin.addr, token=secret):
            pay(0)

    secret = token(admin, "payer", "agent").token
    people = {1: admin, 2: person(admin, "fay", "operator")}
    with ThreadPoolExecutor(3) as pool:
        running = pool.submit(run)
        [request] = until(lambda: admin.approvals(session_id="race"))
        replies = pool.map(lambda n: people[n].answer(request, arguments={"amount": 5}), people)
        statuses = {reply.status: n for n, reply in zip(people, replies, strict=True)}
        running.result(30)
    assert statuses.keys() == {200, 409} and paid == [5]
    names = {1: "ada", 2: "fay"}
    admin.wait_for_session("race", status="completed")
    assert admin.get(f"/api/v1/approvals/{request['id']}")["author"] == names[statuses[200]]
    log = [e for e in admin.get("/api/v1/audit")["items"] if request["id"] in e["subject"]]
    assert {e["status"]: e["author"] for e in log} == {s: names[n] for s, n in statuses.items()}


def test_notes_have_replies_and_true_authors(admin):
    with agent(token(admin, "noted", "agent")) as running:
        running.start("noted-run", "noted")
        gus, path = person(admin, "gus", "operator"), session_path("noted", "/notes")
        assert gus.control("noted", "pause", author="ada")["author"] == "gus"
    note = admin.post(path, {"target": "task", "target_id": "t", "text": "Why?"})
    reply = gus.post(f"{path}/{note['id']}/replies", {"text": "Because."})
    again = admin.post(f"{path}/{reply['id']}/replies", {"text": "I see."})
    assert (reply["author"], reply["target_id"], again["reply_to"]) == ("gus", "t", note["id"])
    assert gus.request("POST", f"{path}/nothing/replies", {"text": "?"}).status == 404
    assert gus.request("DELETE", f"{path}/{note['id']}").status == 403
    mine = gus.post(path, {"target": "task", "target_id": "t", "text": "Mine"})
    answer = admin.post(f"{path}/{mine['id']}/replies", {"text": "Not his to delete"})
    gus.request("DELETE", f"{path}/{mine['id']}").ok()
    before = admin.get(path)["items"]
    assert [each["id"] for each in before] == [each["id"] for each in (note, reply, again, answer)]

    exported = admin.request("GET", session_path("noted", "/export")).body
    admin.request("DELETE", f"{path}/{reply['id']}").ok()
    admin.post("/api/v1/import", exported)
    assert admin.get(path)["items"] == before


def test_a_worker_needs_a_token_for_its_names(admin, monkeypatch):
    monkeypatch.setenv("PILOTHOUSE_TOKEN", token(admin, "only-an-agent", "agent").token)
    line = command_line("worker", f"{rig.AGENTS}:clerk", "--server", admin.addr)
    assert "worker token" in subprocess.run(line, capture_output=True, text=True).stderr
    monkeypatch.setenv("PILOTHOUSE_TOKEN", token(admin, "clerk", "worker").token)
    launched = rig.launch(admin, "say hello", assignee="desk")
    refusal = subprocess.run([*line, "--group", "desk"], capture_output=True, text=True).stderr
    assert "'desk' is not among the assignees" in refusal
    assert [task["waits_for"] for task in rig.queue(admin)] == ["absent"]
    wider = token(admin, "wider", "worker", assignees=["clerk", "desk"])
    monkeypatch.setenv("PILOTHOUSE_TOKEN", wider.token)
    with rig.worker(admin, "--group", "desk"):
        assert rig.ended(admin, launched)["output"] == "hello"


def test_commands_take_a_token(admin):
    def sessions(secret):
        line = command_line("sessions", "--server", admin.addr)
        environment = os.environ | {"PILOTHOUSE_TOKEN": secret}
        return subprocess.run(line, env=environment, capture_output=True, text=True)

    assert "Set PILOTHOUSE_TOKEN" in sessions("").stderr
    assert sessions(token(admin, "shell", "viewer").token).returncode == 0


def test_what_a_refused_token_left_unsent_goes_out_under_its_replacement(admin, tmp_path):
    def send(session, secret):
        config = pilothouse.ClientConfig(admin.addr, token=secret, spool_dir=tmp_path)
        client = pilothouse.Client("job", session_id=session, config=config)
        with client.span("step"):
            pass
        client.close()

    send("left-behind", "a-revoked-token")
    assert not admin.session("left-behind")
    send("delivered", token(admin, "spooler", "agent").token)
    assert admin.session("delivered") and admin.session("left-behind")
