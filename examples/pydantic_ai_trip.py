"""A Pydantic AI travel agent with dependencies, a typed answer and a nested agent.

Start `pilothouse serve`, run this, and approve the booking in the console. The models are fakes.
"""

from pydantic import BaseModel
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.test import TestModel

import pilothouse


class Trip(BaseModel):
    city: str
    nights: int


forecaster = Agent(TestModel(custom_output_text="Dry and mild."), name="forecaster")
planner = Agent(
    TestModel(custom_output_args={"city": "Lisbon", "nights": 3}),
    name="planner",
    deps_type=str,
    output_type=Trip,
)


@planner.tool_plain
async def weather() -> str:
    return (await forecaster.run("What will Lisbon be like in May?")).output


@planner.tool(requires_approval=True)  # Pydantic AI's own approval goes to the console
def book_hotel(ctx: RunContext[str], nights: int = 3) -> str:
    print(f"Booked {nights} nights for {ctx.deps}.")
    return "Booked."


runner = pilothouse.observe(pilothouse.wrap(planner), config=pilothouse.ClientConfig.from_environ())
outcome = runner.run_sync("Plan a short trip in May.", deps="Ada")
print(repr(outcome.raw.output) if outcome.success else outcome.reason)
