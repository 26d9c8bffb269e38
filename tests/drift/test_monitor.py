import gc
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilothouse.drift import DEFAULT_DETECTORS, Monitor, Signal, Step, detector
from pilothouse.model.errors import UsageError
from tests.drift.steps import call, fail, hand, replay, say, user, warnings, work


@pytest.mark.parametrize(("step", "kind"), [(fail(), "failing_loop"), (call(), "tool_loop")])
def test_a_loop_is_one_finding_that_counts_from_three_and_clears(step, kind):
    monitor = Monitor()
    seen = [monitor.observe(step) for _ in range(40)]
    assert seen[:2] == [[], []]
    assert [[(f.kind, f.severity, f.count) for f in found] for found in seen[2:]] == [
        [(kind, "warning", count)] for count in range(3, 41)
    ]
    (cleared,) = monitor.observe(call("other"))
    assert cleared.cleared
    assert {found[0].id for found in seen[2:]} == {cleared.id}


def test_a_failing_loop_replaces_a_vaguer_warning():
    found = replay([fail(n=1), fail(n=2), fail(), fail(), fail()])
    assert [(f.kind, f.cleared) for f in found[-2:]] == [
        ("no_progress", True),
        ("failing_loop", False),
    ]


def test_one_agents_work_does_not_hide_anothers_loop():
    steps = [step for n in range(3) for step in (call(agent="b", n=n), fail())]
    assert [(f.kind, f.agent) for f in replay(steps)] == [("failing_loop", "a")]


def test_the_users_words_clear_a_loop():
    found = replay([fail(), fail(), fail(), user("Try it now"), fail(), fail()])
    assert [f.cleared for f in found] == [False, True]


def test_no_progress_clears_once_work_moves_again():
    found = replay([fail(n=1), fail(n=2), fail(n=3), *work(3)])
    assert [(f.kind, f.cleared) for f in found] == [("no_progress", False), ("no_progress", True)]


def test_a_silence_is_one_stall_which_the_next_step_clears():
    monitor = Monitor()
    monitor.observe(call())
    (stall,) = monitor.silence(1200, agent="a", waiting_on="build")
    assert (stall.kind, stall.severity) == ("stall", "warning")
    assert stall.detail == "Nothing has finished for 1200 s; build is still running."
    assert monitor.silence(2400) == []
    assert [(f.id, f.cleared) for f in monitor.observe(call("build"))] == [(stall.id, True)]


def test_users_can_add_detectors():
    @detector("tool")
    def production(trail):
        if "prod" in trail.step.input:
            return Signal("A call touched production", [trail.last])
        return None

    def shouting(trail):
        return Signal("It shouted", [trail.last]) if trail.step.output.isupper() else None

    steps = [call(db="prod"), call(db="test"), say("NO")]
    found = replay(steps, detectors=[*DEFAULT_DETECTORS, production, shouting])
    assert [(f.kind, f.detail, f.cleared) for f in found] == [
        ("custom", "A call touched production (step 0).", False),
        ("custom", "A call touched production (step 0).", True),
        ("custom", "It shouted (step 2).", False),
    ]
    assert warnings([fail()] * 3, detectors=[]) == []


def test_one_string_is_not_a_list_of_tools():
    with pytest.raises(UsageError, match="list of names"):
        Monitor(tools="read")


def test_memory_does_not_grow_with_the_run():
    monitor = Monitor()

    def held_after(numbers):
        for n in numbers:
            agent = f"agent{n // 4}"
            monitor.observe(say(" ".join(f"w{n}x{k}" for k in range(8)), agent))
            monitor.observe(fail(agent=agent))
            monitor.observe(hand(agent, "next"))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = held_after(range(1500)), held_after(range(1500, 6000))
    finally:
        tracemalloc.stop()
    assert late < 1.3 * early


def test_importing_loads_nothing_heavy():
    code = "import sys, pilothouse.drift; print({'numpy', 'sqlalchemy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


TEXTS = st.sampled_from(
    [None, "", "[]", "{}", '{"a": 1}', '{"a"', "\ud83e", "a b c d e f g", "Done.", "ab " * 400]
)
STEPS = st.builds(
    Step,
    agent=st.sampled_from("ab"),
    kind=st.sampled_from(["tool", "tool", "tool", "llm", "llm", "handoff", "user", "other"]),
    name=st.sampled_from([None, "a", "b"]),
    input=TEXTS,
    output=TEXTS,
    error=st.booleans(),
)


@given(st.lists(STEPS, min_size=1, max_size=5), st.lists(st.integers(0, 4), max_size=80))
def test_findings_open_grow_and_clear_in_order(pool, picks):
    monitor, counts, cleared = Monitor(tools=["a"]), {}, set()
    for position, pick in enumerate(picks):
        for finding in monitor.observe(pool[pick % len(pool)]):
            assert finding.id not in cleared
            if finding.cleared:
                assert finding.count == counts[finding.id]
                cleared.add(finding.id)
            else:
                assert finding.count > counts.get(finding.id, 0)
                assert finding.steps[-1] == position
                counts[finding.id] = finding.count
