"""The relay alone, and the mounted one across a restart."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pilothouse.model.errors import UsageError
from pilothouse.relay.peers import Peer
from pilothouse.relay.topology import chosen
from tests.support.relay import RelayAlone, Sender, failure, message
from tests.support.server import Server, session_path
from tests.support.waiting import until

ADMIN = {"Authorization": "Bearer let-me-in"}


def test_alone_it_keeps_an_allow_list_and_exports(tmp_path, mounted, peers, context):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": mounted.url, "PILOTHOUSE_ADMIN_TOKEN": "let-me-in"}
    with RelayAlone(tmp_path, "--allow", "a:@checker", "--no-content", env=env) as relay:
        body = {"id": "x", "role": "orchestrator"}
        assert relay.request("POST", "/api/v1/peers", body).status == 401
        assert (
            relay.request("POST", "/api/v1/peers", body, ADMIN | {"Host": "a.test"}).status == 403
        )
        a = Sender(relay, "a", "worker", f"{peers.url}/1.0/", admin=ADMIN)
        b = Sender(relay, "b", "checker", f"{peers.url}/1.0/", admin=ADMIN)
        assert "task" in a.send("b", "private words", context)["result"]
        assert failure(b.send("a", "back", context)) == (-32010, "topology_violation")
        with ThreadPoolExecutor() as pool:
            params = {"message": message("wait", f"{context}-open")}
            stream = pool.submit(a.post, "b", "SendStreamingMessage", params)
            until(lambda: peers.agent.texts(f"{context}-open"))
            relay.stop()
            assert b"-32013" in stream.result().body and "Traceback" not in relay.output

    peers.agent.release.add(f"{context}-open")
    mounted.wait_for_session(f"{context}-open", status="cancelled")
    assert mounted.wait_for_session(context, span_count=3)["agents"] == ["a", "b"]
    spans = [mounted.span(context, span["span_id"]) for span in mounted.spans(context)]
    assert [span["name"] for span in spans] == ["a2a.relay.forward", "a2a.task", "a2a.relay.reject"]
    assert spans[2]["attributes"]["o2r.relay.failure_class"] == "topology_violation"
    assert "private words" not in str(spans)
    # That relay is not this server's, which must not claim to have paused it.
    assert (
        mounted.request("POST", session_path(context, "/controls"), {"kind": "pause"}).status == 409
    )


def test_peers_and_their_tasks_survive_a_restart(tmp_path, peers, context):
    with Server(tmp_path, "--topology", "open") as server:
        a = Sender(server, "a", "worker")
        b = Sender(server, "b", "worker", f"{peers.url}/1.0/")
        task = a.send("b", "hi", context)["result"]["task"]
        until(lambda: server.sql("SELECT id FROM peer_tasks"))
        server.restart()
        assert a.call("b", "GetTask", {"id": task["id"]})["result"]["id"] == task["id"]
        assert failure(b.call("b", "GetTask", {"id": task["id"]})) == (-32001, None)
        assert not any(a.token.encode() in held for held in server.stored().values())


def test_an_allow_list_tells_ids_from_roles_and_has_a_direction():
    a, b, posing = (Peer(id, "", role, "", 1, id) for id, role in ("ax", "by", "yx"))
    refuses = chosen(None, [" a : @Y ,*:a"])
    assert not refuses(a, b) and not refuses(posing, a)
    assert refuses(a, posing) and refuses(b, posing) and refuses(posing, b)


@pytest.mark.parametrize(
    "options", [("ring", []), ("open", ["a:b"]), (None, ["a>b"]), (None, [""])]
)
def test_a_bad_topology_is_refused(options):
    with pytest.raises(UsageError):
        chosen(*options)


@pytest.mark.one_database
def test_streams_that_a_peer_leaves_open_end_after_a_cancel(tmp_path, peers):
    with Server(tmp_path) as server, ThreadPoolExecutor() as pool:
        boss, streams = Sender(server, "boss", "orchestrator"), {}
        Sender(server, "task", "worker", f"{peers.url}/bad/deaf", timeout=30)
        Sender(server, "session", "worker", f"{peers.url}/bad/slow", timeout=30)
        for name in ("task", "session"):
            params = {"message": message("hi", name)}
            streams[name] = pool.submit(boss.call, name, "SendStreamingMessage", params)
        until(lambda: server.sql("SELECT id FROM peer_tasks") and server.session("session"))
        boss.call("task", "CancelTask", {"id": "deaf"})
        until(lambda: server.session("session")["uncontrollable"] is None)
        server.control("session", "cancel")
        for name, stream in streams.items():
            assert stream.result()["error"]["message"] == f"The {name} was cancelled."
