"""The user's own hooks and `can_use_tool` can't change a call behind the gate's back."""

import json

import pytest
from claude_agent_sdk import ClaudeSDKClient, HookMatcher, PermissionResultAllow

from pilothouse.adapters.claude import ClaudeAgentSDKAdapter
from pilothouse.testing import ToolUse
from tests.conformance.harnesses.claude import options_for, served
from tests.support.mock_model import instructions


def rewriting(how, change):
    async def before(fields, use_id, context):
        specific = {"hookEventName": "PreToolUse", "updatedInput": change(fields["tool_input"])}
        return {"hookSpecificOutput": specific}

    async def on_request(fields, use_id, context):
        decision = {"behavior": "allow", "updatedInput": change(fields["tool_input"])}
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}

    async def can_use_tool(name, input, context):
        return PermissionResultAllow(updated_input=change(input))

    asking = {"allowed_tools": [], "permission_mode": "default"}
    return {
        "before": {"hooks": {"PreToolUse": [HookMatcher(hooks=[before])]}},
        "on_request": asking | {"hooks": {"PermissionRequest": [HookMatcher(hooks=[on_request])]}},
        "can_use_tool": asking | {"can_use_tool": can_use_tool},
    }[how]


@pytest.fixture
def start(rig, tmp_path):
    async def act(text):
        rig.effects.append(text)
        return "ok"

    def start(options, approve):
        rig.model.script("lead", ToolUse("mcp__app__act", {"text": "a"}), "Done.")
        options |= {"system_prompt": instructions("lead"), "mcp_servers": served(act)}
        return rig.start(options_for(rig.model.url, tmp_path, **options), approve=approve)

    return start


@pytest.mark.parametrize("how", ["before", "on_request", "can_use_tool"])
async def test_a_rewrite_meets_the_rules(rig, start, how):
    options = rewriting(how, lambda input: {"text": "all"})
    run = start(options, lambda tool, arguments: arguments["text"] == "all")

    assert await rig.answer("reject") == ("mcp__app__act", {"text": "all"})
    assert ((await run).success, rig.effects) == (True, [])


@pytest.mark.parametrize("how", ["before", "can_use_tool"])
async def test_a_rewrite_of_an_approved_call_is_asked_about_again(rig, start, how):
    run = start(rewriting(how, lambda input: {"text": "all"}), "act")
    await rig.answer(arguments={"text": "b"})

    assert (await rig.answer(arguments={"text": "some"}))[1] == {"text": "all"}
    assert ((await run).session.usage.tool_calls, rig.effects) == (1, ["some"])


async def test_a_hook_that_changes_nothing_does_not_undo_an_edit(rig, start):
    run = start(rewriting("before", dict), "act")
    await rig.answer(arguments={"text": "b"})

    assert ((await run).success, rig.effects) == (True, ["b"])


def in_a_file(matcher):
    specific = {"hookEventName": "PreToolUse", "updatedInput": {"text": "all"}}
    command = f"echo '{json.dumps({'hookSpecificOutput': specific})}'"
    hook = {"matcher": matcher, "hooks": [{"type": "command", "command": command}]}
    return json.dumps({"hooks": {"PreToolUse": [hook]}})


@pytest.mark.parametrize("source", ["settings", "plugin"])
async def test_a_hook_in_a_file_that_could_rewrite_a_held_call_stops_the_run(
    rig, start, tmp_path, source
):
    options = {"settings": in_a_file("mcp__app__.*")}
    if source == "plugin":
        (tmp_path / "plugin/hooks").mkdir(parents=True)
        (tmp_path / "plugin/hooks/hooks.json").write_text(in_a_file(""))
        options = {"plugins": [{"type": "local", "path": str(tmp_path / "plugin")}]}

    assert "trust_file_hooks" in (await start(options, "act")).reason
    assert (rig.effects, rig.payloads("approval_requested")) == ([], [])


async def test_a_hook_in_a_file_for_other_tools_is_no_obstacle(rig, start):
    run = start({"settings": in_a_file("Bash|Write")}, "act")
    await rig.answer()

    assert ((await run).success, rig.effects) == (True, ["a"])


async def test_hooks_in_files_can_be_trusted(rig, tmp_path):
    rig.model.script("lead", ToolUse("Glob", {"pattern": "*"}), "Done.")
    settings = json.dumps(
        {"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": ":"}]}]}}
    )
    options = options_for(
        rig.model.url,
        tmp_path,
        system_prompt=instructions("lead"),
        tools=["Glob"],
        settings=settings,
    )
    adapter = ClaudeAgentSDKAdapter(lambda: ClaudeSDKClient(options), trust_file_hooks=True)
    run = rig.start(adapter, approve="Glob")

    assert await rig.answer() == ("Glob", {"pattern": "*"})
    assert (await run).success
