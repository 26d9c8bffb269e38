"""The detectors over stored traces, marks, dismissals and calibration, on a real server."""

import asyncio
import contextlib
import itertools
import json
import random
import subprocess
import sys

import pytest

import pilothouse
from pilothouse.drift import Profile
from tests.support import traces
from tests.support.server import PROTOBUF, Server, session_path
from tests.support.traces import START, request, span
from tests.support.waiting import eventually, until


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), "--stall-after", "2s") as running:
        yield running


_traces = itertools.count(1)


class Trace:
    """Writes the spans of one trace. Its root, span 1, names the session and the agent."""

    def __init__(self, session, agent="clerk"):
        self.session, self.agent, self.id = session, agent, next(_traces).to_bytes(16)
        self._numbers = itertools.count(2)

    def span(self, attrs, parent=1, **fields):
        number = next(self._numbers)
        ends = START + number * 10**6
        return span(number, parent, attrs, trace_id=self.id, end_time_unix_nano=ends, **fields)

    def call(self, arguments='{"id": 7}', result="none left", **fields):
        attrs = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "stock"}
        content = {"gen_ai.tool.call.arguments": arguments, "gen_ai.tool.call.result": result}
        known = {key: value for key, value in content.items() if value is not None}
        return self.span(attrs | known | {"session.id": self.session}, **fields)

    def work(self, count):
        return [self.call(f'{{"id": {n}}}', f"{n} left") for n in range(count)]

    def root(self, **fields):
        attrs = {"session.id": self.session} | _agent(self.agent)
        return span(1, 0, attrs, trace_id=self.id, end_time_unix_nano=START + 10**12, **fields)


def _agent(name):
    return {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}


def send(server, *spans):
    server.send_traces(request(*spans))
    server.wait_until_indexed()


def findings(server, session):
    return server.get(session_path(session, "/findings"))["items"]


def summary(server, session):
    return [(f["kind"], f["agent"], f["count"]) for f in findings(server, session)]


def dismiss(server, session, finding_id):
    return server.request("POST", session_path(session, f"/findings/{finding_id}/dismiss")).status


def test_a_loop_is_found_as_it_grows_and_stays_one_finding_through_a_crash(tmp_path):
    trace = Trace("loop")
    calls = [trace.call(error="boom") for _ in range(5)]
    with Server(tmp_path) as server:
        for call in calls[:4]:
            send(server, call)
        (early,) = findings(server, "loop")
        assert (early["kind"], early["count"], early["cleared_ms"]) == ("failing_loop", 4, None)
        assert server.session("loop")["open_drift"] == 1
        server.restart()
        send(server, *calls, *trace.work(1), trace.root())
        (late,) = findings(server, "loop")
        assert (late["id"], late["agent"], late["count"]) == (early["id"], "clerk", 5)
        assert late["span_ids"] == [call.span_id.hex() for call in calls]
        shown = server.get(session_path("loop", "/interventions"))["items"]
        assert [(each["source"], each["kind"]) for each in shown] == [("drift", "failing_loop")]
        assert late["cleared_ms"] and server.session("loop")["open_drift"] == 0


@pytest.mark.parametrize("seed", range(3))
def test_the_order_of_arrival_makes_no_difference(server, seed):
    trace, rng = Trace(f"order{seed}"), random.Random(seed)
    spans = [*trace.work(300), *(trace.call() for _ in range(4)), *trace.work(2), trace.root()]
    rng.shuffle(spans)
    for start in range(0, len(spans), 80):
        send(server, *spans[start : start + 80])
    until(lambda: summary(server, trace.session) == [("tool_loop", "clerk", 4)])


def test_a_loop_is_found_at_the_end_of_a_large_trace_that_is_still_growing(server):
    trace = Trace("large")
    send(server, *trace.work(300))
    for _ in range(4):
        send(server, trace.call())
    assert summary(server, "large") == [("tool_loop", "shop", 4)]


