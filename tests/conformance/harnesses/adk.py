"""Google ADK, with its own OpenAI client, and children as `AgentTool`s."""

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.integrations.openai import OpenAILlm
from google.adk.runners import InMemoryRunner
from google.adk.tools.agent_tool import AgentTool

from pilothouse.testing import ToolUse
from tests.conformance.harness import MODEL, BaseHarness


class Harness(BaseHarness):
    def build(self, spec, *, stream=False):
        # Without the plugins, as a child that per-run hooks would miss.
        children = [AgentTool(self.build(child), include_plugins=False) for child in spec.children]
        return Agent(
            name=spec.name,
            instruction=spec.instructions,
            model=OpenAILlm(model=MODEL, base_url=f"{self.url}/v1", api_key="unused"),
            tools=[*spec.tools, *children],
        )

    async def run(self, runner, text, *, session_id, stream=False):
        config = RunConfig(streaming_mode=StreamingMode.SSE if stream else StreamingMode.NONE)
        return await runner.run(text, session_id=session_id, run_config=config)

    async def run_bare(self, agent, text):
        events = await InMemoryRunner(agent).run_debug(text, quiet=True)
        return events[-1].content.parts[0].text

    def delegate(self, child, text):
        return ToolUse(child, {"request": text})
