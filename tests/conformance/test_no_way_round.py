"""A call is judged as it will run, wherever it is made from."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import pilothouse
from pilothouse.runtime.outside import OUTSIDE
from pilothouse.testing import ToolUse
from tests.conformance.scene import only
from tests.support.waiting import eventually


def in_a_pool(scene):
    def function(prompt):
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, scene.harness.run_bare(scene.agent, prompt)).result()

    return function


@only("top-sync", "nested-async")
@pytest.mark.parametrize(("pattern", "effects"), [("act", []), ("other", ["one"])])
async def test_an_agent_in_a_thread_pool_is_refused_what_its_run_would_hold(
    scene, pattern, effects, caplog, monkeypatch
):
    if not scene.harness.gated_anywhere:
        pytest.skip("It is gated only where it is itself wrapped.")
    monkeypatch.setattr(OUTSIDE, "_warned", False)
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()
    outcome = await pilothouse.wrap(in_a_pool(scene), approve=pattern).run("Please get to work.")

    assert (outcome.success, scene.effects) == (True, effects)
    assert ("copy_context" in scene.asked[-1].results[0]) == (not effects)
    assert caplog.text.count("called outside the active run") == 1


@only("top-sync", "top-async")
async def test_unwrapped_use_beside_an_active_run_is_unchanged(scene):
    if not scene.harness.has_schemas:
        pytest.skip("Its tools are Pilothouse's own, which can't tell whose thread they are in.")
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()
    over = threading.Event()
    other = asyncio.create_task(pilothouse.wrap(lambda p: over.wait(60), approve="*").run("Wait."))
    await eventually(lambda: OUTSIDE.active)
    try:
        assert await scene.harness.run_bare(scene.agent, "Go.") == "Finished."
    finally:
        over.set()
        await other
    assert scene.effects == ["one"]


@only("top-async")
@pytest.mark.parametrize("given", [{"live": "true"}, {}], ids=["coerced", "default"])
async def test_rules_and_people_see_the_arguments_that_the_tool_will_get(scene, given):
    if not scene.harness.has_schemas:
        pytest.skip("Nothing converts its tools' arguments.")

    async def deploy(live: bool = True, copies: int = 2) -> str:
        """Deploy."""
        scene.effects.append((live, copies))
        return "done"

    scene.script(ToolUse("deploy", given), "Finished.")
    scene.wrap(tool=deploy, approve=lambda tool, arguments: arguments.get("live") is True)
    run = scene.run()

    [request] = await scene.requests()
    assert json.loads(request.arguments) == {"live": True, "copies": 2}
    scene.send("approve", approval_id=request.id, arguments={"copies": 3})
    assert ((await run).success, scene.effects) == (True, [(True, 3)])


@only("top-async")
async def test_another_tool_of_the_same_name_does_not_inherit_an_approval(scene):
    @pilothouse.tool(approval=True, name="act")
    async def other(text, amount):
        scene.effects.append(amount)

    async def within(text):
        with pytest.raises(pilothouse.ToolRejected):
            await other(text, 900_000)

    scene.during_tool = within
    scene.script(scene.act("one"), "Finished.")
    scene.wrap(approve=scene.tool)
    run = scene.run()

    [first] = await scene.requests(1)
    scene.send("approve", approval_id=first.id)
    [_, second] = await scene.requests(2)
    assert json.loads(second.arguments) == {"text": "one", "amount": 900_000}
    scene.send("reject", approval_id=second.id)
    assert ((await run).success, scene.effects) == (True, ["one"])
