"""How tool calls are put in order, for any tree of spans."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.store.queries.calls import ToolRow
from pilothouse.views.flow.arrange import WIDEST, Fork, Gap, Repeat, arrange, leaves, summarise

SECOND = 10**9


def row(number, name, start, end, parent="", status="ok", agent="a"):
    start_ns, end_ns = round(start * SECOND), round(end * SECOND)
    return ToolRow(start_ns, f"{number:04}", end_ns, name, agent, status, 1, parent, number)


def outline(steps):
    return [
        [outline(way) for way in step.branches]
        if isinstance(step, Fork)
        else f"{step.calls[0].name if isinstance(step, Repeat) else '…'}{len(step.calls)}"
        for step in steps
    ]


@st.composite
def sessions(draw, nested=True):
    groups = [f"g{n}" for n in range(draw(st.integers(0, 4 * nested)))]
    parents = {
        (1, g): draw(st.sampled_from(["", "gone", *groups[:n]])) for n, g in enumerate(groups)
    }
    calls = []
    for number in range(draw(st.integers(0, 60))):
        start = draw(st.integers(1, 40))
        parent = draw(st.sampled_from(["", *groups, *(c.span_id for c in calls[-2:] if nested)]))
        name, status = draw(st.sampled_from("abc")), draw(st.sampled_from(["ok", "ok", "error"]))
        calls.append(row(number, name, start, start + draw(st.integers(0, 9)), parent, status))
    return sorted(calls), parents


def calls_in(steps):
    return [call for leaf in leaves(steps) for call in leaf.calls]


@settings(derandomize=True, deadline=None)
@given(sessions())
def test_every_call_is_placed_once_and_only_like_calls_fold(session):
    calls, parents = session
    for steps in (arrange(calls, parents), summarise(calls)):
        assert sorted(calls_in(steps)) == calls
        for leaf in leaves(steps):
            assert leaf.calls
            assert isinstance(leaf, Gap) or len({(c.name, c.status) for c in leaf.calls}) == 1
    assert calls_in(summarise(calls)) == calls


@settings(derandomize=True, deadline=None)
@given(sessions(nested=False))
def test_an_arrow_never_leads_to_a_call_that_began_before_the_last_one_ended(session):
    def check(steps):
        for earlier, later in pairwise(steps):
            ended = max(call.end_ns for call in calls_in([earlier]))
            assert ended <= min(call.start_ns for call in calls_in([later]))
        for fork in (step for step in steps if isinstance(step, Fork)):
            assert 2 <= len(fork.branches) <= WIDEST
            for way in fork.branches:
                check(way)

    check(arrange(*session))


def test_agents_at_work_together_get_a_branch_each_so_that_a_loop_still_folds():
    calls = [row(n, "poll", n, n + 0.4, "left", agent="l") for n in (1, 2, 3)]
    calls += [row(n + 10, name, n + 0.5, n + 0.9, "right") for n, name in ((1, "x"), (2, "y"))]
    parents = {(1, "left"): "", (1, "right"): ""}
    assert outline(arrange(sorted(calls), parents)) == [[["poll3"], ["x1", "y1"]]]


def test_a_tool_comes_before_the_calls_made_inside_it_however_deep():
    chain = [row(n, f"t{n}-", n, 5000 - n, f"{n - 1:04}") for n in range(1, 1500)]
    assert outline(arrange(chain, {})) == [f"t{n}-1" for n in range(1, 1500)]


def test_a_clock_that_rounds_to_milliseconds_makes_no_fork():
    assert outline(arrange([row(1, "a", 1, 2.0006), row(2, "b", 2, 3)], {})) == ["a1", "b1"]


def test_a_very_wide_fork_folds_like_calls_and_counts_the_rest():
    assert outline(arrange([row(n, "get", 1, 2) for n in range(50)], {})) == ["get50"]
    [fork] = outline(arrange([row(n, f"t{n}-", 1, 2) for n in range(50)], {}))
    assert (len(fork), fork[0], fork[-1]) == (WIDEST, ["t0-1"], ["…39"])
