import asyncio
import contextlib

import pilothouse
from pilothouse import InvocationResult
from pilothouse.runtime.protocols import AgentTraits
from tests.support.runs import Rig, plan, statuses

PLAN = plan(
    "find>write>check",
    find={"assignee_agent_id": "finder"},
    write={"assignee_agent_id": "writer"},
    check={"assignee_agent_id": "checker"},
)


class Tree:
    """A coordinator that calls the named agents in turn. One named with a "!" fails."""

    available_agents = ("coordinator", "finder", "writer", "checker")
    traits = AgentTraits(self_directed=True)

    def __init__(self, *route):
        self.route, self.requests = route, []

    async def invoke(self, task, session, tools):
        self.requests.append(task.description)
        async with pilothouse.agent("coordinator"):
            for name in self.route:
                with contextlib.suppress(OSError):
                    await self.visit(name)
        return InvocationResult(text="the answer")

    async def visit(self, name):
        async with pilothouse.agent(name.strip("!?")) as call:
            if "!" in name:
                raise OSError("down")
            if "?" in name and len(self.requests) == 1:
                await asyncio.sleep(60)
            call.record(f"by {name}")


class Forecaster(pilothouse.StaticPlanner):
    forecasts = True


async def test_a_tree_that_leaves_out_an_agent_of_its_users_plan_has_not_succeeded():
    outcome = await Rig(Tree("finder", "writer"), PLAN).start()
    assert outcome.cause == "task_failed"
    assert outcome.reason.endswith("The answer was given, but checker never ran.")


async def test_the_tree_is_invoked_once_in_its_own_order():
    tree = Tree("writer", "translator", "finder!", "finder", "translator")
    rig = Rig(tree, planner=Forecaster(PLAN))
    outcome = await rig.start("my words")
    assert tree.requests == ["my words"]
    assert statuses(outcome) == {
        "find": "completed",
        "write": "completed",
        "check": "not_needed",
        "unplanned-4": "completed",
    }
    assert (outcome.success, outcome.output) == (True, "the answer")
    assert outcome.session.completed_outputs["write"] == "by writer"
    assert not rig.of("drift_detected")


async def test_a_failure_that_the_tree_never_made_good_fails_the_run():
    outcome = await Rig(Tree("finder!", "writer"), PLAN).start()
    assert outcome.reason == "Task 'find' failed: OSError: down (1 more not done)"


async def test_an_interrupt_restarts_the_tree_and_keeps_what_is_done():
    tree = Tree("finder", "writer?", "checker")
    rig = Rig(tree, PLAN)
    running = rig.start()
    await rig.seen("task_started", 2)
    assert rig.send("rewind_to", task_id="find").state == "failed"
    rig.send("steer", note="Shorter.", agent="writer", interrupt=True)
    assert set(statuses(await running).values()) == {"completed"}
    assert [s.task_id for s in rig.of("task_started")] == ["find", "write", "write", "check"]


async def test_task_approvals_are_settled_before_the_tree_starts():
    for answer, invocations in (("approve", 1), ("reject", 0)):
        tree = Tree("writer")
        rig = Rig(tree, plan("a", a={"assignee_agent_id": "writer", "approval": True}))
        running = rig.start()
        await rig.seen("approval_requested")
        assert not tree.requests
        await rig.answer(answer)
        assert ((await running).success, len(tree.requests)) == (bool(invocations), invocations)


async def test_a_pause_that_outlasts_the_tree_can_be_resumed():
    class Pausing(Tree):
        async def visit(self, name):
            rig.send("pause")

    rig = Rig(Pausing("writer"), planner=Forecaster(PLAN))
    running = rig.start()
    await rig.seen("task_not_needed", 3)
    await asyncio.sleep(0.01)
    rig.send("resume")
    assert (await asyncio.wait_for(running, 20)).success


async def test_limits_hold_for_a_tree():
    slow = plan("a", a={"assignee_agent_id": "writer", "timeout": 0.02})
    assert "Timed out" in (await Rig(Tree("writer?"), slow).start()).reason
    assert (await Rig(Tree(), PLAN, max_task_invocations=0).start()).cause == "invocation_limit"
