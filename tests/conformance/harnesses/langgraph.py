"""`create_agent`, with a checkpointer, and children that are called from tools."""

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

from tests.conformance.harness import MODEL, BaseHarness


class Harness(BaseHarness):
    def build(self, spec, *, stream=False, top=True):
        options = {"streaming": True, "stream_usage": True} if stream else {}
        return create_agent(
            ChatOpenAI(model=MODEL, base_url=f"{self.url}/v1", api_key="x", **options),
            [*spec.tools, *map(self._as_tool, spec.children)],
            system_prompt=spec.instructions,
            name=spec.name,
            checkpointer=InMemorySaver() if top else None,
        )

    async def run_bare(self, agent, text):
        state = await agent.ainvoke({"messages": text}, {"configurable": {"thread_id": "bare"}})
        return state["messages"][-1].text

    def _as_tool(self, spec):
        child = self.build(spec, top=False)

        @tool(spec.name, description="Ask another agent.")
        async def delegate(text: str) -> str:
            return (await child.ainvoke({"messages": text}))["messages"][-1].text

        return delegate
