"""An OpenAI Agents SDK help desk: triage hands off to billing, whose refunds need a person.

Start `pilothouse serve`, run this, and answer the request in the console. The models are scripted.
"""

from agents import Agent, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

import pilothouse

set_tracing_disabled(True)


@function_tool
def refund(order: str, dollars: int) -> str:
    """Pay money back."""
    print(f"Refunded ${dollars} on order {order}.")
    return f"Refunded ${dollars}."


billing = Agent(
    "billing",
    instructions="Settle billing questions.",
    tools=[refund],
    model=ScriptedModel(
        [
            [function_call("refund", {"order": "A-17", "dollars": 80}, call_id="2")],
            [assistant_message("I have looked into order A-17.")],
        ]
    ),
)
triage = Agent(
    "triage",
    instructions="Send each customer to the right desk.",
    handoffs=[billing],
    model=ScriptedModel([[function_call("transfer_to_billing", {}, call_id="1")]]),
)

runner = pilothouse.wrap(triage, approve=["refund"])
pilothouse.observe(runner, config=pilothouse.ClientConfig.from_environ())
outcome = runner.run_sync("I was charged twice for order A-17.")
print(outcome.output if outcome.success else outcome.reason)
