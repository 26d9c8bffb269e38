"""The OpenAI Agents SDK's streamed loop, which shares little with its plain one."""

from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, function_tool

from tests.conformance.harness import MODEL
from tests.conformance.harnesses import openai_agents


class Harness(openai_agents.Harness):
    def build(self, spec, *, stream=False):
        children = [
            self.build(child).as_tool(child.name, "A helper.", on_stream=[].append)
            for child in spec.children
        ]
        return Agent(
            spec.name,
            instructions=spec.instructions,
            model=OpenAIChatCompletionsModel(MODEL, self.client),
            model_settings=ModelSettings(include_usage=True),
            tools=[*map(function_tool, spec.tools), *children],
        )

    async def run(self, runner, text, *, session_id, stream=False):
        return await super().run(runner, text, session_id=session_id, stream=True)
