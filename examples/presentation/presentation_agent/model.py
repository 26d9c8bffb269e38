"""The team's model: the one that PRESENTATION_MODEL names or, with none, a script."""

import asyncio
import os
from collections.abc import AsyncGenerator
from itertools import takewhile

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types


def chosen_model() -> str | BaseLlm:
    """The script takes PRESENTATION_SECONDS for a reply, so that there is time to watch."""
    seconds = float(os.environ.get("PRESENTATION_SECONDS", "1.5"))
    return os.environ.get("PRESENTATION_MODEL") or ScriptedLlm(seconds=seconds)


def _script(agent: str, request: str) -> list[types.Part]:
    def use(tool: str, **arguments: object) -> types.Part:
        return types.Part.from_function_call(name=tool, args=arguments)

    def say(text: str) -> types.Part:
        return types.Part(text=text)

    topic = request.rpartition(" about ")[2].strip(" .")
    titles = [f"All about {topic}", "Where it began", "What comes next"]
    return {
        "coordinator": [
            use("researcher", request=f"Give me notes about {topic}"),
            use("web_developer", request=f"Make three slides about {topic}"),
            use("reviewer", request="Review the deck."),
            use("debugger", request="Slide 3 has no body."),
            say(f"The deck on {topic} is in slides.html: three slides, reviewed and mended."),
        ],
        "researcher": [say(f"Notes on {topic}: what it is, where it began, what comes next.")],
        "web_developer": [
            use("write_slides", titles=titles, bodies=["An overview.", "A short history.", ""]),
            say("I wrote three slides."),
        ],
        "reviewer": [use("read_slides"), say("Slide 3 has no body.")],
        "debugger": [
            use("patch_slide", number=3, body="Three things to watch."),
            say("Slide 3 has a body now."),
        ],
    }[agent]


def _is_answer(content: types.Content) -> bool:
    return content.role == "model" and not any(part.function_call for part in content.parts)


def _tokens(value: types.Content | types.Part) -> int:
    return len(value.model_dump_json(exclude_none=True)) // 4


class ScriptedLlm(BaseLlm):
    """Needs no key and no network. It does the same steps whatever it is told."""

    model: str = "scripted"
    seconds: float = 0

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse]:
        turn = list(takewhile(lambda c: not _is_answer(c), reversed(llm_request.contents)))
        script = _script(llm_request.config.labels["adk_agent_name"], turn[-1].parts[0].text or "")
        step = sum(content.role == "model" for content in turn)
        reply = script[min(step, len(script) - 1)]
        await asyncio.sleep(self.seconds)
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=sum(map(_tokens, llm_request.contents)),
            candidates_token_count=_tokens(reply),
        )
        yield LlmResponse(content=types.ModelContent([reply]), usage_metadata=usage)
