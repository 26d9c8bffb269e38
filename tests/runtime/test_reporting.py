import asyncio

import pytest

from pilothouse import ParallelDAGExecutor, StopCause, UsageError
from tests.support.runs import Rig, plan, statuses


def reporting(*reports, returns=""):
    """An agent that makes these reports in task a, and the list of their replies."""
    replies = []

    async def agent(task, session, tools):
        by_name = {tool.name.split("_", 1)[1]: tool for tool in tools}
        for name, fields in reports if task.id == "a" else ():
            replies.append(await by_name[name](**fields))
            await asyncio.sleep(0.002)
        return returns if task.id == "a" else str(session.inputs(task))

    return agent, replies


@pytest.mark.parametrize(
    ("option", "count"), [(False, 7), (True, 10), (["declare_task_skipped"], 8)]
)
async def test_which_tools_are_offered(option, count):
    rig = Rig(lambda task, session, tools: len(tools), drift_self_reporting=option)
    assert (await rig.start()).raw == count


def test_an_unknown_tool_is_named():
    with pytest.raises(UsageError, match="Did you mean 'declare_task_skipped'"):
        Rig(print, drift_self_reporting=["declare_task_skiped"])


async def test_a_reported_completion_counts_once_and_dependants_get_the_full_output():
    done = ("task_completed", {"summary": "short", "artifacts": {"file": "a.md"}})
    agent, replies = reporting(
        ("task_started", {}),
        ("task_progress", {"fraction": 0.5}),
        done,
        done,
        ("task_failed", {"reason": "too late"}),
        returns="all of it",
    )
    rig = Rig(agent, plan("a>b"), executor=ParallelDAGExecutor())
    outcome = await rig.start()
    assert [reply.get("idempotent") for reply in replies[:4]] == [True, None, None, True]
    assert replies[4]["error"] == "invalid_transition"
    assert outcome.output == "{'a': 'all of it'}"
    assert outcome.session.completed_results["a"] == "short"
    assert outcome.session.task_progress == {"a": 0.5}
    assert rig.of("task_completed")[0].artifacts == {"file": "a.md"}


@pytest.mark.parametrize(
    ("name", "fields", "error"),
    [
        ("task_completed", {}, "missing_required_field"),
        ("task_progress", {"fraction": "half"}, "invalid_field"),
        ("task_progress", {"fraction": 50}, "invalid_field"),
        ("task_completed", {"summary": "x", "task_id": "made up"}, "unknown_task"),
        ("task_completed", {"summary": "x", "task_id": "b"}, "not_your_task"),
    ],
)
async def test_a_bad_report_is_refused_and_changes_nothing(name, fields, error):
    agent, replies = reporting((name, fields))
    rig = Rig(agent, plan("a>b"))
    assert (await rig.start()).success
    assert (replies[0]["acknowledged"], replies[0]["error"]) == (False, error)
    assert len(rig.events) == 8


@pytest.mark.parametrize(
    ("report", "a", "drift"),
    [
        (("task_failed", {"reason": "no data"}), "failed", ["task_failed"]),
        (("task_blocked", {"blocker": "no data", "needed": "a key"}), "failed", ["task_blocked"]),
        (("task_skipped", {"reason": "no data"}), "cancelled", []),
    ],
)
async def test_work_reported_undone_is_no_success(report, a, drift):
    rig = Rig(reporting(report)[0], plan("a>b", "c"), drift_self_reporting=True)
    outcome = await rig.start()
    assert statuses(outcome) == {"a": a, "b": "cancelled", "c": "completed"}
    assert "no data" in outcome.reason
    assert [finding.kind for finding in rig.of("drift_detected")] == drift


async def test_a_fatal_failure_stops_everything():
    agent, _ = reporting(("task_failed", {"reason": "gone", "recoverable": False}))
    outcome = await Rig(agent, plan("a", "c")).start()
    assert (outcome.cause, statuses(outcome)["c"]) == (StopCause.TASK_FAILED, "cancelled")


async def test_a_block_can_clear_and_a_task_can_be_waived():
    agent, _ = reporting(
        ("task_blocked", {"blocker": "rate limit"}),
        ("task_started", {}),
        ("task_not_needed", {"reason": "cached", "task_id": "b"}),
    )
    outcome = await Rig(agent, plan("a>b>c"), drift_self_reporting=True).start()
    assert statuses(outcome) == {"a": "completed", "b": "not_needed", "c": "completed"}
    assert outcome.success


async def test_new_work_is_added_once_and_done():
    found = ("new_work_discovered", {"title": "Check the appendix"})
    diverged = ("plan_divergence", {"note": "The order is wrong."})
    agent, replies = reporting(found, found, diverged, diverged)
    rig = Rig(agent, plan("a"), drift_self_reporting=True)
    outcome = await rig.start()
    assert statuses(outcome) == {"a": "completed", replies[0]["task_id"]: "completed"}
    assert [reply.get("idempotent") for reply in replies] == [None, True, None, True]
    assert [drift.kind for drift in rig.of("drift_detected")] == ["new_work", "plan_divergence"]


@pytest.mark.parametrize("decision", ["approve", "reject", "timeout", "unavailable"])
async def test_awaiting_approval_gives_the_decision(decision):
    agent, replies = reporting(("awaiting_approval", {"prompt": "Ship it?"}))
    timeout = 0.02 if decision == "timeout" else 60
    rig = Rig(agent, plan("a"), attended=decision != "unavailable", approval_timeout=timeout)
    running = rig.start()
    if decision in ("approve", "reject"):
        await rig.answer(decision)
    assert (await running).success
    assert replies[0]["decision"] == decision
