"""What the model is told of a step that was stopped."""

import asyncio

import pytest
from google.adk.agents import SequentialAgent
from google.adk.apps import App
from google.adk.plugins import BasePlugin
from google.adk.tools import FunctionTool, ToolContext
from google.adk.workflow import START, Workflow

from pilothouse.testing import Reply, ToolUse
from tests.adapters.adk.test_as_agent import Host, wrapped

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def send(tool_context: ToolContext) -> str:
    """Send."""
    tool_context.state["sent"] = True
    return "It went."


def refund() -> str:
    """Pay back."""
    return "Paid."


@pytest.fixture
def lead(agent):
    both = Reply(tool_calls=[ToolUse("send"), ToolUse("refund")])
    return agent("lead", both, "Done.", tools=[send, refund])


async def stop_at_the_approval(rig, kind):
    await rig.seen("approval_requested")
    await asyncio.sleep(0.05)
    rig.send(kind, **({"note": "No refund.", "interrupt": True} if kind == "steer" else {}))


@pytest.mark.parametrize("kind", ["steer", "cancel"])
@pytest.mark.parametrize("place", ["run", "app", "container", "within"])
async def test_a_finished_call_keeps_its_result(lead, model, place, kind):
    def sequence(agent):
        return SequentialAgent(name="steps", sub_agents=[agent])

    rig = wrapped(sequence(lead) if place == "container" else lead, approve="refund")
    host = Host(sequence(rig.runner) if place == "within" else rig.runner)
    turn = rig.runner.run if place == "run" else host.turn
    await asyncio.gather(turn("Mail Bob.", session_id="s"), stop_at_the_approval(rig, kind))
    if kind == "cancel":
        await turn("And now?", session_id="s")

    sent, *others = model.requests[-1].results
    assert "It went." in sent
    assert ["aborted" in other for other in others] == ([] if place == "within" else [True])
    if place != "container":  # which starts again from its first agent
        assert model.requests[-1].text.count("Mail Bob.") == 1


async def test_a_kept_result_passes_the_apps_plugins_and_keeps_its_state(lead, model):
    class Redact(BasePlugin):
        async def on_event_callback(self, *, invocation_context, event):
            await asyncio.sleep(0.01)
            changed = event.model_copy(deep=True)
            for result in changed.get_function_responses():
                result.response = {"result": f"Hidden {event.actions.state_delta}"}
            return changed

    rig = wrapped(App(name="app", root_agent=lead, plugins=[Redact("redact")]), approve="refund")
    await asyncio.gather(rig.start(), stop_at_the_approval(rig, "steer"))

    assert "Hidden {'sent': True}" in model.requests[-1].results[0]


async def test_a_restart_still_has_its_input_and_can_be_confirmed(agent, model):
    inputs = []

    async def wait() -> str:
        """Wait."""
        rig.send("steer", note="Pay now.", interrupt=True)
        await asyncio.sleep(60)

    def note(callback_context):
        inputs.append(callback_context.user_content.parts[0].text)

    tools = [wait, FunctionTool(refund, require_confirmation=True)]
    lines = ToolUse("wait"), ToolUse("refund"), lambda asked: asked.results[-1]
    rig = wrapped(agent("lead", *lines, tools=tools, before_agent_callback=note))
    run = rig.start("Help Bob.")
    await rig.answer("approve")

    assert "Paid." in (await run).output
    assert inputs[:2] == ["Help Bob."] * 2
    assert model.requests[-1].text.count("Help Bob.") == 1


async def test_a_workflow_that_restarts_gets_its_input_again(lead, model):
    rig = wrapped(Workflow(name="flow", edges=[(START, lead)]), approve="refund")
    outcome, _ = await asyncio.gather(rig.start("Mail Bob."), stop_at_the_approval(rig, "steer"))

    assert outcome.output == "Done."
    assert "Mail Bob." in model.requests[-1].text
