"""Approval of an OpenAI agent's hand-offs."""

import asyncio

import pytest
from agents import handoff
from pydantic import BaseModel

from pilothouse import Budget
from pilothouse.testing import ToolUse
from tests.adapters.test_openai_agents import agent, both_loops


class Reason(BaseModel):
    why: str


@both_loops
@pytest.mark.parametrize("approve", ["escalate", "*", lambda tool, arguments: arguments["why"]])
async def test_a_hand_off_is_held_refused_and_edited(rig, caplog, on_stream, approve):
    escalate = handoff(
        agent(rig, "billing", "Refunded."),
        tool_name_override="escalate",
        input_type=Reason,
        on_handoff=lambda context, reason: rig.effects.append(reason.why),
    )
    script = [ToolUse("escalate", {"why": why}) for why in ("no", "yes")]
    lead = agent(rig, "lead", *script, handoffs=[escalate])
    run = rig.start(lead, approve=approve, on_stream=on_stream)

    assert await rig.answer("reject", note="Too early.") == ("escalate", {"why": "no"})
    await rig.answer(arguments={"why": "edited"})
    assert ((await run).output, rig.effects) == ("Refunded.", ["edited"])
    assert "Too early." in rig.model.asked("lead")[-1].results[0]
    assert (len(rig.spans("handoff")), rig.spans("tool")) == (1, [])
    assert "matches none" not in caplog.text
    assert lead.handoffs == [escalate]
    assert escalate.failure_error_function is None


async def test_a_plain_agent_is_held_by_its_transfers_name_and_costs_no_tool_call(rig, caplog):
    billing = agent(rig, "billing", "Refunded.")
    lead = agent(rig, "lead", ToolUse("transfer_to_billing", {}), handoffs=[billing])
    budget = Budget(tool_calls=0, on_limit="stop")
    runner = rig.wrap(lead, approve="transfer_to_billing", budget=budget)
    run = asyncio.create_task(runner.run("Go."))

    assert await rig.answer() == ("transfer_to_billing", {})
    assert (await run).output == "Refunded."
    assert "matches none" not in caplog.text
