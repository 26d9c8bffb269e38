import asyncio
import csv
import io
import re
from datetime import UTC, datetime, timedelta

import pytest

import pilothouse
from tests.support.activity import turn
from tests.support.server import session_path
from tests.support.traces import START, request, span
from tests.support.waiting import eventually, until


def counted(server, **query):
    return until(lambda: not (found := server.get("/api/v1/insights", **query))["behind"] and found)


def groups(server, **query):
    return {group["name"]: group["figures"] for group in counted(server, **query)["groups"]}


def sheet(server, path):
    reply = server.request("GET", f"/api/v1/insights/{path}")
    return list(csv.DictReader(io.StringIO(reply.body.decode("utf-8-sig"), newline="")))


def test_two_prompts_are_compared_by_completion_and_score(server):
    def attempt(prompt, correct):
        labels, name = {"prompt": prompt}, f"{prompt}{correct}"
        with pilothouse.watch("Sum", server_addr=server.addr, labels=labels, session_id=name) as r:
            r.score("correct", correct)
            if not correct:
                raise ValueError("wrong")

    attempt("A", 1)
    attempt("B", 0.5)
    with pytest.raises(ValueError, match="wrong"):
        attempt("B", 0)
    server.wait_for_session("B0", status="failed")

    found = groups(server, by="label:prompt")
    assert (found["A"]["tasks"], found["A"]["completion_rate"]) == (1, 1)
    assert (found["B"]["tasks"], found["B"]["completion_rate"]) == (2, 0.5)
    assert found["B"]["scores"] == {"correct": {"mean": 0.25, "count": 2}}
    assert "label:prompt" in counted(server)["dimensions"]
    row = next(row for row in sheet(server, "sessions.csv") if row["session"] == "B0.5")
    assert (row["label:prompt"], row["score:correct"], row["tasks"]) == ("B", "0.5", "1")


def test_each_turn_of_a_session_counts_under_its_own_labels(server):
    turns = [({"tone": "dry", "buyer": "7"}, 100), ({"tone": "warm"}, 20), ({}, 3)]
    for labels, tokens in turns:
        options = {"server_addr": server.addr, "labels": labels, "session_id": "chat"}
        with pilothouse.watch("Hi", **options), pilothouse.model_call("m") as call:
            call.record(input_tokens=tokens)
    server.wait_for_session("chat", status="completed", input_tokens=123)

    def totals(by):
        return {k: (v["tasks"], v["input_tokens"]) for k, v in groups(server, by=by).items()}

    until(lambda: totals("label:buyer") == {"7": (3, 123)})
    assert totals("label:tone") == {"dry": (1, 100), "warm": (1, 20)}
    for tone in ("dry", "warm"):
        found = server.get("/api/v1/sessions", label=f"tone:{tone}")["items"]
        assert [session["id"] for session in found] == ["chat"]


async def test_a_run_gives_its_tasks_its_drift_and_its_waits(server):
    @pilothouse.tool
    def look() -> str:
        return "nothing"

    async def agent(task, session, tools):
        for _ in range(3):
            look()
        return pilothouse.InvocationResult(task_id=task.id, text=await pilothouse.ask_human("Ok?"))

    runner = pilothouse.observe(pilothouse.wrap(agent), server_addr=server.addr)
    run = asyncio.create_task(runner.run("Look", session_id="waits", labels={"case": "waits"}))
    server.answer((await eventually(server.approvals))[0], answer="yes").ok()
    assert (await run).success
    await runner.close()
    server.wait_for_session("waits", status="completed")
    until(lambda: all(span["end"] is not None for span in server.spans("waits")))

    found = groups(server, by="label:case")["waits"]
    [wait] = [span for span in server.spans("waits") if span["kind"] == "human"]
    assert (found["tasks"], found["completion_rate"], found["drift"]) == (1, 1, 1)
    assert found["wait_ms"] == pytest.approx(wait["end"] - wait["start"], abs=0.01)


