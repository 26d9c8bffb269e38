import json
import os

import pytest
from websockets.sync.client import connect

from tests.server.agent import Agent
from tests.support.server import session_path
from tests.support.traces import START, request, span


def say(server, session_id, text, start=START, **attrs):
    attrs = {"session.id": session_id, "output.value": text, **attrs}
    times = {"start_time_unix_nano": start, "end_time_unix_nano": start + 1}
    server.send_traces(request(span(1, 0, attrs, trace_id=os.urandom(16), **times)))


def ids(sessions):
    return [session["id"] for session in sessions]


def updates(server, query):
    with connect(f"ws://{server.addr}/api/v1/live?{query}", proxy=None) as socket:
        while True:
            yield json.loads(socket.recv(30))


def next_timeline(stream):
    return next(u for u in stream if u["session"] and u["session"]["timeline"])


@pytest.mark.parametrize("odd", ["a/b", "a%2Fb", "a b?c#d", "开始/timeline", "..."])
def test_an_id_may_hold_any_character(shared, name, odd):
    say(shared, name + odd, "hello")
    assert shared.session(name + odd)["id"] == name + odd
    assert len(shared.spans(name + odd)) == 1


def test_a_trace_moves_to_the_session_that_its_root_names(shared, trace, name):
    shared.send_traces(request(span(2, 1, trace_id=trace)))
    assert shared.session(trace.hex())["status"] == "running"
    shared.send_traces(request(span(1, 0, {"session.id": name}, trace_id=trace, error="no")))
    assert shared.session(trace.hex()) is None
    shared.wait_for_session(name, span_count=2, status="failed", error_count=1)


def test_a_long_deep_session_opens_whole_and_without_payloads(shared, trace):
    chain = [span(n, n - 1, {"input.value": "payload"}, trace_id=trace) for n in range(1, 20_001)]
    shared.send_traces(request(*chain))
    reply = shared.request("GET", session_path(trace.hex(), "/timeline"))
    assert {len(column) for column in reply.json()["columns"].values()} == {20_000}
    assert b"payload" not in reply.body


def test_trace_id_settles_a_clash_of_span_ids(shared, trace, name):
    say(shared, name, "first")
    shared.send_traces(request(span(1, 0, {"session.id": name}, trace_id=trace, name="second")))
    assert shared.request("GET", session_path(name, f"/spans/{1:016x}")).status == 409
    assert shared.span(name, f"{1:016x}", trace_id=trace.hex())["name"] == "second"


def test_search_and_filters(server):
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    model = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    say(server, "s1", "the red parcel is at the Café", **tool, **{"gen_ai.agent.name": "clerk"})
    say(server, "s1", "order A-100")
    say(
        server,
        "s2",
        "a parcel, red. 我们开始吧",
        START + 86_400 * 10**9,
        benchmark_id="b:7",
        **model,
    )
    server.send_traces(request(span(1, 0, {"session.id": "s3"}, name="fetch", error="timed out")))
    server.wait_until_indexed()
    for filters, found in [
        ({"q": "PARCEL red"}, ["s2", "s1"]),
        ({"q": '"red parcel"'}, ["s1"]),
        ({"q": "cafe a-100"}, ["s1"]),
        ({"q": "开始"}, ["s2"]),
        ({"q": "parc"}, []),
        ({"q": "parc*"}, ["s2", "s1"]),
        ({"q": "timed fetch"}, ["s3"]),
        ({"q": "%"}, []),
        ({"q": "cafe - order"}, ["s1"]),
        ({"q": '"red parc"*'}, ["s1"]),
        ({"status": ["failed", "lost"]}, ["s3"]),
        ({"agent": "clerk", "tool": "refund"}, ["s1"]),
        ({"agent": "clerk", "model": "gpt-4o"}, []),
        ({"label": ["benchmark_id:b:7", "service.name=shop"]}, ["s2"]),
        ({"since": "2027-01-02T00:00:00"}, ["s2"]),
        ({"until": "2027-01-02", "q": "parcel"}, ["s1"]),
    ]:
        assert ids(server.sessions(**filters)) == found, filters

    with Agent(server, "s0") as agent:
        agent.start()
        agent.ask()
    say(server, "s4", "newest", START * 2)
    first = server.get("/api/v1/sessions", limit=3)
    rest = server.get("/api/v1/sessions", limit=3, cursor=first["next_cursor"])
    assert ids(first["items"] + rest["items"]) == ["s0", "s4", "s2", "s3", "s1"]
    assert rest["next_cursor"] is None


