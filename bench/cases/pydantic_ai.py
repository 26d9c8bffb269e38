"""Pydantic AI, on a model that answers at once."""

from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart, ToolCallPart, UsageLimits
from pydantic_ai.models.function import FunctionModel


async def look_up(number: int) -> str:
    """Give one entry."""
    return f"Entry {number}."


def build(rounds):
    async def instant(messages, info):
        done = len(messages) // 2
        part = ToolCallPart("look_up", {"number": done}) if done < rounds else TextPart("Done.")
        return ModelResponse([part], usage=RequestUsage(input_tokens=100, output_tokens=10))

    agent = Agent(FunctionModel(instant), name="agent", instructions="Work.", tools=[look_up])
    options = {"usage_limits": UsageLimits(request_limit=None)}

    async def bare():
        await agent.run("go", **options)

    return bare, agent, options
