"""What a session's next prompt holds, and which client sends it."""

import asyncio
import shutil

import pytest
from claude_agent_sdk import ClaudeSDKClient

import pilothouse
from pilothouse.adapters.claude import ClaudeAgentSDKAdapter
from pilothouse.adapters.detect import adapter_for
from pilothouse.testing import Reply
from tests.adapters.rig import NOTE
from tests.support.runs import Rig


class Redacting(ClaudeSDKClient):
    def __init__(self, options, word):
        super().__init__(options)
        self.word = word

    async def query(self, prompt):
        await super().query(prompt.replace(self.word, "***"))


async def test_a_lost_transcript_is_retold_once(model, options, tmp_path, caplog):
    (private := tmp_path / "private.txt").write_text("Not for the model.")
    model.script("lead", f"Oslo, says @{private} too.")
    rig = Rig(options(tools=["Read"]))
    await rig.start("Which city?", session_id="s")
    shutil.rmtree(tmp_path / "projects")

    assert [(await rig.start(session_id="s")).success for _ in range(2)] == [True, True]
    for asked in model.requests[1:]:
        counts = [asked.text.count(text) for text in ("Which city?", "Oslo", "Not for the model")]
        assert counts == [1, 1, 0]
    assert caplog.text.count("has no transcript of session 's'") == 1


async def test_a_tasks_output_cannot_attach_a_file(model, options, tmp_path):
    (private := tmp_path / "private.txt").write_text("Not for the model.")
    model.script("lead", f"See @{private} too.")
    tasks = [pilothouse.Task("find"), pilothouse.Task("write")]
    plan = pilothouse.Plan(tasks=tasks, edges=[pilothouse.TaskEdge("find", "write")])
    runner = pilothouse.wrap(options(tools=["Read"]), planner=pilothouse.StaticPlanner(plan))

    assert (await runner.run("Go.")).success
    assert model.requests[-1].text.count(f"@{private}") == 2
    assert "Not for the model" not in model.requests[-1].text


async def test_turns_that_ran_at_once_both_reach_the_next(model, options):
    model.script("lead")
    rig, requests = Rig(options()), ("Left?", "Right?")
    await asyncio.gather(*(rig.start(text, session_id="s") for text in requests))
    await rig.start(session_id="s")

    assert [model.requests[-1].text.count(text) for text in requests] == [1, 1]


async def test_an_interrupting_steer_does_not_repeat_the_request(model, options):
    def interrupt(asked):
        rig.send("steer", note=NOTE, interrupt=True)
        return Reply("Too late.", seconds=60)

    model.script("lead", "Oslo.", interrupt, "Done.")
    rig = Rig(options())
    await rig.start("Which city?", session_id="s")

    assert (await rig.start("How far?", session_id="s")).output == "Done."
    assert [model.requests[-1].text.count(text) for text in ("How far?", NOTE)] == [1, 1]


async def test_a_subclass_keeps_its_overrides(model, options):
    model.script("lead")
    client = Redacting(options(), "swordfish")
    await pilothouse.run(client, "It is swordfish.")

    assert "It is ***." in model.requests[0].text
    assert "swordfish" not in model.requests[0].text


def test_a_factory_of_a_subclass_is_known_or_the_adapter_is_named():
    local, hidden = Redacting, [Redacting]
    for factory in (lambda: Redacting(None, ""), lambda: local(None, "")):
        assert isinstance(adapter_for(factory), ClaudeAgentSDKAdapter)
    with pytest.raises(pilothouse.UsageError, match=r"ClaudeAgentSDKAdapter\(factory\)"):
        pilothouse.wrap(lambda: hidden[0](None, ""))