def test_search_for_a_word_in_thousands_of_traces(shared, name):
    attrs = {"session.id": name, "output.value": "aardvark"}
    shared.send_traces(request(*(span(1, 0, attrs, trace_id=os.urandom(16)) for _ in range(2100))))
    shared.wait_until_indexed()
    assert ids(shared.sessions(q="aardvark")) == [name]


def test_search_pages_reach_sessions_far_down_the_list(shared, name):
    for n in range(20):
        say(shared, f"{name}-{n}", f"all{name} " + f"few{name}" * (n in (0, 1, 18)), START + n)
    shared.wait_until_indexed()
    for word, numbers in (("all", range(19, -1, -1)), ("few", (18, 1, 0))):
        found, cursor = [], ""
        while cursor is not None:
            page = shared.get("/api/v1/sessions", q=word + name, limit=1, cursor=cursor)
            found, cursor = found + ids(page["items"]), page["next_cursor"]
        assert found == [f"{name}-{n}" for n in numbers]


@pytest.mark.parametrize("part", ["events", "controls", "interventions", "findings"])
def test_an_empty_cursor_is_the_start(shared, name, part):
    say(shared, name, "hello")
    assert shared.get(session_path(name, f"/{part}"), cursor="")["items"] == []


@pytest.mark.parametrize("query", ["cursor=x", "limit=0", "status=odd", "label=x", "since=soon"])
def test_a_bad_query_says_what_is_wrong(shared, query):
    reply = shared.request("GET", f"/api/v1/sessions?{query}")
    assert reply.status == 422
    assert query.partition("=")[0] in reply.json()["detail"]


def test_a_viewer_sees_changes_and_resumes_from_its_cursor(shared, trace, name):
    def send(*numbers, **options):
        named = {"session.id": name}
        spans = [span(n, n - 1, named, trace_id=trace, name=str(n), **options) for n in numbers]
        shared.send_traces(request(*spans))

    stream = updates(shared, f"session={name}")
    assert next(stream)["session"]["detail"] is None
    send(1, 2, running=True)
    seen = next_timeline(stream)
    assert seen["session"]["timeline"]["columns"]["end"] == [None, None]
    assert name in ids(seen["sessions"])
    stream.close()

    send(2, 3)
    stream = updates(shared, f"session={name}&cursor={seen['cursor']}")
    missed = next(stream)["session"]
    assert not missed["timeline"]["complete"]
    assert sorted(missed["timeline"]["columns"]["name"]) == ["2", "3"]
    assert missed["timeline"]["columns"]["end"] == [1, 1]
    assert missed["detail"]["span_count"] == 3

    shared.request("DELETE", session_path(name)).ok()
    gone = next(update for update in stream if update["session"])
    assert (gone["session"]["detail"], gone["refetch_sessions"]) == (None, True)


def test_a_viewer_is_told_of_traces_that_join_and_leave(shared, trace, name):
    def timeline(session_id, cursor):
        return shared.get("/api/v1/live", session=session_id, cursor=cursor)["session"]["timeline"]

    for session_id in (name, f"{name}-outer"):
        say(shared, session_id, "earlier")
    shared.send_traces(request(span(3, 2, {"session.id": name}, trace_id=trace)))
    cursor = shared.get("/api/v1/live")["cursor"]
    shared.send_traces(request(span(2, 0, {"session.id": f"{name}-outer"}, trace_id=trace)))
    left, joined = timeline(name, cursor), timeline(f"{name}-outer", cursor)
    assert (left["complete"], len(left["columns"]["name"])) == (True, 1)
    assert (joined["complete"], len(joined["columns"]["name"])) == (False, 2)
    assert timeline(name, cursor + 10**6)["complete"]
