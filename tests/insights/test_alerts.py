import base64
import email.policy
import hmac
import json
import os
import socketserver
import time
from contextlib import suppress

import pytest

import pilothouse
from tests.support.activity import receiver, turn
from tests.support.server import session_path
from tests.support.traces import request, span
from tests.support.waiting import until

RULES, DESTINATIONS = "/api/v1/alerts/rules", "/api/v1/alerts/destinations"
KEY = "sk-ant-api03-" + "aB3dE5gH7j" * 9


def rule(server, agent, when, *to, **fields):
    ids = [destination["id"] for destination in to]
    body = {"name": agent, "agent": agent, "when": when, "destinations": ids}
    return server.post(RULES, body | fields)


def destination(server, url):
    return server.post(DESTINATIONS, {"name": "Ops", "url": url})


def history(server, made):
    found = server.get("/api/v1/alerts", limit=1000)["items"]
    return [alert for alert in found if alert["rule_id"] == made["id"]]


def fired(server, made, count=1):
    until(lambda: len(history(server, made)) >= count)
    return history(server, made)


def settled(server, made, state):
    def states():
        return {each["state"] for alert in history(server, made) for each in alert["deliveries"]}

    until(lambda: states() == {state})
    return history(server, made)[0]["deliveries"]


def test_a_failure_is_signed_masked_linked_and_sent_again_after_a_crash(server):
    server.send_traces(turn("payer", error="before the rule"))
    with receiver(503) as hook:
        to = destination(server, f"http://{hook.addr}/secret-path")
        made = rule(server, "payer", "failure", to, action="cancel")
        failure = turn("payer", [f"{KEY} was refused"], error="gave up", session="a/b")
        server.send_traces(failure)
        until(lambda: "503" in str([alert["deliveries"] for alert in history(server, made)]))
        server.restart()
        server.send_traces(failure)
        assert settled(server, made, "sent")[0]["attempts"] >= 2

    assert len({headers["webhook-id"] for _, headers, _ in hook.got}) == 1
    _, headers, body = hook.got[-1]
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(base64.b64decode(to["secret"].removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == "v1," + base64.b64encode(digest).decode()
    message = json.loads(body)
    assert message["url"] == f"{server.url}/sessions/a%2Fb"
    assert "[masked] was refused" in message["text"]
    assert KEY.encode() not in body
    [alert] = history(server, made)
    assert "Could not cancel the session. This session only sends telemetry" in alert["outcome"]
    assert "secret" not in str(server.get(DESTINATIONS))

    server.request("DELETE", session_path("a/b")).ok()
    assert history(server, made) == []


def test_a_flood_becomes_one_message_for_each_quiet_time(server):
    with receiver() as hook:
        to = destination(server, f"json://{hook.addr}")
        made = rule(server, "flood", "failure", to, quiet_minutes=0.05)
        server.send_traces(b"".join(turn("flood", error="no") for _ in range(30)))
        times = [alert["fired_ms"] for alert in fired(server, made, 30)]
        settled(server, made, "sent")
    first, *rest = (json.loads(body) for _, _, body in hook.got)
    assert len(rest) <= 1 + (max(times) - min(times)) // 3000
    counts = [each["title"].split()[1].replace("A", "1") for each in rest]
    assert (first["title"], sum(map(int, counts))) == ("flood: A run failed", 29)
    assert f"{server.url}/sessions/" in first["message"]


@pytest.mark.parametrize("url", ["http://{}/", "json://{}/?redirect=yes"])
def test_a_redirect_is_not_followed(server, url):
    with receiver(307) as hook:
        path = f"{DESTINATIONS}/{destination(server, url.format(hook.addr))['id']}/test"
        assert [server.post(path, {})["delivered"] for _ in range(2)] == [False, True]
    assert [path for path, _, _ in hook.got] == ["/", "/"]


def test_drift_is_noticed_in_plain_opentelemetry(server):
    drift = rule(server, "looper", "drift")
    now, trace = time.time_ns(), {"trace_id": os.urandom(16)}
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "looper"}
    call = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}
    call |= {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "none"}
    spans = [span(1, 0, agent, running=True, start_time_unix_nano=now, **trace)]
    for n in range(2, 6):
        times = {"start_time_unix_nano": now + 2 * n, "end_time_unix_nano": now + 2 * n + 1}
        spans.append(span(n, 1, call, **times, **trace))
    server.send_traces(request(*spans))
    [alert] = fired(server, drift)
    assert (alert["title"], alert["session_id"]) == ("Drift: tool loop", trace["trace_id"].hex())


def test_a_tool_that_hangs_is_a_stall(server):
    stall = rule(server, "sleeper", "stalled")
    client = pilothouse.Client(name="job", session_id="hangs", server_addr=server.addr)
    with client.span("fetch", kind="tool", agent="sleeper"):
        assert "fetch is still running" in fired(server, stall)[0]["detail"]
    client.close()


