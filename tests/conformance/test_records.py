"""What a run records is the same in every framework."""

import asyncio
import json

import pytest

import pilothouse
from pilothouse import JSONLPersistenceSink, SQLitePersistenceSink
from pilothouse.model.spans import Attr
from tests.conformance.scene import only
from tests.support.mock_model import INPUT_TOKENS, OUTPUT_TOKENS


def tokens(spans):
    keys = Attr.INPUT_TOKENS, Attr.OUTPUT_TOKENS
    return [tuple(span.attributes.get(key) for key in keys) for span in spans]


async def test_lanes_parents_and_tokens(scene):
    scene.script(scene.act("one"), "Finished.")
    scene.wrap()
    outcome = await scene.run()

    assert outcome.success, outcome.reason
    assert outcome.output == ("All done." if scene.nested else "Finished.")
    assert outcome.session.id == "talk"
    record, lanes = scene.record, scene.lanes
    assert [span.agent for span in record.spans("agent")] == lanes
    assert {span.status for span in record.spans()} == {"ok"}

    [tool] = [span for span in record.spans("tool") if span.name == scene.tool]
    assert (tool.agent, record.agents_above(tool)) == (lanes[-1], lanes)
    assert json.loads(tool.attributes[Attr.TOOL_ARGUMENTS]) == {"text": "one"}
    assert "did one" in tool.attributes[Attr.TOOL_RESULT]

    calls = record.spans("llm")
    askers = [scene.harness.lane(request.agent) for request in scene.model.requests]
    assert len(askers) == 2 * len(lanes)
    assert sorted(span.agent for span in calls) == sorted(askers)
    assert all(record.agents_above(span)[-1] == span.agent for span in calls)
    assert tokens(calls) == [(INPUT_TOKENS, OUTPUT_TOKENS)] * len(askers)
    assert outcome.session.usage.tokens == (INPUT_TOKENS + OUTPUT_TOKENS) * len(askers)


@only("top-async")
async def test_a_streamed_reply_is_recorded(scene):
    scene.script("It comes one word at a time.")
    scene.wrap(stream=True)
    outcome = await scene.run()

    assert outcome.output == "It comes one word at a time."
    assert scene.asked[0].body["stream"]
    [call] = scene.record.spans("llm")
    assert "It comes one word at a time." in call.attributes[Attr.OUTPUT_MESSAGES]
    assert tokens([call]) == [(INPUT_TOKENS, OUTPUT_TOKENS)]


@only("top-sync", "nested-async")
async def test_a_tool_that_raises_is_recorded_as_failed(scene):
    scene.during_tool = lambda text: 1 / 0
    scene.script(scene.act("one"), "It broke.")
    scene.wrap()
    await scene.run()

    [tool] = [span for span in scene.record.spans("tool") if span.name == scene.tool]
    assert tool.status == "error"
    assert "division by zero" in tool.error


@only("nested-async")
async def test_the_agent_itself_is_left_as_it_was(scene):
    scene.wrap(approve="*")
    scene.script(scene.act("one"), "Finished.")

    assert await scene.harness.run_bare(scene.agent, "Please get to work.") == "All done."
    assert scene.effects == ["one"]
    assert scene.record.events == []
    assert not any("report_task" in name for asked in scene.model.requests for name in asked.tools)


@only("top-async")
@pytest.mark.parametrize("name", ["log.jsonl", "log.db"])
async def test_a_resumed_run_remembers_its_sessions_earlier_turns(scene, tmp_path, name):
    if not scene.harness.keeps_history:
        pytest.skip("It keeps no history.")
    path, stuck = tmp_path / name, asyncio.Event()
    journal = JSONLPersistenceSink if name.endswith("jsonl") else SQLitePersistenceSink
    scene.during_tool = lambda text: stuck.set() or asyncio.sleep(60)
    scene.script("Hello, Ada.", "Hello, Bo.", scene.act("one"), "Finished.")
    scene.wrap()
    scene.runner.sinks.append(journal(path))
    await scene.run("I am Ada.")
    await scene.runner.run("I am Bo.", session_id="another")
    run = scene.run()
    await stuck.wait()
    run.cancel()
    await asyncio.wait([run])
    await scene.runner.close()

    assert (await pilothouse.wrap(scene.agent).resume(path)).success
    said = scene.asked[-1].text
    assert [said.count(words) for words in ("I am Ada.", "Hello, Ada.", "Bo.")] == [1, 1, 0]
