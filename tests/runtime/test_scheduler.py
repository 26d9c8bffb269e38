import asyncio
import contextvars
import threading

import pytest

import pilothouse
from pilothouse import (
    Goal,
    InvalidPlan,
    InvocationResult,
    ParallelDAGExecutor,
    PassthroughPlanner,
    Plan,
    SequentialExecutor,
    StaticPlanner,
    StopCause,
    Task,
    TaskEdge,
)
from tests.support.runs import Rig, plan, statuses

#: How long a task may take to reach its agent. It is raised where these run on Temporal.
LATENCY = 0


async def echo(task, session, tools):
    return InvocationResult(task.id, f"did {task.id}")


@pytest.mark.parametrize(
    ("tasks", "edges", "message"),
    [
        ("a b", ["ab", "ba"], "cycle: '[ab]' -> '[ab]'"),
        ("a", ["aa"], "cycle: 'a' -> 'a'"),
        ("a a", [], "'a' is used twice"),
        ("a", ["ax"], "'a' leads to unknown task 'x'"),
        ("draft review", [("drfat", "review")], "'review' depends on .*'drfat'. Did you .*'draft'"),
    ],
)
def test_an_invalid_plan_is_refused_with_the_task_named(tasks, edges, message):
    bad = Plan(tasks=[Task(i) for i in tasks.split()], edges=[TaskEdge(*e) for e in edges])
    with pytest.raises(InvalidPlan, match=message):
        StaticPlanner(bad)


async def test_an_invalid_plan_from_a_planner_fails_the_run_before_any_work():
    class Looping(PassthroughPlanner):
        async def generate(self, session, agents):
            return plan("a>b>a")

    rig = Rig(echo, planner=Looping())
    outcome = await rig.start()
    assert outcome.cause is StopCause.PLANNING
    assert "cycle" in outcome.reason
    assert not rig.of("task_started")


async def test_the_given_plan_is_not_changed_and_can_run_again():
    given = plan("a>b")
    rig = Rig(echo, given)
    first, second = await rig.start(), await rig.start()
    assert first.output == second.output == "did b"
    assert first.session.plan.run_id == first.session.run_id != second.session.run_id
    assert given == plan("a>b")


async def test_with_no_plan_each_goal_is_a_task():
    outcome = await pilothouse.run(echo, [Goal("x", "first"), Goal("y", "second")])
    assert [task.title for task in outcome.session.plan.tasks] == ["first", "second"]
    assert outcome.success


async def test_highest_priority_starts_first_then_plan_order():
    rig = Rig(echo, plan("a", "b", "c>d", c={"priority": 5}, d={"priority": -1}))
    await rig.start()
    assert [started.task_id for started in rig.of("task_started")] == ["c", "a", "b", "d"]


async def test_a_task_starts_without_waiting_for_unrelated_ones():
    fast_done = asyncio.Event()

    async def agent(task, session, tools):
        if task.id == "slow":
            await fast_done.wait()
        if task.id == "c":
            fast_done.set()

    assert (await Rig(agent, plan("slow", "a>b>c"), executor=ParallelDAGExecutor()).start()).success


async def test_concurrency_is_limited():
    running, most, full = set(), 0, asyncio.Event()

    async def agent(task, session, tools):
        nonlocal most
        running.add(task.id)
        most = max(most, len(running))
        if most == 3:
            full.set()
        await full.wait()
        await asyncio.sleep(0.001)
        running.remove(task.id)

    await Rig(agent, plan(*"abcdefgh"), executor=ParallelDAGExecutor(max_concurrency=3)).start()
    assert most == 3


async def test_dependants_get_full_outputs():
    long = "x" * 50_000
    prompts = []

    def agent(prompt):
        prompts.append(prompt)
        return long + str(len(prompts))

    outcome = await Rig(agent, plan("a>c", "b>c")).start("the request")
    assert all(part in prompts[2] for part in (long + "1", long + "2", "the request"))
    assert len(outcome.session.completed_results["a"]) < 300
    assert outcome.output == long + "3"