def test_a_model_call_that_proves_to_wrap_another_is_no_longer_a_step(server):
    trace, chat = Trace("wrapped"), {"gen_ai.operation.name": "chat"}
    send(server, trace.span(chat))
    send(server, trace.span(chat, parent=2), *(trace.call() for _ in range(4)))
    until(lambda: any("(steps 1 to 4)" in f["detail"] for f in findings(server, "wrapped")), 10)


def test_a_finding_is_withdrawn_when_the_calls_prove_to_be_different_agents(server):
    trace = Trace("workers")
    workers = [trace.span(_agent(f"worker{n}")) for n in range(3)]
    send(server, *(trace.call(parent=int.from_bytes(worker.span_id)) for worker in workers))
    assert summary(server, "workers") == [("tool_loop", "shop", 3)]
    send(server, *workers, trace.root())
    until(lambda: findings(server, "workers") == [])
    assert server.session("workers")["open_drift"] == 0


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        (None, None),
        ("{}", "{}"),
        ("__REDACTED__", "__REDACTED__"),
        ('{"text": "cut short by the sen', "ok"),
        ('{"key": "sk-ant-api03-%s"}', "ok"),
    ],
)
def test_calls_whose_content_is_hidden_are_never_identical(server, arguments, result):
    trace = Trace(f"hidden {arguments}")
    given = [arguments and arguments.replace("%s", letter * 95) for letter in "abcdef"]
    send(server, *(trace.call(each, result) for each in given), trace.root())
    assert server.session(trace.session)["tool_calls"] == 6
    assert findings(server, trace.session) == []


def test_real_frameworks_ordinary_runs_get_no_warning(tmp_path):
    with Server(tmp_path) as server:
        for dialect, signal in itertools.product(traces.DIALECTS, ("", "logs")):
            for body, is_json in traces.bodies(dialect, signal):
                kind = "application/json" if is_json else PROTOBUF
                server.send_traces(body, kind, f"/v1/{signal or 'traces'}")
        server.wait_until_indexed()
        sessions = server.sessions(limit=500)
        assert sum(session["tool_calls"] for session in sessions) > len(traces.DIALECTS)
        assert [f for session in sessions for f in findings(server, session["id"])] == []
        assert "Traceback" not in server.output


def test_a_hung_call_stalls_its_session_until_it_ends(server):
    client = pilothouse.Client(name="job", session_id="hung", server_addr=server.addr)
    with client.span("work", kind="agent", agent="builder"):
        with client.span("build", kind="tool"):
            server.wait_for_session("hung", status="stalled", open_drift=1)
            (stall,) = findings(server, "hung")
            assert stall["detail"] == "Nothing has finished for 2 s; build is still running."
        until(lambda: findings(server, "hung")[0]["cleared_ms"])
    client.close()
    server.wait_for_session("hung", status="completed", open_drift=0)


def test_the_servers_finding_can_be_dismissed_for_good(server):
    trace = Trace("dismissed")
    send(server, *(trace.call() for _ in range(3)))
    (finding,) = findings(server, "dismissed")
    assert [dismiss(server, "dismissed", finding["id"]) for _ in range(2)] == [204, 204]
    assert dismiss(server, "dismissed", "nothing") == 404
    send(server, trace.call(), trace.root())
    (finding,) = findings(server, "dismissed")
    assert finding["count"] == 4 and finding["dismissed_by"]
    assert server.session("dismissed")["open_drift"] == 0
    assert server.request("DELETE", session_path("dismissed")).status == 204
    send(server, Trace("dismissed").call())
    assert findings(server, "dismissed") == []


@pilothouse.tool
async def fetch():
    raise ConnectionError("refused")


def stubborn(times):
    async def agent(prompt):
        for _ in range(times):
            with contextlib.suppress(ConnectionError):
                await fetch()

    return pilothouse.wrap(agent)


