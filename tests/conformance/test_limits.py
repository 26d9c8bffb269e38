"""No framework lets a call slip past an approval or a budget."""

import json

import pytest

import pilothouse
from pilothouse import Budget, StopCause, UsageError
from pilothouse.runtime.ownership.approvals import Approvals
from pilothouse.testing import Reply
from tests.conformance.scene import only
from tests.support.mock_model import INPUT_TOKENS, OUTPUT_TOKENS


async def test_only_what_was_approved_runs_and_edits_are_used(scene):
    scene.script(scene.act("one"), scene.act("two"), "Finished.")
    scene.wrap(approve=scene.tool)
    run = scene.run()

    [first] = await scene.requests(1)
    assert (first.tool, first.agent) == (scene.tool, scene.lanes[-1])
    assert json.loads(first.arguments) == {"text": "one"}
    scene.send("reject", approval_id=first.id, note="Too risky.")
    [_, second] = await scene.requests(2)
    assert scene.effects == []
    scene.send("approve", approval_id=second.id, arguments={"text": "edited"})

    assert (await run).success
    assert scene.effects == ["edited"]
    refused, done = scene.asked[-1].results
    assert "Too risky." in refused
    assert "did edited" in done
    assert len(scene.record.payloads("approval_requested")) == 2


@only("top-async", "nested-sync")
async def test_parallel_calls_each_get_their_own_answer(scene):
    scene.script(Reply(tool_calls=[scene.act("same"), scene.act("same")]), "Finished.")
    scene.wrap(approve=scene.tool)
    run = scene.run()

    [first, *_] = await scene.requests(1)
    scene.send("approve", approval_id=first.id, arguments={"text": "edited"})
    [_, second] = await scene.requests(2)
    scene.send("reject", approval_id=second.id)

    assert (await run).success
    assert scene.effects == ["edited"]
    assert sorted("did edited" in result for result in scene.asked[-1].results) == [False, True]


async def test_an_expired_approval_never_runs_the_tool(scene):
    scene.script(scene.act("one"), "Finished.")
    scene.wrap(approve=scene.tool, approval_timeout=0.01)

    assert (await scene.run()).success
    assert scene.effects == []
    assert "nobody answered in time" in scene.asked[-1].results[0]


async def test_a_crashed_approval_never_runs_the_tool(scene, monkeypatch):
    crashes = []

    def crash(*arguments, **options):
        crashes.append(True)
        raise RuntimeError("The approval broke.")

    monkeypatch.setattr(Approvals, "open", crash)
    scene.script(scene.act("one"), "Finished.")
    scene.wrap(approve=scene.tool)
    await scene.run()

    assert crashes
    assert scene.effects == []


@only("top-async", "nested-sync")
async def test_cancel_withdraws_a_waiting_approval(scene, caplog):
    scene.script(scene.act("one"))
    scene.wrap(approve=scene.tool)
    run = scene.run()
    await scene.requests()
    scene.send("cancel")

    assert (await run).cause is StopCause.CANCELLED
    assert [ended.decision for ended in scene.record.payloads("approval_resolved")] == ["withdrawn"]
    scene.model.script("lead", "All done.")
    assert (await scene.run("Never mind.")).success
    assert scene.effects == []
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


@only("nested-sync", "nested-async")
@pytest.mark.parametrize(
    ("resource", "limit"), [("tokens", 3 * (INPUT_TOKENS + OUTPUT_TOKENS)), ("tool_calls", 3)]
)
async def test_a_budget_covers_children(scene, resource, limit):
    scene.script(*(scene.act(f"step {number}") for number in range(9)))
    try:
        scene.wrap(budget=Budget(**{resource: limit}, on_limit="stop"))
    except UsageError as refusal:
        assert f"'{resource}' can't be enforced" in str(refusal)
        return
    outcome = await scene.run()

    assert outcome.cause is StopCause.BUDGET
    assert resource in outcome.reason
    # The lead's one model call, and its one call of the helper, count too.
    assert len(scene.effects) <= 3
    assert 2 <= len(scene.asked) <= (2 if resource == "tokens" else 4)


@only("nested-async")
async def test_an_agent_that_a_plain_function_calls_is_gated_only_if_the_docs_say_so(scene):
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()

    async def function(prompt):
        return await scene.harness.run_bare(scene.agent, prompt)

    outcome = await pilothouse.wrap(function, approve=scene.tool).run("Please get to work.")
    assert outcome.output == "All done."
    gated = ([], 4) if scene.harness.gated_anywhere else (["one"], 0)
    assert (scene.effects, outcome.session.usage.model_calls) == gated
