"""The OpenAI Agents SDK, on a model that answers at once."""

from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
from agents.testing import assistant_message, function_call

set_tracing_disabled(True)


class Instant(Model):
    def __init__(self, rounds):
        self.rounds = rounds

    async def get_response(self, system_instructions, input, *arguments, **options):
        done = len(input) // 2
        use = function_call("look_up", {"number": done}, call_id=f"call_{done}")
        item = use if done < self.rounds else assistant_message("Done.")
        return ModelResponse([item], Usage(1, input_tokens=100, output_tokens=10), None)

    def stream_response(self, *arguments, **options):
        raise NotImplementedError


@function_tool
async def look_up(number: int) -> str:
    """Give one entry."""
    return f"Entry {number}."


def build(rounds):
    agent = Agent("agent", model=Instant(rounds), instructions="Work.", tools=[look_up])

    async def bare():
        await Runner.run(agent, "go", max_turns=None)

    return bare, agent, {"max_turns": None}
