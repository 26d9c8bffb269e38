"""The OpenAI Agents SDK's built-in tools: shells, patches, computers and hosted MCP."""

from itertools import product

import pytest
from agents import (
    Agent,
    ApplyPatchTool,
    Computer,
    ComputerTool,
    CustomTool,
    HostedMCPTool,
    LocalShellTool,
    Runner,
    ShellTool,
    set_trace_processors,
)
from agents.testing import ScriptedModel, assistant_message
from openai.types.responses import ResponseOutputItem
from pydantic import TypeAdapter

set_trace_processors([])


def scripted(tool, *items):
    """An agent whose model makes calls that only OpenAI's built-in tools get."""
    calls = [[TypeAdapter(ResponseOutputItem).validate_python(item)] for item in items]
    return Agent("lead", tools=[tool], model=ScriptedModel([*calls, [assistant_message("Done.")]]))


def built_in(rig, kind, **options):
    """A tool, a model's call of it, and the field that holds the `value` in that call."""
    did = rig.effects.append

    class Editor:
        def create_file(self, operation):
            did(operation.path)

    def shell(request):
        did(*getattr(request.data.action, "commands", None) or request.data.action.command)
        return "ok"

    if kind == "shell":
        call = {"type": "shell_call", "action": {"commands": ["asked"]}}
        return ShellTool(shell, **options), call, {"commands": ["edited"]}
    if kind == "local_shell":
        call = {"type": "local_shell_call"}
        call["action"] = {"type": "exec", "command": ["asked"], "env": {}}
        return LocalShellTool(shell), call, {"command": ["edited"]}
    if kind == "apply_patch":
        call = {"type": "apply_patch_call"}
        call["operation"] = {"type": "create_file", "path": "asked", "diff": "+a"}
        return ApplyPatchTool(Editor(), **options), call, {"path": "edited"}
    tool = CustomTool("custom", "Acts.", lambda context, input: did(input), **options)
    call = {"type": "custom_tool_call", "name": "custom", "input": "asked"}
    return tool, call, {"input": "edited"}


def numbered(call, number):
    return call | {"id": f"item_{number}", "call_id": f"call_{number}", "status": "completed"}


@pytest.mark.parametrize(
    ("kind", "own"),
    [*product(["shell", "apply_patch", "custom"], [False, True]), ("local_shell", False)],
)
async def test_built_in_tools_that_run_here_are_held_and_edited(rig, kind, own):
    tool, call, edit = built_in(rig, kind, needs_approval=own)
    lead = scripted(tool, numbered(call, 1), numbered(call, 2))
    run = rig.start(lead, approve=() if own else kind)
    await rig.answer("reject", note="Too risky.")
    await rig.answer(arguments=edit)

    assert (await run).success
    assert rig.effects == ["edited"]
    assert "Too risky." in str(lead.model.last_call.input)
    assert lead.tools[0] is tool


@pytest.mark.parametrize("kind", ["shell", "apply_patch", "custom"])
async def test_under_watch_a_built_in_tool_resumes_after_the_applications_approval(rig, kind):
    tool, call, _ = built_in(rig, kind, needs_approval=True)
    lead = scripted(tool, numbered(call, 1))
    async with rig.wrap(lead).watch("a chat"):
        paused = await Runner.run(lead, "Go.")
        state = paused.to_state()
        state.approve(*paused.interruptions)
        await Runner.run(lead, state)

    assert (rig.effects, [span.name for span in rig.spans("tool")]) == (["asked"], [kind])


async def test_a_computer_action_is_held_and_a_refusal_ends_the_run(rig):
    members = dict.fromkeys(Computer.__abstractmethods__, lambda *arguments: "")
    driver = type("Driver", (Computer,), members | {"type": lambda _, t: rig.effects.append(t)})
    call = {"type": "computer_call", "pending_safety_checks": []}
    call["action"] = {"type": "type", "text": "asked"}
    lead = scripted(ComputerTool(driver()), numbered(call, 1), numbered(call, 2))
    run = rig.start(lead, approve="computer*")
    await rig.answer(arguments={"action": {"type": "type", "text": "edited"}})
    await rig.answer("reject", note="Too risky.")

    assert "Too risky." in (await run).reason
    assert rig.effects == ["edited"]


async def test_a_hosted_mcp_servers_requests_go_to_the_operator(rig):
    tool = HostedMCPTool({"type": "mcp", "server_label": "wiki", "require_approval": "always"})
    request = {"type": "mcp_approval_request", "server_label": "wiki", "name": "edit_page"}
    requests = [request | {"id": f"ask_{n}", "arguments": '{"page": "a"}'} for n in range(3)]
    lead = scripted(tool, *requests)
    run = rig.start(lead, approve="*")
    assert await rig.answer() == ("edit_page", {"page": "a"})
    await rig.answer("reject")
    await rig.answer(arguments={"page": "b"})  # the provider can't be given an edit

    assert (await run).success
    answers = [item for item in lead.model.last_call.input if "approve" in item]
    assert [answer["approve"] for answer in answers] == [True, False, False]
