import asyncio
import contextlib

import pytest

import pilothouse
from pilothouse import DefaultSteerer, DriftKind, Level, StopCause
from pilothouse.sinks import replay
from tests.support.runs import Rig, plan


@pilothouse.tool
async def fetch(url):
    await asyncio.sleep(0)
    raise ConnectionError("refused")


def stubborn(times):
    """An agent that repeats a failing call, and the guidance that it got before each."""
    heard = []

    async def agent(task, session, tools):
        for _ in range(times):
            async with pilothouse.model_call("m") as call:
                heard.append(call.guidance)
            with contextlib.suppress(ConnectionError):
                await fetch("http://example.test")

    return agent, heard


def levels(rig, kind=DriftKind.FAILING_LOOP):
    return [(d.level, d.dry_run) for d in rig.of("drift_detected") if d.kind == kind]


async def test_five_identical_failures_are_nudged_twice_and_then_paused():
    agent, heard = stubborn(6)
    rig = Rig(agent)
    running = rig.start()
    await rig.seen("run_paused")
    assert [len(notes) for notes in heard] == [0, 0, 0, 1, 1]
    assert heard[3][0].startswith("[Automatic notice") and "fetch" in heard[3][0]
    assert levels(rig) == [("nudge", False), ("nudge", False), ("pause_escalate", False)]
    assert replay(rig.events).status == "paused"
    rig.send("dismiss", finding_id=rig.of("drift_detected")[-1].id)
    assert (await running).success
    assert levels(rig)[3:] == [("observe", False)]


async def test_a_steer_ends_an_escalation():
    agent, heard = stubborn(6)
    rig = Rig(agent)
    running = rig.start()
    await rig.seen("run_paused")
    rig.send("steer", note="Use the mirror.")
    await rig.seen("run_paused", 2)
    assert heard[5] == ["Use the mirror."]
    rig.send("resume")
    assert (await running).success


@pytest.mark.parametrize("options", [{"attended": False}, {"pause_timeout": 0.02}])
async def test_an_escalation_that_nobody_answers_ends_the_run(options):
    agent, heard = stubborn(50)
    outcome = await Rig(agent, **options).start()
    assert (outcome.cause, len(heard)) == (StopCause.DRIFT, 5)


async def test_observe_mode_records_and_changes_nothing():
    agent, heard = stubborn(5)
    rig = Rig(agent, steerer=DefaultSteerer(mode="observe"))
    assert (await rig.start()).success
    assert not any(heard)
    assert levels(rig) == [("nudge", True), ("nudge", True), ("pause_escalate", True)]


async def test_a_loop_that_succeeds_is_never_more_than_nudged():
    async def agent(prompt):
        for _ in range(20):
            pilothouse.tool(abs)(-1)

    rig = Rig(agent, attended=False)
    assert (await rig.start()).success
    assert [level for level, _ in levels(rig, DriftKind.TOOL_LOOP)].count("nudge") == 2


async def test_many_tasks_that_each_make_the_same_call_are_no_loop():
    rig = Rig(lambda prompt: pilothouse.tool(abs)(-1), plan("a>b>c>d>e>f"))
    await rig.start()
    assert not rig.of("drift_detected")


async def test_the_table_can_restart_an_invocation():
    agent, heard = stubborn(3)
    steerer = DefaultSteerer(ladder={DriftKind.FAILING_LOOP: Level.CANCEL_REINVOKE})
    rig = Rig(agent, steerer=steerer, max_task_invocations=2)
    assert (await rig.start()).cause is StopCause.INVOCATION_LIMIT
    assert [len(notes) for notes in heard] == [0, 0, 0, 1, 0, 0]


async def test_runaway_delegation():
    depths = []

    async def agent(prompt):
        async with pilothouse.agent("deputy"):
            depths.append(len(depths))
            await agent(prompt)

    rig = Rig(agent, max_delegation_depth=4, attended=False)
    assert (await rig.start()).cause is StopCause.DRIFT
    assert levels(rig, DriftKind.RUNAWAY_DELEGATION) == [("terminate", False)]
    assert len(depths) == 3  # under the wrapped function itself


async def test_a_broken_steerer_fails_nothing(caplog):
    class Broken(DefaultSteerer):
        def decide(self, finding, session):
            raise RuntimeError("bug")

    assert (await Rig(stubborn(6)[0], steerer=Broken()).start()).success
    assert caplog.text.count("The steerer raised") == 1
