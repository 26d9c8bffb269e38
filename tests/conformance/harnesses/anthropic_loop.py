"""A hand-written loop that leaves its model calls to an instrumented client."""

from anthropic import AsyncAnthropic

import pilothouse
from tests.conformance.harnesses import callable


class Harness(callable.Harness):
    def __init__(self, url, tmp_path):
        super().__init__(url, tmp_path)
        self.client = pilothouse.instrument(AsyncAnthropic(base_url=url, api_key="none"))

    def build(self, spec, *, stream=False):
        functions = [*spec.tools, *(self._as_tool(child, stream) for child in spec.children)]
        tools = {function.__name__: pilothouse.tool(function) for function in functions}
        request = {"model": "claude-haiku-4-5", "max_tokens": 99, "system": spec.instructions}

        async def agent(prompt):
            messages = [{"role": "user", "content": prompt}]
            while True:
                reply = await self._reply(request | {"messages": messages}, stream)
                uses = [block for block in reply.content if block.type == "tool_use"]
                if not uses:
                    return reply.content[0].text
                results = [
                    {"type": "tool_result", "tool_use_id": use.id}
                    | {"content": await callable._call(tools[use.name], use.input)}
                    for use in uses
                ]
                messages.append({"role": "assistant", "content": reply.content})
                messages.append({"role": "user", "content": results})

        agent.__name__ = spec.name
        return agent

    async def close(self):
        await self.client.close()

    async def _reply(self, request, stream):
        if not stream:
            return await self.client.messages.create(**request)
        async with self.client.messages.stream(**request) as events:
            return await events.get_final_message()
