"""A hand-written tool loop whose model gets stuck, is nudged, and finds another way."""

import pilothouse
from pilothouse.testing import Reply, ScriptedModel, ToolUse


@pilothouse.tool
def forecast(city: str) -> str:
    return {"Oslo": "4 degrees and raining"}[city]


TOOLS = {"forecast": forecast}
stuck = Reply(tool_calls=[ToolUse("forecast", {"city": "Olso"})])
model = ScriptedModel(
    *[stuck] * 3,
    Reply(tool_calls=[ToolUse("forecast", {"city": "Oslo"})]),
    "Take an umbrella.",
)


def assistant(prompt: str) -> str:
    messages = [{"role": "user", "content": prompt}]
    while True:
        with pilothouse.model_call("scripted", input=messages) as call:
            for note in call.guidance:  # steers from people, and nudges
                print(note)
                messages.append({"role": "user", "content": note})
            reply = model.complete_sync(messages)  # your model client goes here
            call.record(reply.message, input_tokens=120, output_tokens=20)
        if not reply.tool_calls:
            return reply.text
        messages.append(reply.message)
        for use in reply.tool_calls:
            try:
                result = TOOLS[use.name](**use.arguments)
            except Exception as error:
                result = repr(error)
            messages.append({"role": "tool", "content": result})


outcome = pilothouse.wrap(assistant, budget=pilothouse.Budget(tokens=10_000)).run_sync("Weather?")
print(f"{outcome.output} ({outcome.session.usage.tokens} tokens)")
