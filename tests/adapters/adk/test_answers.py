"""What a run comes to: its output, and whether it is left waiting."""

import pytest
from google.adk.agents import LoopAgent
from google.adk.tools import FunctionTool, LongRunningFunctionTool, ToolContext, exit_loop
from google.genai import types

from pilothouse import PassthroughPlanner, UsageError
from pilothouse.testing import Reply, ToolUse
from tests.support.runs import Rig

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def rig_for(tree, **options):
    return Rig(tree, planner=PassthroughPlanner(), **options)


def ending_with(result):
    def exit_loop(tool_context: ToolContext):
        """End the loop."""
        tool_context.actions.escalate = tool_context.actions.skip_summarization = True
        return result

    return exit_loop


def ticket_giving(result):
    def ticket(amount: int):
        """Ask a manager."""
        return result

    return LongRunningFunctionTool(ticket)


@pytest.mark.parametrize(
    ("tool", "expected"),
    [(exit_loop, "Draft 2"), (ending_with({}), "Draft 2"), (ending_with({"n": 0}), '{"n":0}')],
)
async def test_a_tool_that_ends_a_loop_with_nothing_leaves_the_draft(agent, tool, expected):
    writer = agent("writer", "Draft 1", "Draft 2")
    critic = agent("critic", "Needs work.", ToolUse("exit_loop"), tools=[tool])
    outcome = await rig_for(LoopAgent(name="loop", sub_agents=[writer, critic])).start()

    assert (outcome.success, outcome.output) == (True, expected)


@pytest.mark.parametrize(("result", "output"), [({"status": "pending"}, "Asked."), (None, "")])
async def test_a_long_running_tool_leaves_the_session_waiting(agent, model, result, output):
    rig = rig_for(agent("lead", ToolUse("ticket", {"amount": 5}), tools=[ticket_giving(result)]))
    model.fallback = "Asked."
    outcome = await rig.start()

    assert (outcome.session.status, outcome.output) == ("waiting", output)
    assert rig.of("run_completed")[0].waiting_for == 'ticket {"amount":5} (id call_1)'


async def test_a_long_running_tool_that_is_rejected_is_not_waited_for(agent):
    use = ToolUse("ticket", {"amount": 5})
    rig = rig_for(agent("lead", use, "Refused.", tools=[ticket_giving(None)]), approve="ticket")
    run = rig.start()
    await rig.answer("reject")

    assert ((await run).session.status, (await run).output) == ("completed", "Refused.")


async def test_only_what_the_operator_has_not_answered_is_waited_for(agent):
    def send() -> str:
        """Send."""
        return "Sent."

    tools = [FunctionTool(send, require_confirmation=True), ticket_giving({"status": "pending"})]
    both = Reply(tool_calls=[ToolUse("send"), ToolUse("ticket", {"amount": 5})])
    rig = rig_for(agent("lead", both, tools=tools))
    run = rig.start()
    await rig.answer("approve")

    assert (await run).session.waiting_for == 'ticket {"amount":5} (id call_2)'


@pytest.mark.parametrize("user", [{}, {"user_id": "ann"}])
async def test_the_session_and_the_id_that_it_shows_are_enough_to_send_a_result(agent, user):
    lines = ToolUse("ticket", {"amount": 5}), lambda asked: asked.results[-1]
    rig = rig_for(agent("lead", *lines, tools=[ticket_giving(None)]))
    waiting_for = (await rig.start(session_id="s", **user)).session.waiting_for
    call_id = waiting_for.removesuffix(")").split()[-1]
    result = types.FunctionResponse(id=call_id, name="ticket", response={"manager": "agreed"})
    message = types.UserContent(types.Part(function_response=result))
    async for _ in rig.runner.run_async(session_id="s", new_message=message, **user):
        pass

    done = rig.of("run_completed")[-1]
    assert ("agreed" in done.output, done.waiting_for) == (True, "")


def test_a_result_needs_its_session(agent):
    with pytest.raises(UsageError, match="needs a session_id"):
        rig_for(agent("lead")).runner.run_async(new_message=types.UserContent("go"))
