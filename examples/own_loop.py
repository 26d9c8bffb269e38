"""A hand-written loop on the OpenAI client, whose deletions need a person.

Start `pilothouse serve`, run this, and answer the request in the console. Leave out `http_client`
and `api_key` to use a real model.
"""

import json

import httpx2
from openai import OpenAI

import pilothouse

PARAMETERS = {"type": "object", "properties": {"name": {"type": "string"}}}
TOOLS = [{"type": "function", "function": {"name": "delete_branch", "parameters": PARAMETERS}}]


def scripted_model(request: httpx2.Request) -> httpx2.Response:
    messages = json.loads(request.content)["messages"]
    results = [message["content"] for message in messages if message["role"] == "tool"]
    function = {"name": "delete_branch", "arguments": '{"name": "old-login"}'}
    use = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
    reply = {"role": "assistant"} | ({"content": results[-1]} if results else use)
    usage = {"prompt_tokens": 60, "completion_tokens": 12}
    return httpx2.Response(200, json={"choices": [{"message": reply}], "usage": usage})


offline = httpx2.Client(transport=httpx2.MockTransport(scripted_model))
client = pilothouse.instrument(OpenAI(http_client=offline, api_key="none"))


@pilothouse.tool(approval=True)
def delete_branch(name: str) -> str:
    return f"Deleted {name}."


def tidy(prompt: str) -> str:
    messages = [{"role": "user", "content": prompt}]
    while True:
        reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            try:
                result = delete_branch(**json.loads(call.function.arguments))
            except pilothouse.ToolRejected as refusal:
                result = str(refusal)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


runner = pilothouse.observe(pilothouse.wrap(tidy), config=pilothouse.ClientConfig.from_environ())
outcome = runner.run_sync("Remove the merged branches.")
print(outcome.output if outcome.success else outcome.reason)