async def test_a_runs_finding_shows_once_and_stops_escalating_when_dismissed(server):
    runner = pilothouse.observe(stubborn(12), server_addr=server.addr)
    running = asyncio.create_task(runner.run("go", session_id="gated"))
    await eventually(lambda: (server.session("gated") or {}).get("status") == "paused")
    assert dismiss(server, "gated", findings(server, "gated")[0]["id"]) == 204
    assert (await running).success
    await runner.close()
    server.wait_for_session("gated", status="completed", tool_calls=12, open_drift=0)
    server.wait_until_indexed()
    (finding,) = findings(server, "gated")
    assert (finding["count"], bool(finding["run_id"])) == (12, True)
    shown = server.get(session_path("gated", "/interventions"))["items"]
    assert [each["kind"] for each in shown].count("failing_loop") == 1


async def test_a_finished_runs_finding_can_be_dismissed(server):
    runner = pilothouse.observe(stubborn(3), server_addr=server.addr)
    await runner.run("go", session_id="over")
    await runner.close()
    server.wait_for_session("over", status="completed", open_drift=1)
    assert dismiss(server, "over", findings(server, "over")[0]["id"]) == 204
    assert findings(server, "over")[0]["dismissed_by"]
    assert server.session("over")["open_drift"] == 0


def test_calibrate_learns_from_good_sessions_and_the_server_uses_it(server, tmp_path):
    def calibrate(*options):
        command = [sys.executable, "-m", "pilothouse", "calibrate", "--server", server.addr]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        return done.returncode, done.stdout + done.stderr

    def run(session, calls, **fields):
        trace = Trace(session, "ops/tidy")
        return [*trace.work(calls), trace.root(**fields)]

    def mark(session, verdict):
        server.request("PUT", session_path(session, "/mark"), {"mark": verdict}).ok()
        assert server.get(session_path(session, "/mark"))["mark"] == verdict

    send(server, *(each for n in range(40) for each in run(f"tidy{n}", 3 + n % 3)))
    send(server, *run("wrong", 90), *run("failed", 90, error="no"), *run("fine", 4, error="no"))
    mark("wrong", "bad"), mark("fine", "good"), mark("tidy0", "bad"), mark("tidy0", None)

    code, said = calibrate("--agent", "ops/tidy", "--out", tmp_path / "p.json")
    assert (code, "41 good runs" in said, "4.8%" in said) == (0, True, True), said
    (stored,) = server.get("/api/v1/profiles")["items"]
    assert Profile(**stored["profile"]) == Profile.load(tmp_path / "p.json")
    assert "left" not in json.dumps(stored)
    send(server, *run("long", 30), *run("usual", 4))
    assert [kind for kind, _, _ in summary(server, "long")] == ["runaway_spend"]
    assert findings(server, "usual") == findings(server, "wrong") == []

    few = server.request("POST", "/api/v1/profiles/ops%2Ftidy", {"marked_only": True})
    assert (few.status, "at least 19" in few.json()["detail"]) == (409, True)
    code, said = calibrate("--agent", "ops/tidi")
    assert (code, "Did you mean 'ops/tidy'" in said) == (1, True)
    assert calibrate("--agent", "ops/tidy", "--forget")[0] == 0
    send(server, *run("later", 30))
    assert findings(server, "later") == []


def test_an_export_keeps_the_mark_and_dismissals(server):
    trace = Trace("exported")
    send(server, *(trace.call() for _ in range(4)), trace.root())
    [found] = findings(server, "exported")
    server.request("POST", session_path("exported", f"/findings/{found['id']}/dismiss")).ok()
    mark = server.request("PUT", session_path("exported", "/mark"), {"mark": "bad"}).ok()
    before = findings(server, "exported")
    export = server.request("GET", session_path("exported", "/export")).body
    server.request("DELETE", session_path("exported")).ok()
    for _ in range(2):
        assert server.request("POST", "/api/v1/import", export).ok()["rejected"] == 0
        server.wait_until_indexed()
        assert findings(server, "exported") == before
        assert server.get(session_path("exported", "/mark")) == mark
        assert server.session("exported")["open_drift"] == 0
