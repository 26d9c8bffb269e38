"""LangGraph's `create_agent`, on a model that answers at once."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


class Instant(BaseChatModel):
    model_name: str = "instant"
    rounds: int

    @property
    def _llm_type(self):
        return "instant"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        done = len(messages) // 2
        uses = [{"name": "look_up", "args": {"number": done}, "id": f"call_{done}"}]
        uses, text = (uses, "") if done < self.rounds else ([], "Done.")
        reply = AIMessage(text, tool_calls=uses, usage_metadata=USAGE)
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def _agenerate(self, messages, *arguments, **options):
        return self._generate(messages)


async def look_up(number: int) -> str:
    """Give one entry."""
    return f"Entry {number}."


def build(rounds):
    agent = create_agent(Instant(rounds=rounds), [look_up], name="agent")

    async def bare():
        await agent.ainvoke({"messages": "go"})

    return bare, agent, {}
