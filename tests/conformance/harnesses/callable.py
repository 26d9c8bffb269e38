"""A hand-written loop that calls the gate itself."""

import asyncio
import inspect
import json
from urllib.request import Request, urlopen

import pilothouse
from tests.conformance.harness import MODEL, BaseHarness


class Harness(BaseHarness):
    keeps_history = False
    has_schemas = False

    def build(self, spec, *, stream=False):
        functions = [*spec.tools, *(self._as_tool(child, stream) for child in spec.children)]
        tools = {function.__name__: pilothouse.tool(function) for function in functions}

        async def agent(prompt):
            messages = [{"role": "system", "content": spec.instructions}, _user(prompt)]
            while True:
                async with pilothouse.model_call(MODEL, input=messages) as call:
                    messages += map(_user, call.guidance)
                    reply, usage = await asyncio.to_thread(self._ask, messages, stream)
                    tokens = usage["prompt_tokens"], usage["completion_tokens"]
                    call.record([reply], input_tokens=tokens[0], output_tokens=tokens[1])
                messages.append(reply)
                if not reply.get("tool_calls"):
                    return reply["content"]
                for use in reply["tool_calls"]:
                    name, arguments = use["function"].values()
                    result = await _call(tools[name], json.loads(arguments))
                    messages.append({"role": "tool", "tool_call_id": use["id"], "content": result})

        agent.__name__ = spec.name
        return agent

    async def run_bare(self, agent, text):
        return await agent(text)

    def _as_tool(self, spec, stream):
        child = self.build(spec, stream=stream)

        async def delegate(text):
            async with pilothouse.agent(spec.name, input=text):
                return await child(text)

        delegate.__name__ = spec.name
        return delegate

    def _ask(self, messages, stream):
        body = {"model": MODEL, "messages": messages, "stream": stream}
        body["stream_options"] = {"include_usage": True}
        with urlopen(Request(f"{self.url}/v1/chat/completions", json.dumps(body).encode())) as sent:
            if not stream:
                whole = json.load(sent)
                return whole["choices"][0]["message"], whole["usage"]
            *chunks, last = (json.loads(line[6:]) for line in sent if line.startswith(b"data: {"))
        text = "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks)
        return {"role": "assistant", "content": text}, last["usage"]


def _user(text):
    return {"role": "user", "content": text}


async def _call(tool, arguments):
    try:
        if inspect.iscoroutinefunction(tool):
            return await tool(**arguments)
        return await asyncio.to_thread(tool, **arguments)
    except pilothouse.ToolRejected as refusal:
        return str(refusal)
