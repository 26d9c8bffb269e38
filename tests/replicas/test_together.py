"""Replicas on one PostgreSQL act as one server."""

import gzip
import json
import os
import threading
from compression import zstd
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pilothouse.ingest.spans import SpanWriter
from pilothouse.store.location import locate
from pilothouse.store.queries.guesses import PER_PAIR
from pilothouse.store.store import Store
from tests.server.agent import Agent
from tests.support.accounts import PASSWORD, calling, sign_in, signed_in, token
from tests.support.activity import receiver, turn
from tests.support.balancer import Balancer
from tests.support.postgres import sql
from tests.support.server import session_path
from tests.support.traces import decode, request, span
from tests.support.waiting import until


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.database(migrated=False)


@pytest.fixture(scope="module")
def backend():
    with receiver() as listening:
        yield listening


@pytest.fixture(scope="module")
def pair(start, url, backend):
    return start(url, 2, "--forward", f"http://{backend.addr}")


def watching(server, session_id, **options):
    return connect(f"ws://{server.addr}/api/v1/live?session={session_id}", proxy=None, **options)


def wait_for_text(viewer, text):
    while text not in viewer.recv(30):
        pass


def said(session_id, text, number=1):
    attrs = {"session.id": session_id, "input.value": text}
    return request(span(number, 0, attrs, trace_id=os.urandom(16)))


def test_replicas_that_start_together_migrate_once(pair, url):
    assert len(sql(url, "SELECT * FROM alembic_version")) == 1
    assert [each.request("GET", "/readyz").status for each in pair] == [200, 200]


def test_an_agent_on_one_is_watched_and_steered_from_the_other(pair):
    a, b = pair
    with watching(b, "far") as viewer, Agent(a, "far") as agent:
        agent.start()
        wait_for_text(viewer, "Book a table")
        until(lambda: a.get(session_path("far", "/viewers"))["items"])

        kinds = ["pause", "resume"] * 10
        sent = [server.control("far", kind) for server, kind in zip(cycle([b, a]), kinds)]
        assert [agent.control()["id"] for _ in sent] == [control["id"] for control in sent]
        for control in sent:
            agent.receipt(control, "delivered")
            agent.receipt(control, "applied")
        wait_for_text(viewer, '"applied"')
        b.wait_for_receipt(sent[-1])

        asked = agent.ask()
        with ThreadPoolExecutor() as pool:
            replies = list(pool.map(lambda s, d: s.answer(asked, d), pair, ["approve", "reject"]))
        assert sorted(reply.status for reply in replies) == [200, 409]
        assert agent.control()["kind"] == ("approve" if replies[0].status == 200 else "reject")
    until(lambda: not a.get(session_path("far", "/viewers"))["items"])


