"""The flow and the session log, through the real server, the command and real Mermaid."""

import itertools
import json
import random
from pathlib import Path
from urllib.parse import quote

import pytest

from tests.console.sessions import send, send_many, step
from tests.support import traces
from tests.support.command import pilothouse
from tests.support.server import session_path
from tests.views import mermaid

LOG = Path(__file__).parents[1] / "data" / "session_log.json"
AWKWARD = [
    *("end", "state", "note", "a[0]", "f(x)", "开始", "结束", "[*]", "a --> b", "a|b", "x;y", "{}"),
    *('say "hi"', "it's", "two\nlines", "back\\slash", "`code`", "**bold**", "__init__", "1. one"),
    *("- item", "# title", "#35;", "&amp;", "<script>alert(1)</script>", "<img src=x>", "<br/>"),
    *("%% comment", "%%{init: {'theme': 'dark'}}%%", "direction LR", "<<fork>>", "a:::b", "🙂"),
    *("$$x^2$$", "fa:fa-car", "www.example.com", "a@example.com", "ﬂ°°60¶ß", "style a:#b;", "---"),
]


def call(session, number, name, start=None, end=None, arguments=None, **extra):
    start = number if start is None else start
    attrs = {} if arguments is None else {"gen_ai.tool.call.arguments": json.dumps(arguments)}
    return step(session, number, name, start, end or start + 0.5, attrs=attrs, **extra)


def flow_of(server, session):
    return server.get(f"/api/v1/flows/{quote(session, safe='')}")


def titles(flow):
    return [(state["title"] or state["kind"]) for state in flow["states"][1:-1]]


def said(state):
    repeats = f"×{state['count']}" if state["kind"] == "calls" and state["count"] > 1 else ""
    parts = (state["title"], repeats, *state["lines"], state["error"], state["footer"])
    return mermaid.squeezed("".join(parts))


def assert_drawn_as_it_says(*flows):
    for flow, picture in zip(flows, mermaid.render(*(f["diagram"] for f in flows)), strict=True):
        note = [mermaid.squeezed(flow["metadata"]["summary"] or "")]
        expected = filter(None, [*map(said, flow["states"]), *note])
        assert sorted(mermaid.labels(picture)) == sorted(expected)
        assert not {each.tag.partition("}")[2] for each in picture.iter()} & {"script", "img", "a"}


def test_calls_are_in_order_with_arguments_timing_failures_repeats_and_forks(server):
    s = "shop/1 ü"
    spans = [
        step(s, 99, "clerk", 0, 10, kind="agent", attrs={"benchmark_id": "001"}),
        call(s, 1, "find", arguments={"item": "rope", "limit": 3}, parent=99),
        *(call(s, n, "pay", arguments={"eur": 9}, error="Declined", parent=99) for n in (2, 3, 4)),
        call(s, 5, "pay", arguments={"eur": 8}, parent=99),
        call(s, 6, "mail", 6, 8, parent=99),
        call(s, 7, "pack", 6.5, 7, parent=99),
        call(s, 8, "find", 9, parent=99),
    ]
    send(server, spans[::-1])
    flow = flow_of(server, s)

    assert titles(flow) == ["find", "pay", "pay", "fork", "mail", "pack", "join", "find"]
    assert flow["session_id"] == s
    assert flow["metadata"] == {
        "session_id": s,
        "benchmark_id": "001",
        "state_count": 8,
        "tool_count": 8,
        "failed_count": 3,
        "execution_time_ms": 10_000,
        "summary": None,
    }
    lines = [line.strip() for line in flow["diagram"].splitlines()]
    assert {
        'state "find<br/>item = rope, limit = 3<br/>500 ms" as s1',
        'state "pay ×3<br/>eur = 9<br/>Failed#58; Declined<br/>1.5 s in all" as s2',
        *("state s4 <<fork>>", "s4 --> s5", "s4 --> s6", "s5 --> s7", "s6 --> s7"),
        *("[*] --> s0", "s9 --> [*]", "class s2 failed"),
    } <= set(lines)
    assert_drawn_as_it_says(flow)
    text = server.request("GET", f"/api/v1/flows/{quote(s, safe='')}?format=mermaid")
    assert (text.body.decode(), text.headers.get_content_type()) == (flow["diagram"], "text/plain")
    assert pilothouse("flow", s, server=server).stdout == flow["diagram"]


def test_an_unknown_session_is_a_404_and_one_with_no_tools_goes_straight_to_its_end(server):
    for path in ("/api/v1/flows/nobody", "/api/v1/flows/nobody?format=mermaid"):
        assert server.request("GET", path).status == 404
    send(server, [step("quiet", 1, "poet", 0, 2, kind="agent")])
    assert [state["kind"] for state in flow_of(server, "quiet")["states"]] == ["prompt", "outcome"]
    assert server.request("GET", "/api/v1/flows/quiet?format=png").status == 422


