"""A turn counts under the same labels, whatever the order in which its session's parts come."""

from tests.insights.test_routes import counted, groups
from tests.server.agent import Agent
from tests.support.traces import request, span

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}


def trace_id(session, turn):
    return f"{session}{turn}".encode().ljust(16)


def run(server, session, turn, **labels):
    started = {"input": "Hi", "trace_id": trace_id(session, turn), "labels": labels}
    with Agent(server, session) as agent:
        agent.batch(agent.event(run_started=started), agent.event(run_completed={}))


def call(server, session, turn, **resource):
    made = span(1, 0, CHAT | {"session.id": session}, trace_id=trace_id(session, turn))
    server.send_traces(request(made, resource=resource))


def pass_through(server, session, **resource):
    """A trace that is in this session until its root names another."""
    for number, named in ((2, session), (1, "elsewhere")):
        made = span(number, number - 1, {"session.id": named}, trace_id=trace_id(session, "x"))
        server.send_traces(request(made, resource=resource))


def totals(server, label):
    found = groups(server, by=f"label:{label}")
    return {name: (each["tasks"], each["input_tokens"]) for name, each in found.items()}


def test_a_run_that_was_counted_before_its_spans_came_gets_their_senders_labels(server):
    for turn in "abc":
        run(server, "late", turn)
        counted(server)
        call(server, "late", turn, release=turn)
        counted(server)
    assert totals(server, "release") == dict.fromkeys("abc", (1, 100))


def test_one_turns_label_does_not_replace_anothers_resource_attribute(server):
    run(server, "mixed", 1, prompt="A")
    call(server, "mixed", 1)
    run(server, "mixed", 2)
    call(server, "mixed", 2, prompt="B")
    assert totals(server, "prompt") == {"A": (1, 100), "B": (1, 100)}


def test_a_label_holds_for_its_session_again_once_the_trace_that_differed_has_left(server):
    call(server, "visited", 1, tier="gold")
    call(server, "visited", 2)
    pass_through(server, "visited", tier="free")
    assert totals(server, "tier") == {"gold": (2, 200), "free": (1, 0)}


def test_a_trace_that_leaves_takes_nothing_from_the_labels_of_earlier_runs(server):
    for turn, labels in enumerate([{"tone": "dry"}, {"tone": "warm"}, {}]):
        run(server, "chat", turn, **labels)
    pass_through(server, "chat", tone="dry")
    assert "chat" in [session["id"] for session in server.sessions(label="tone:dry")]
    assert totals(server, "tone")["warm"] == (1, 0)


def test_a_trace_of_several_services_counts_under_its_roots(server):
    for session, order in (("up", (2, 1)), ("down", (1, 2))):
        for number in order:
            made = span(
                number, number - 1, CHAT if number == 2 else {}, trace_id=trace_id(session, 1)
            )
            server.send_traces(request(made, resource={"side": ["front", "back"][number - 1]}))
            counted(server)
    assert totals(server, "side") == {"front": (2, 200)}
