"""Who called whom, and in which order."""

from pilothouse.model.a2a import FORWARD_SPAN, REJECT_SPAN
from pilothouse.model.spans import Attr
from tests.console.sessions import busy_team, send, send_many, step
from tests.support.server import session_path


def edges(server, session, *fields):
    graph = server.get(session_path(session, "/graph"))
    return {(e["source"], e["target"], *(e[name] for name in fields)) for e in graph["edges"]}


def story(server, session, **query):
    steps = server.get(session_path(session, "/sequence"), **query)["steps"]
    return [(each["kind"], each["source"], each["target"]) for each in steps]


def test_calls_are_counted_timed_and_lit_and_told_in_order(server):
    s = "team"
    send(
        server,
        [
            step(s, 1, "lead", 0, None, kind="agent", agent="lead"),
            step(s, 2, "scout", 1, 3, parent=1, kind="agent"),
            step(s, 3, "search", 1.5, 2, parent=2, error="Down"),
            step(s, 4, "scout", 3, 4, parent=1, kind="agent", error="Gave up"),
            step(s, 5, "writer", 5, None, parent=1, kind="agent", agent="writer"),
            step(s, 6, "search", 6, None, parent=5, agent="writer"),
        ],
    )
    assert edges(server, s, "calls", "failed", "open", "total_ms") == {
        ("request:", "agent:lead", 1, 0, 1, 0),
        ("agent:lead", "agent:scout", 2, 1, 0, 3000),
        ("agent:lead", "agent:writer", 1, 0, 1, 0),
        ("agent:scout", "tool:search", 1, 1, 0, 500),
        ("agent:writer", "tool:search", 1, 0, 1, 0),
    }
    nodes = server.get(session_path(s, "/graph"))["nodes"]
    assert [node["name"] for node in nodes if node["active"]] == ["lead", "search", "writer"]
    there_and_back = [("call", "lead", "scout"), ("return", "scout", "lead")]
    assert story(server, s, tools="false") == [
        ("call", None, "lead"),
        *there_and_back * 2,
        ("call", "lead", "writer"),
    ]
    [tool] = server.get(session_path(s, "/sequence"), offset=2, limit=1)["steps"]
    assert (tool["name"], tool["status"], tool["busy"]) == ("search", "error", ["lead", "scout"])


def test_a_handoff_is_one_arrow_even_where_the_next_agent_nests_under_the_first(server):
    s, to = "desk", {Attr.HANDOFF_TO: "billing"}
    send(
        server,
        [
            step(s, 1, "triage", 0, 5, kind="agent", agent="triage"),
            step(s, 2, "transfer", 1, 2, parent=1, kind="handoff", agent="triage", attrs=to),
            step(s, 3, "billing", 2, 4, parent=1, kind="agent", agent="billing"),
        ],
    )
    assert edges(server, s, "handoff") == {
        ("request:", "agent:triage", False),
        ("agent:triage", "agent:billing", True),
    }


def test_relayed_messages_join_their_peers_and_a_refusal_is_marked(server):
    s, to = "star", {Attr.HANDOFF_TO: "deployer"}
    send(
        server,
        [
            step(s, 1, FORWARD_SPAN, 0, 3, kind="other", agent="hub"),
            step(s, 2, "a2a.task", 1, 2, parent=1, kind="agent", agent="worker"),
            step(s, 3, REJECT_SPAN, 4, 5, kind="handoff", agent="worker", attrs=to, error="No"),
        ],
    )
    assert edges(server, s, "refused") == {
        ("agent:hub", "agent:worker", False),
        ("agent:worker", "agent:deployer", True),
    }


def test_windows_of_a_long_sequence_add_up_and_the_graph_agrees_with_the_totals(server):
    send_many(server, busy_team("busy"), 1000)
    whole = story(server, "busy", limit=5000)
    assert len(whole) == 400 + 2 * 100
    assert whole == [x for at in (0, 250, 500) for x in story(server, "busy", offset=at, limit=250)]
    nodes, session = server.get(session_path("busy", "/graph"))["nodes"], server.session("busy")
    for kind in ("tool", "llm"):
        assert sum(n["calls"] for n in nodes if n["kind"] == kind) == session[f"{kind}_calls"]


def test_of_too_many_tools_the_failing_ones_are_kept_and_the_rest_are_counted(server):
    send(
        server,
        [step("many", n, f"t{n}", n, n, error="x" if n == 77 else None) for n in range(1, 101)],
    )
    graph = server.get(session_path("many", "/graph"))
    assert graph["omitted"] == 60
    assert "t77" in [node["name"] for node in graph["nodes"]]