def test_a_running_call_is_shown_as_running_and_is_not_yet_in_the_log(server):
    send(server, [call("live", 1, "done", parent=9), step("live", 2, "slow", 2, None, parent=9)])
    flow = flow_of(server, "live")
    assert [state["status"] for state in flow["states"][1:]] == ["ok", "running", "running"]
    assert "--> [*]" not in flow["diagram"]
    assert [t["tool_name"] for t in server.get(session_path("live", "/log"))["tools"]] == ["done"]


def test_awkward_and_random_words_stay_words(server):
    chance = random.Random(6)
    pieces = [*AWKWARD, *"\"'`*_#;:<>[]{}()|\\&$%~=!. -+"]
    noise = ["".join(chance.choices(pieces, k=3)) + "." for _ in range(120)]
    for session, names in (("awkward", AWKWARD), ("noise", noise)):
        numbered = enumerate(names, 1)
        send(server, [call(session, n, w, arguments={w: w}, error=w, agent=w) for n, w in numbered])
    awkward = flow_of(server, "awkward")
    assert titles(awkward) == [" ".join(name.split()) for name in AWKWARD]
    assert_drawn_as_it_says(awkward, flow_of(server, "noise"))


@pytest.mark.parametrize(("count", "letter"), [(3000, "a"), (400, "a"), (190, "😀")])
def test_a_huge_session_is_summarised_within_mermaids_limits_and_says_so(server, count, letter):
    s, long = f"huge-{count}", letter * 90
    spans = (
        call(s, n, f"{n // 4 % 5}{long}", 4 * n, arguments={long: n}) if count == 3000
        else call(s, n, f"{n % 5}{long}", arguments={long: n})
        for n in itertools.count(2)
    )  # fmt: skip
    send_many(server, spans, count - 1)
    send(server, [call(s, 1, "culprit", count // 2 + 0.6, count // 2 + 0.7, error="Boom")])
    flow = flow_of(server, s)

    assert flow["metadata"]["tool_count"] == sum(x["count"] for x in flow["states"]) == count
    assert "culprit" in titles(flow)
    assert f"of {count:,} calls are only counted" in flow["metadata"]["summary"]
    assert len(flow["diagram"].encode("utf-16-le")) // 2 <= 50_000
    assert_drawn_as_it_says(flow)


@pytest.mark.parametrize("dialect", traces.DIALECTS)
def test_the_flow_and_the_log_hold_every_tool_call_of_each_dialect(server, dialect):
    before = {session["id"] for session in server.sessions(limit=500)}
    for signal in ("", "logs"):
        for body, is_json in traces.bodies(dialect, signal):
            kind = "application/json" if is_json else "application/x-protobuf"
            server.send_traces(body, kind, f"/v1/{signal or 'traces'}")
    sessions = server.sessions(limit=500)
    for session in [each for each in sessions if each["id"] not in before] or pytest.fail(dialect):
        names = sorted(s["name"] for s in server.spans(session["id"]) if s["kind"] == "tool")
        states = flow_of(server, session["id"])["states"]
        assert sorted(s["title"] for s in states for _ in range(s["count"])) == names
        log = server.get(session_path(session["id"], "/log"))
        assert sorted(tool["tool_name"] for tool in log["tools"]) == names
        server.request("DELETE", session_path(session["id"])).ok()


def test_a_log_comes_back_as_it_was_imported_and_a_file_needs_no_server(server, tmp_path):
    given = json.loads(LOG.read_text())
    pilothouse("import", LOG, server=server)
    log = server.get(session_path(given["session_id"], "/log"))
    fields = ("tool_name", "params", "result", "status")
    assert [[t[f] for f in fields] for t in log["tools"]] == [
        [t[f] for f in fields] for t in given["tools"]
    ]
    assert log["benchmark_id"] == given["benchmark_id"]

    saved = tmp_path / "saved on Windows.json"
    saved.write_text(json.dumps(log, indent=2), "utf-16", newline="\r\n")
    assert json.loads(pilothouse("flow", saved, "--json").stdout) == flow_of(
        server, given["session_id"]
    )


def test_the_command_names_what_is_wrong(server, tmp_path):
    given, two = json.loads(LOG.read_text()), tmp_path / "two.jsonl"
    two.write_text("\n".join(json.dumps(given | {"session_id": name}) for name in "ab"))
    assert "Pass --session with one of: a, b" in pilothouse("flow", two, status=1).stderr
    assert "get_balance" in pilothouse("flow", two, "--session", "b").stdout
    missing = pilothouse("flow", "absent.json", server=server, status=1).stderr
    assert "There is no file absent.json" in missing
