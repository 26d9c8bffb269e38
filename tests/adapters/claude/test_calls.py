"""Each call that the CLI makes meets the gate once, and no other is charged."""

import asyncio
import json
import re

import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher

import pilothouse
from pilothouse import Budget, UsageError
from pilothouse.testing import Reply, ToolUse
from tests.adapters.claude.agents import delegate, subagents
from tests.adapters.rig import NOTE
from tests.support.recording import Recording
from tests.support.runs import Rig
from tests.support.waiting import eventually

SIMPLE = {"CLAUDE_CODE_SIMPLE": "1"}
BLOCK = {"decision": "block", "reason": "Try more."}


def once(answer):
    async def hook(fields, use_id, context):
        return {} if fields["stop_hook_active"] else answer

    return HookMatcher(hooks=[hook])


async def test_bare_mode_is_refused(model, options, monkeypatch):
    with pytest.raises(UsageError, match="'bare' out of extra_args"):
        pilothouse.wrap(options(extra_args={"bare": None}))
    with pytest.raises(UsageError, match="CLAUDE_CODE_SIMPLE=1"):
        pilothouse.wrap(options(env=SIMPLE))
    monkeypatch.setenv("CLAUDE_CODE_SIMPLE", "True")
    pilothouse.wrap(options(env={"CLAUDE_CODE_SIMPLE": "0"}))
    model.script("lead")
    outcome = await pilothouse.run(lambda: ClaudeSDKClient(options()), "Go.")

    assert ("CLAUDE_CODE_SIMPLE=True" in outcome.reason, model.requests) == (True, [])


async def test_a_cli_that_skips_its_hooks_is_stopped(model, options, tmp_path):
    model.script("lead", Reply(tool_calls=[ToolUse("Bash", {"command": "touch a"})], seconds=5))
    given = options(settings=json.dumps({"env": SIMPLE}), tools=["Bash"], allowed_tools=["Bash"])
    outcome = await Rig(given, approve="Bash").start()

    assert "without its hooks" in outcome.reason
    assert not (tmp_path / "a").exists()


@pytest.mark.parametrize(("event", "agent"), [("Stop", "lead"), ("SubagentStop", "helper")])
async def test_a_call_that_stop_hooks_force_is_held_and_steered(model, options, event, agent):
    def pause(asked):
        receipts.append(rig.send("pause"))
        return "One."

    if agent == "helper":
        model.script("lead", delegate("helper"))
    model.script(agent, pause, "Two.")
    given = options(agents=subagents("helper"), hooks={event: [once(BLOCK), once(BLOCK)]})
    rig, receipts = Rig(given), []
    run = rig.start()
    await eventually(lambda: receipts and receipts[0].state == "applied")
    await asyncio.sleep(0.2)
    assert len(model.asked(agent)) == 1
    steer = rig.send("steer", note=NOTE)
    rig.send("resume")
    usage, calls = (await run).session.usage, len(model.requests)

    forced = model.asked(agent)[1].text
    assert (steer.state, forced.count(NOTE), "Try more." in forced) == ("applied", 1, True)
    assert (usage.model_calls, usage.tokens) == (calls, 110 * calls)


async def test_a_budget_stops_a_call_that_a_stop_hooks_context_forces(model, options):
    model.script("lead")
    more = {"hookSpecificOutput": {"hookEventName": "Stop", "additionalContext": "Try more."}}
    rig = Rig(options(hooks={"Stop": [once(more)]}), budget=Budget(model_calls=1, on_limit="stop"))

    assert "model_calls is used up" in (await rig.start()).reason
    assert len(model.requests) == 1


async def test_invalid_calls_fail_unasked_and_their_loop_is_found(model, options, tmp_path):
    edit = {"file_path": str(tmp_path / "missing"), "old_string": "a", "new_string": "b"}
    model.script("lead", *[ToolUse("Edit", edit)] * 3)
    rig = Rig(options(tools=["Edit"]), sinks=[record := Recording()], approve="Edit")
    outcome = await rig.start()

    assert [span.status for span in record.spans("tool")] == ["error"] * 3
    assert (outcome.session.usage.tool_calls, rig.of("approval_requested")) == (3, [])
    assert "failing_loop" in [finding.kind for finding in rig.of("drift_detected")]


async def test_a_resumed_subagent_is_charged_for_its_real_calls(model, options):
    def resume(asked):
        to = re.search(r"agentId: (\w+)", asked.text)[1]
        steers.append(rig.send("steer", note=NOTE, agent="helper"))
        return ToolUse("SendMessage", {"to": to, "message": "More.", "summary": "More"})

    model.script("lead", delegate("helper"), resume, "Done.", resume, "Done.")
    model.script("helper")
    tools = ["Agent", "SendMessage"]
    given = options(agents=subagents("helper"), tools=tools, allowed_tools=tools)
    rig, steers = Rig(given), []
    usages = [(await rig.start(session_id="s")).session.usage for _ in range(2)]

    assert [(usage.model_calls, usage.tokens) for usage in usages] == [(5, 550), (3, 330)]
    assert [steer.state for steer in steers] == ["applied"] * 2


async def test_no_call_is_charged_past_a_limit_of_turns(model, options):
    glob = ToolUse("Glob", {"pattern": "*.txt"})
    model.script("lead", delegate("helper"), glob)
    model.script("helper", glob)
    given = options(agents=subagents("helper", maxTurns=1), tools=["Agent", "Glob"], max_turns=2)
    outcome = await Rig(given).start()

    assert "maximum number of turns" in outcome.reason
    assert outcome.session.usage.model_calls == len(model.requests) == 3


async def test_a_reply_that_was_not_streamed_ends_well(model, options):
    model.script("lead", 404, "Done.")
    outcome = await Rig(options(), sinks=[record := Recording()]).start()

    assert (outcome.output, [span.status for span in record.spans("llm")]) == ("Done.", ["ok"])


async def test_a_command_that_the_cli_answers_is_no_model_call(model, options):
    outcome = await Rig(options()).start("/context")
    assert (outcome.success, outcome.session.usage.model_calls) == (True, 0)


async def test_patterns_are_checked_against_the_names_that_calls_have(model, options, caplog):
    await Rig(options(), approve=["Agent", "Task"]).start()
    assert re.findall(r"approve='(\w+)' matches none", caplog.text) == ["Task"]
