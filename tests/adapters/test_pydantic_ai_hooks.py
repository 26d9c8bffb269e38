"""A Pydantic AI agent's own hooks and limits hold through edits, steers and restarts."""

from dataclasses import dataclass, field

import pytest
from pydantic_ai import Conversation, DeferredToolRequests, ModelRetry, Tool, UsageLimits
from pydantic_ai.capabilities import AbstractCapability, ProcessHistory

import pilothouse
from pilothouse.testing import Reply, ToolUse
from tests.adapters.rig import NOTE
from tests.adapters.test_pydantic_ai import act, agent, use


@dataclass
class Limit(AbstractCapability):
    """Refuses more than 100, rounds down to tens, and signs the reason."""

    done: list = field(default_factory=list)

    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        if args["amount"] > 100:
            raise ModelRetry("That is too much.")
        return {"amount": args["amount"] // 10 * 10, "reason": args["reason"] + "!"}

    async def after_tool_execute(self, ctx, *, call, tool_def, args, result):
        self.done.append(args["amount"])
        return result


def refunding(rig, limit, decorate=lambda function: function):
    @decorate
    async def refund(amount: int, reason: str) -> str:
        rig.effects.append((amount, reason))
        return "Refunded."

    asked = ToolUse("refund", {"amount": 10, "reason": "late"})
    lead = agent(rig, "lead", asked, "Done.", tools=[refund], capabilities=[limit])
    return rig.start(lead, approve=["refund"])


async def test_a_hook_can_refuse_an_edit(rig):
    run = refunding(rig, Limit())
    await rig.answer(arguments={"amount": 500})

    assert ((await run).success, rig.effects) == (True, [])
    assert "too much" in rig.model.requests[-1].text
    assert [span.status for span in rig.spans("tool")] == ["error"]


@pytest.mark.parametrize("decorate", [lambda function: function, pilothouse.tool])
async def test_hooks_see_an_edit_and_it_is_still_one_call(rig, decorate):
    run = refunding(rig, limit := Limit(), decorate)
    await rig.answer(arguments={"amount": 50})

    assert (await run).session.usage.tool_calls == 1
    assert (rig.effects, limit.done) == ([(50, "late!")], [50])
    assert [span.status for span in rig.spans("tool")] == ["ok"]


async def test_an_edit_that_a_hook_changes_is_asked_about_again(rig):
    run = refunding(rig, Limit())
    await rig.answer(arguments={"amount": 55})

    assert await rig.answer() == ("refund", {"amount": 50, "reason": "late!"})
    assert ((await run).success, rig.effects) == (True, [(50, "late!")])


async def test_an_edit_of_what_a_hook_converts_is_not_converted_again(rig):
    run = refunding(rig, Limit())
    await rig.answer(arguments={"reason": "lost"})

    assert ((await run).success, rig.effects) == (True, [(10, "lost")])


async def test_a_summarising_agent_leaves_a_steer_for_the_one_that_it_serves(rig):
    summariser = agent(rig, "summariser", "So far, so good.")

    async def summarise(history):
        await summariser.run("Sum up.")
        return history

    rig.send("steer", note=NOTE)
    await rig.start(agent(rig, "lead", "Done.", capabilities=[ProcessHistory(summarise)]))

    assert [asked.agent for asked in rig.model.requests if NOTE in asked.text] == ["lead"]


def interrupted(rig):
    def reply(asked):
        rig.send("steer", note=NOTE, interrupt=True)
        return Reply("Too late.", seconds=5)

    return reply


@pytest.mark.parametrize("kept", [{}, {"conversation": Conversation()}])
async def test_a_restarted_turn_is_one_run_to_its_caller(rig, kept):
    lead = agent(rig, "lead", use("a"), interrupted(rig), "Done.", tools=[act(rig)])
    result = (await rig.start(lead, **kept)).raw

    assert result.new_messages() == result.all_messages()
    assert result.new_messages()[0].parts[0].content == "Go."
    assert (result.usage.input_tokens, result.usage.tool_calls) == (200, 1)


async def test_the_agents_own_limits_outlast_a_restart(rig):
    lead = agent(rig, "lead", use("a"), interrupted(rig), use("b"), tools=[act(rig)])
    outcome = await rig.start(lead, usage_limits=UsageLimits(tool_calls_limit=1))

    assert ("tool_calls_limit" in outcome.reason, rig.effects) == (True, ["a"])


async def test_deferred_results_are_used_once_despite_a_restart(rig):
    tools = [Tool(act(rig).function, requires_approval=True)]
    script = use("a"), interrupted(rig), "Done."
    lead = agent(rig, "lead", *script, tools=tools, output_type=[str, DeferredToolRequests])
    first = await lead.run("Go.")
    results = first.output.build_results(approve_all=True)
    run = rig.start(lead, message_history=first.all_messages(), deferred_tool_results=results)

    assert ((await run).output, rig.effects) == ("Done.", ["a"])