def test_the_run_around_an_agents_turns_is_not_one_of_them(server):
    def times(start, end):
        return {
            "start_time_unix_nano": START + start * 10**9,
            "end_time_unix_nano": START + end * 10**9,
        }

    own = {"trace_id": b"around the turns"}
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "solo"}
    turns = [span(n + 2, 1, agent, **own, **times(n, n + 1)) for n in range(4)]
    server.send_traces(
        request(span(1, **own, **times(0, 4)), *turns, resource={"service.name": "solo"})
    )
    found = groups(server)["solo"]
    assert (found["timed"], found["mean_ms"]) == (4, 1000)
    assert groups(server, by="label:service.name")["solo"]["mean_ms"] == 4000


def test_spans_are_grouped_by_the_role_that_they_state(server):
    worker = {"agent.role": "worker"}
    server.send_traces(request(span(1), span(2, 1, worker), span(3, 1, worker, error="down")))
    [(name, found)] = groups(server, by="role").items()
    assert (name, found["calls"], found["errors"], found["mean_ms"]) == ("worker", 2, 1, 1)


def test_a_cause_or_a_facet_leads_to_exactly_its_sessions(server):
    def having(topic, **period):
        counted(server)
        return sorted(session["id"] for session in server.sessions(having=topic, **period))

    server.send_traces(turn("disk", ["Disk 1 is full"], session="now"))
    server.send_traces(turn("disk", ["Disk 2 is full"], session="then", ago=7200))
    server.send_traces(turn("disk", [None], session="then"))
    server.send_traces(turn("disk", ["Disk 3 is full of holes"], session="other"))
    assert having("cause:Disk … is full") == ["now", "then"]
    since = (datetime.now(UTC) - timedelta(minutes=30)).isoformat()
    assert having("cause:Disk … is full", since=since) == ["now"]

    trace = {"trace_id": b"specialization.."}
    server.send_traces(request(span(2, 1, {"agent.specialization": "tax"}, **trace)))
    assert having("specialization:tax") == [trace["trace_id"].hex()]
    server.send_traces(request(span(1, 0, {"session.id": "moved"}, **trace)))
    assert having("specialization:tax") == ["moved"]


def test_a_step_leads_to_a_session_that_began_before_it(server):
    server.send_traces(turn("slow", seconds=7200, session="slow"))
    since = (datetime.now(UTC) - timedelta(minutes=30)).isoformat()
    assert groups(server, since=since)["slow"]["calls"] == 1
    assert [session["id"] for session in server.sessions(agent="slow", since=since)] == ["slow"]


def test_errors_are_grouped_by_cause_and_go_with_their_session(server):
    errors = [f"Order {n} of 'ann{n}' timed out after {n}.5s" for n in (17, 2048)]
    errors += ["HTTP 429 from https://a.example/1", "HTTP 500 from https://a.example/2"]
    server.send_traces(turn("orders", errors, error="gave up", session="orders"))
    causes = {c["cause"]: c["count"] for c in counted(server)["causes"] if "orders" in str(c)}
    assert causes == {
        "Order … of … timed out after …": 2,
        "HTTP 429 from …": 1,
        "HTTP 500 from …": 1,
    }

    server.request("DELETE", session_path("orders")).ok()
    assert "orders" not in str(server.get("/api/v1/insights", by="tool"))
    assert not any(b"timed out after" in held for held in server.stored().values())


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", 'a;=1+"1",\n2', "a\n=1"])
def test_text_never_becomes_a_formula(server, text):
    server.send_traces(turn(text, labels={text: text}, session=text))
    counted(server)
    for path, column in (("groups.csv", "agent"), ("sessions.csv", "session")):
        rows = sheet(server, path)
        assert text.strip() in [row[column].replace("'", "").strip() for row in rows]
        cells = [cell for row in rows for cell in (*row, *row.values())]
        starts = {part.strip()[:1] for cell in cells for part in re.split("[;\r\n]", cell)}
        assert starts.isdisjoint("=+-@")


@pytest.mark.parametrize(
    ("query", "cause"),
    [("by=prompt", "label:NAME"), ("since=2027-01-02&until=2027-01-01", "must be before")],
)
def test_a_bad_question_is_refused(server, query, cause):
    reply = server.request("GET", f"/api/v1/insights?{query}")
    assert reply.status == 422
    assert cause in reply.json()["detail"]
