"""Pydantic AI, whose nested agents are run by hand inside a tool."""

from openai import AsyncOpenAI
from pydantic_ai import Agent, Tool
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.conformance.harness import MODEL, BaseHarness


async def drain(ctx, events):
    async for _ in events:
        pass


class Harness(BaseHarness):
    always_streams = False

    def __init__(self, url, tmp_path):
        super().__init__(url, tmp_path)
        self.client = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    def build(self, spec, *, stream=False):
        return Agent(
            OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=self.client)),
            name=spec.name,
            instructions=spec.instructions,
            tools=[*spec.tools, *map(self._as_tool, spec.children)],
        )

    async def run(self, runner, text, *, session_id, stream=False):
        handler = drain if stream or self.always_streams else None
        return await runner.run(text, session_id=session_id, event_stream_handler=handler)

    async def run_bare(self, agent, text):
        return (await agent.run(text)).output

    async def close(self):
        await self.client.close()

    def _as_tool(self, spec):
        child = self.build(spec)

        async def delegate(text: str) -> str:
            if not self.always_streams:
                return (await child.run(text)).output
            async with child.run_stream(text) as result:
                return await result.get_output()

        return Tool(delegate, name=spec.name, description="A helper.")