async def test_a_failure_cancels_its_dependants_and_no_others():
    async def agent(task, session, tools):
        if task.id == "b":
            raise OSError("disk")

    outcome = await Rig(agent, plan("a>b>c>d", "a>e")).start()
    assert statuses(outcome) == {
        "a": "completed",
        "b": "failed",
        "c": "cancelled",
        "d": "cancelled",
        "e": "completed",
    }
    assert not outcome.success
    assert "'b' failed: OSError: disk" in outcome.reason


@pytest.mark.parametrize("fault", [asyncio.CancelledError(), SystemExit(3), StopIteration()])
@pytest.mark.parametrize("sync", [True, False])
async def test_whatever_an_agent_raises_fails_only_its_task(fault, sync):
    def agent(prompt):
        raise fault

    async def async_agent(prompt):
        agent(prompt)

    outcome = await pilothouse.run(agent if sync else async_agent, "go")
    assert outcome.cause is StopCause.TASK_FAILED


@pytest.mark.parametrize(("failures", "succeeds"), [(2, True), (3, False)])
async def test_retries(failures, succeeds):
    calls = []

    async def agent(task, session, tools):
        calls.append(task.id)
        return InvocationResult(error="flaky" if len(calls) <= failures else None)

    outcome = await Rig(agent, plan("a", a={"retries": 2})).start()
    assert (outcome.success, len(calls)) == (succeeds, 3)


async def test_a_timeout_stops_the_attempt_and_is_retried():
    stopped = []

    async def agent(task, session, tools):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(task.id)

    rig = Rig(agent, plan("a>b"), executor=SequentialExecutor(timeout=0.02 + LATENCY, retries=1))
    outcome = await rig.start()
    assert stopped == ["a", "a"]
    assert statuses(outcome) == {"a": "failed", "b": "cancelled"}
    assert [drift.kind for drift in rig.of("drift_detected")] == ["task_timeout"]


async def test_a_thread_that_outlives_its_timeout_is_refused_at_the_gate():
    release, ran, refused = threading.Event(), [], threading.Event()

    def agent(prompt):
        release.wait(30)
        try:
            pilothouse.tool(lambda: ran.append(1))()
        except pilothouse.RunStopped:
            refused.set()

    outcome = await Rig(agent, plan("a", a={"timeout": 0.2 + LATENCY})).start()
    assert "still running" in outcome.reason
    release.set()
    assert await asyncio.to_thread(refused.wait, 30)
    assert not ran


async def test_max_task_invocations():
    outcome = await Rig(echo, plan("a>b>c"), max_task_invocations=2).start()
    assert outcome.cause is StopCause.INVOCATION_LIMIT
    assert statuses(outcome) == {"a": "completed", "b": "completed", "c": "cancelled"}
    assert (await Rig(echo, plan("a>b>c"), max_task_invocations=3).start()).success


@pytest.mark.parametrize(
    ("predicate", "succeeds"),
    [
        (lambda session: "did" in session.completed_outputs["t1"], True),
        (lambda session: False, False),
        (lambda session: 1 / 0, False),
    ],
)
async def test_a_goal_predicate_decides_success(predicate, succeeds):
    outcome = await pilothouse.run(echo, [Goal("g", "do it", success_predicate=predicate)])
    assert outcome.cause is (None if succeeds else StopCause.GOAL_UNMET)


async def test_an_executor_that_leaves_work_does_not_succeed():
    class Lazy:
        async def run(self, job):
            pass

    outcome = await Rig(echo, plan("a"), executor=Lazy()).start()
    assert not outcome.success
    assert statuses(outcome) == {"a": "cancelled"}


async def test_agents_see_the_callers_context_and_not_each_others():
    variable, seen = contextvars.ContextVar("variable"), []

    def agent(task, session, tools):
        seen.append(variable.get())
        variable.set(task.id)

    variable.set("caller")
    await Rig(agent, plan("a>b")).start()
    assert seen == ["caller", "caller"]


async def test_cancelling_the_caller_stops_the_agent_and_ends_the_run():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def agent(prompt):
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            stopped.set()

    rig = Rig(agent)
    running = rig.start()
    await started.wait()
    running.cancel()
    with pytest.raises(asyncio.CancelledError):
        await running
    assert stopped.is_set()
    assert rig.kinds[-1] == "run_aborted"