def test_a_cursor_never_skips_a_late_commit(pair, url):
    """A third replica takes its version, and commits only after later spans have been sent."""
    begun, late = threading.Event(), threading.Event()
    decoded, seen, cursor, turns = decode(said("late", "slow")), set(), 0, cycle(pair)

    def slow(write):
        SpanWriter().store(write, decoded.rows, decoded.spans, lifted={}, watched=False)
        begun.set()
        late.wait(30)

    def send(number):
        pair[number % 2].send_traces(said("late", "quick", number))

    def poll():
        nonlocal cursor
        update = next(turns).get("/api/v1/live", session="late", cursor=cursor)
        cursor, timeline = update["cursor"], (update["session"] or {}).get("timeline")
        if timeline:
            seen.update(int(each, 16) for each in timeline["columns"]["span_id"])
        return seen

    with closing(Store(locate(url))) as store, ThreadPoolExecutor(4) as pool:
        store.writer.submit(slow)
        assert begun.wait(30)
        sending = pool.map(send, range(2, 61))
        until(lambda: sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        poll(), poll()
        late.set()
        until(lambda: poll() == set(range(1, 61)))
        list(sending)


def test_what_follows_ingest_happens_once_and_shows_on_both(pair, backend):
    a, b = pair
    rule = a.post("/api/v1/alerts/rules", {"name": "Once", "agent": "twin", "when": "failure"})
    failure = turn("twin", ["numbat"] * 4, error="gave up", session="once")
    for server in pair:
        server.send_traces(failure)
    for server in pair:
        server.wait_until_indexed()
        assert [each["id"] for each in server.sessions(q="numbat")] == ["once"]
        until(lambda server=server: not server.get("/api/v1/insights")["behind"])
        groups = server.get("/api/v1/insights")["groups"]
        assert [each["figures"]["calls"] for each in groups if each["name"] == "twin"] == [4]
        found = server.get(session_path("once", "/findings"))["items"]
        assert len({each["kind"] for each in found}) == len(found) > 0

    b.send_traces(turn("twin", error="the end"))
    until(lambda: b"the end" in b"".join(gzip.decompress(body) for *_, body in backend.got))
    assert sum(gzip.decompress(body).count(b"gave up") for *_, body in backend.got) == 1
    until(lambda: "the end" in str(b.get("/api/v1/alerts")))
    assert [each["rule_id"] for each in b.get("/api/v1/alerts")["items"]] == [rule["id"]] * 2


def test_either_replica_deletes_a_session_for_both(pair, url):
    for first, second in pair, pair[::-1]:
        first.send_traces(said("doomed", "quokka") + said("kept", "wombat"))
        first.wait_until_indexed()
        with watching(first, "doomed") as viewer:
            wait_for_text(viewer, '"doomed"')
            assert second.request("DELETE", session_path("doomed")).status == 204
            blocks = b"".join(zstd.decompress(b) for (b,) in sql(url, "SELECT data FROM blocks"))
            for left in (blocks.decode("latin-1"), str(sql(url, "SELECT * FROM search_1"))):
                assert ("quokka" in left, "wombat" in left) == (False, True)
            wait_for_text(viewer, '"detail":null')
        assert first.session("doomed") is None


def test_retention_cuts_once_however_many_replicas_enforce_it(start, postgres):
    [first] = start(url := postgres.database(), 1)
    for number in range(10):
        first.send_traces(b"".join(said(f"s{number}", os.urandom(500).hex()) for _ in range(50)))
    first.wait_until_indexed()
    until(lambda: not first.get("/api/v1/insights")["behind"])
    limit = first.get("/api/v1/server")["storage_bytes"] * 0.7
    start(url, 2, "--max-size", f"{limit / 1000}kB")
    until(lambda: first.get("/api/v1/server")["storage_bytes"] <= limit)
    until(lambda: not sql(url, "SELECT 1 FROM erasures"))
    left = {session["id"] for session in first.sessions()}
    assert {f"s{n}" for n in range(5, 10)} <= left <= {f"s{n}" for n in range(3, 10)}


def test_sign_ins_tokens_and_their_limits_hold_on_every_replica(start, postgres, tmp_path):
    a, b = start(postgres.database(), 2)
    a.post("/api/v1/accounts", {"name": "ada", "role": "admin", "password": PASSWORD})
    until(lambda: b.request("GET", "/api/v1/me").status == 401)
    with Balancer(tmp_path, a, b) as balancer:
        ada = signed_in(balancer, "ada")
        assert [ada.get("/api/v1/me")["name"] for _ in range(2)] == ["ada", "ada"]
        viewer = token(ada, "wall", "viewer")
        on_a, on_b = (calling(server, **viewer.credentials) for server in (a, b))
        with watching(b, "s", additional_headers=on_b.credentials) as socket:
            assert json.loads(socket.recv(30))["approvals"] == []
            ada.request("DELETE", f"/api/v1/tokens/{viewer.token_id}").ok()
            with pytest.raises(ConnectionClosed):
                wait_for_text(socket, "never")
        until(lambda: {s.request("GET", "/api/v1/me").status for s in (on_a, on_b)} == {401})

        tries = [sign_in(balancer, "ada", "wrong").status for _ in range(PER_PAIR + 2)]
        assert tries == [401] * PER_PAIR + [429] * 2


def test_a_replica_that_masks_less_than_a_running_one_does_not_start(start, postgres):
    url, strict = postgres.database(), ["--mask", "hunter[2]", "--no-content"]
    [first] = start(url, 1, *strict)
    until(lambda: sql(url, "SELECT 1 FROM notices WHERE topic = 'masks'"))
    assert b"hunter" not in b"".join(first.stored().values())
    with pytest.raises(AssertionError, match="has --no-content that this one lacks"):
        start(url, 1, *strict[:2])
    with pytest.raises(AssertionError, match="has a --mask that this one lacks"):
        start(url, 1, "--mask", "other", "--no-content")
    [stricter] = start(url, 1, "--mask", "other", *strict)
    first.stop()
    stricter.stop()
    [plain] = start(url, 1)
    assert plain.sessions() == []