def test_a_rule_cancels_a_run_that_waits(server):
    made = rule(server, "asker", "waiting", action="cancel")
    watch = pilothouse.watch("Ask", server_addr=server.addr, session_id="asks")
    with suppress(pilothouse.RunStopped), watch, pilothouse.agent("asker"):
        pilothouse.ask_human_sync("Which site?")
    server.wait_for_session("asks", status="cancelled")
    [alert] = fired(server, made)
    assert (alert["detail"], alert["outcome"]) == ("Which site?", "Told the session to cancel.")
    story = server.get(session_path("asks", "/interventions"))["items"]
    [cancel] = [item for item in story if item["kind"] == "cancel"]
    assert (cancel["source"], cancel["author"]) == ("rule", "alert rule asker")


def test_a_run_with_no_process_is_lost(server):
    watch = pilothouse.watch("Go", server_addr=server.addr, session_id="gone")
    with watch, pilothouse.agent("goner"):
        server.wait_for_session("gone", span_count=2)
        unfinished = server.request("GET", session_path("gone", "/export")).body
    server.wait_for_session("gone", status="completed")
    server.request("DELETE", session_path("gone")).ok()
    made = rule(server, "goner", "lost")
    server.request("POST", "/api/v1/import", unfinished).ok()
    assert fired(server, made)[0]["session_id"] == "gone"


def test_a_threshold_fires_once_for_each_crossing_and_pauses(server):
    def breached():
        return next(r["breached"] for r in server.get(RULES)["items"] if r["id"] == errors["id"])

    errors = rule(server, "flaky", "error_rate", above=0.5, min_samples=4)
    slow = rule(server, "flaky", "p95_ms", above=5000, min_samples=1, action="pause")
    watch = pilothouse.watch("Work", server_addr=server.addr, session_id="busy")
    with watch, pilothouse.agent("flaky"):
        until(lambda: "flaky" in (server.session("busy") or {}).get("agents", ()))
        server.send_traces(turn("flaky", ["no"] * 50, ago=3600))
        server.send_traces(turn("flaky", ["no"] * 3, seconds=9))
        assert fired(server, slow)[0]["outcome"] == "Told 1 session to pause."
        server.wait_for_session("busy", status="paused")
        server.wait_for_receipt(server.control("busy", "resume"))
    assert not breached()
    for calls, above in ((["no"], True), ([None] * 5, False), (["no"] * 3, True)):
        server.send_traces(turn("flaky", calls))
        until(lambda above=above: breached() == above)
    titles = [alert["title"] for alert in history(server, errors)]
    assert titles == ["The error rate of flaky is 58.3%", "The error rate of flaky is 100%"]
    assert len(history(server, slow)) == 1


@pytest.mark.parametrize(
    ("path", "fields", "cause"),
    [
        (RULES, {"when": "error_rate", "above": 20}, "write 20% as 0.2"),
        (RULES, {"when": "cost_usd"}, "needs `above`"),
        (RULES, {"when": "drift", "agnet": "x"}, "agnet"),
        (RULES, {"when": "drift", "destinations": ["x"]}, "no destination"),
        (DESTINATIONS, {"url": "example.com/hook"}, "neither a web address"),
        (DESTINATIONS, {"url": "https://"}, "not a web address"),
    ],
)
def test_a_mistake_is_named(server, path, fields, cause):
    reply = server.request("POST", path, {"name": "x"} | fields)
    assert reply.status == 422
    assert cause in reply.json()["detail"]


class _Mailbox(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.got.append(email.message_from_bytes(data, policy=email.policy.default))
            self.wfile.write(b"250 ok\r\n")


def test_a_cost_is_mailed_with_its_text_as_text(server):
    agent = {"gen_ai.operation.name": "chat", "gen_ai.agent.name": "<b>big</b>"}
    usage = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 10**6}
    with socketserver.TCPServer(("127.0.0.1", 0), _Mailbox) as box:
        box.got, box.timeout = [], 30
        address = f"127.0.0.1:{box.server_address[1]}"
        to = destination(server, f"mailto://{address}?from=a@example.com&to=b@example.com")
        rule(server, "<b>big</b>", "cost_usd", to, above=1, name="Spend")
        now = time.time_ns()
        times = {"start_time_unix_nano": now, "end_time_unix_nano": now}
        server.send_traces(request(span(1, 0, agent | usage, **times)))
        box.handle_request()
    [mail] = box.got
    assert mail["subject"].startswith("Spend: The cost of <b>big</b> is $")
    assert mail.get_content_type() == "text/plain"
    assert f"{server.url}/insights" in mail.get_content()
