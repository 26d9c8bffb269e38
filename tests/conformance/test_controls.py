"""Pause, steer, cancel and nudges have the same effect in every framework."""

import asyncio
from contextlib import suppress

from pilothouse import StopCause
from tests.conformance.scene import only
from tests.support.waiting import eventually

NOTE = "Use metric units."


async def test_pause_holds_the_next_call(scene):
    pauses = []

    def pause_then_act(asked):
        pauses.append(scene.send("pause"))
        return scene.act("one")

    scene.during_tool = lambda text: pauses.append(scene.send("pause"))
    scene.script(pause_then_act, "Finished.")
    scene.wrap()
    run = scene.run()

    for count, effects in enumerate([[], ["one"]], start=1):  # before the tool, and after it
        await eventually(lambda: len(pauses) == count and pauses[-1].state.final)  # noqa: B023
        await asyncio.sleep(0.1)  # time for a call that slipped past to show
        assert (pauses[-1].state, scene.effects, len(scene.asked)) == ("applied", effects, 1)
        scene.send("resume")
    assert (await run).success
    assert len(scene.asked) == 2


async def test_a_steer_is_read_once_and_stays_in_history(scene):
    steers = []
    scene.during_tool = lambda text: text == "one" and steers.append(scene.send("steer", note=NOTE))
    scene.script(scene.act("one"), scene.act("two"), "Finished.")
    scene.wrap()

    assert (await scene.run()).success
    assert [asked.text.count(NOTE) for asked in scene.asked] == [0, 1, 1]
    last = scene.asked[-1].text
    assert last.index("did one") < last.index(NOTE) < last.index("did two")
    assert steers[0].state == "applied"
    assert [read.agent for read in scene.record.payloads("guidance_read")] == scene.lanes[-1:]

    if scene.harness.keeps_history and not scene.nested:
        scene.script("Hello again.")
        assert (await scene.run("And now?")).success
        assert scene.asked[-1].text.count(NOTE) == 1


@only("nested-async")
async def test_a_steer_for_one_agent_passes_the_others_by(scene):
    scene.during_tool = lambda text: scene.send("steer", note=NOTE, agent=scene.lanes[0])
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()

    assert (await scene.run()).success
    readers = [asked.agent for asked in scene.model.requests if NOTE in asked.text]
    assert readers == ["lead"]


@only("top-async")
async def test_an_interrupting_steer_restarts_with_the_note(scene):
    steers = []

    async def interrupted(text):
        steers.append(scene.send("steer", note=NOTE, interrupt=True))
        await asyncio.sleep(0 if steers[0].state == "failed" else 60)

    scene.during_tool = interrupted
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()

    assert (await scene.run()).output == "Finished."
    if reason := scene.runner.traits.unsupported.get("interrupt"):
        assert (steers[0].state, steers[0].detail) == ("failed", reason)
    else:
        assert steers[0].state == "applied"
        assert scene.asked[-1].text.count(NOTE) == 1
        assert "Please get to work." in scene.asked[-1].text


async def test_cancel_stops_children_and_leaves_a_valid_history(scene, caplog):
    cancels, ended = [], []

    async def sleep():
        try:
            with suppress(Exception):
                await asyncio.sleep(60)
        finally:
            ended.append(True)

    def cancel(text):
        cancels.append(scene.send("cancel"))
        return sleep() if scene.style == "async" else ended.append(True)

    scene.during_tool = cancel
    scene.script(scene.act("one"))
    scene.wrap()
    outcome = await scene.run()

    assert outcome.cause is StopCause.CANCELLED
    await eventually(lambda: ended)
    assert cancels[0].state == "applied"
    assert len(scene.model.requests) == len(scene.lanes)
    assert {span.status for span in scene.record.spans("agent")} == {"cancelled"}

    scene.model.script("lead", "All done.")
    outcome = await scene.run("Never mind.")
    assert (outcome.success, outcome.output) == (True, "All done.")
    assert scene.model.requests[-1].faults == []
    assert scene.effects == ["one"]
    assert [record.getMessage() for record in caplog.records if record.levelname == "ERROR"] == []


@only("top-sync", "nested-async")
async def test_a_loop_is_nudged(scene):
    def repeat_until_told(asked):
        return "I will stop." if "Automatic notice" in asked.text else scene.act("same")

    scene.script(*[repeat_until_told] * 12)
    scene.wrap()

    assert (await scene.run()).success
    assert 2 <= len(scene.effects) < 10
    assert scene.asked[-1].text.count("Automatic notice") == 1
    assert scene.record.payloads("drift_detected")[-1].agent == scene.lanes[-1]
