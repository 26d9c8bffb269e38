"""Google ADK, on a model that answers at once."""

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import InMemoryRunner
from google.genai import types


class Instant(BaseLlm):
    model: str = "instant"
    rounds: int

    async def generate_content_async(self, llm_request, stream=False):
        done = sum(content.role == "model" for content in llm_request.contents)
        use = types.Part.from_function_call(name="look_up", args={"number": done})
        part = use if done < self.rounds else types.Part(text="Done.")
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=100, candidates_token_count=10
        )
        yield LlmResponse(content=types.ModelContent([part]), usage_metadata=usage)


async def look_up(number: int) -> str:
    """Give one entry."""
    return f"Entry {number}."


def build(rounds):
    agent = Agent(name="agent", model=Instant(rounds=rounds), instruction="Work.", tools=[look_up])
    runner = InMemoryRunner(agent)

    async def bare():
        session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
        message = types.UserContent("go")
        async for _ in runner.run_async(user_id="u", session_id=session.id, new_message=message):
            pass

    return bare, agent, {}
