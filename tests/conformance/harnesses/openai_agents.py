"""The OpenAI Agents SDK, on the Responses API."""

from agents import Agent, OpenAIResponsesModel, Runner, function_tool, set_trace_processors
from openai import AsyncOpenAI

from pilothouse.testing import ToolUse
from tests.conformance.harness import MODEL, BaseHarness

set_trace_processors([])


class Harness(BaseHarness):
    def __init__(self, url, tmp_path):
        super().__init__(url, tmp_path)
        self.client = AsyncOpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0)

    def build(self, spec, *, stream=False):
        children = [self.build(child).as_tool(child.name, "A helper.") for child in spec.children]
        return Agent(
            spec.name,
            instructions=spec.instructions,
            model=OpenAIResponsesModel(MODEL, self.client),
            tools=[*map(function_tool, spec.tools), *children],
        )

    async def run(self, runner, text, *, session_id, stream=False):
        on_stream = [].append if stream else None
        return await runner.run(text, session_id=session_id, on_stream=on_stream)

    async def run_bare(self, agent, text):
        return (await Runner.run(agent, text)).final_output

    def delegate(self, child, text):
        return ToolUse(child, {"input": text})

    async def close(self):
        await self.client.close()
