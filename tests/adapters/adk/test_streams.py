"""However a model cuts up its reply, the gate passes it on unchanged and counts it once."""

import asyncio

from google.adk.agents import Agent
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types
from hypothesis import given, settings
from hypothesis import strategies as st

import pilothouse
from tests.support.recording import Recording

parts = st.sampled_from(
    [
        types.Part(text="a"),
        types.Part(text="hmm", thought=True),
        types.Part.from_function_call(name="act", args={}),
        types.Part.from_bytes(data=b"\x00\xff", mime_type="image/png"),
    ]
)
pieces = st.lists(st.tuples(st.lists(parts, min_size=1, max_size=2), st.booleans()), max_size=6)


class Inner(BaseLlm):
    model: str = "canned"
    responses: list

    async def generate_content_async(self, llm_request, stream=False):
        for response in self.responses:
            yield response


class Outer(Inner):
    async def generate_content_async(self, llm_request, stream=False):
        async for response in super().generate_content_async(llm_request, stream):
            yield response


@settings(max_examples=60)
@given(pieces)
def test_a_stream_is_passed_on_whole_and_ends_before_its_tools_run(pieces):
    responses = [
        LlmResponse(
            content=types.ModelContent(content),
            partial=partial,
            usage_metadata=types.GenerateContentResponseUsageMetadata(candidates_token_count=count),
        )
        for count, (content, partial) in enumerate(pieces, start=1)
    ]
    llm, record, got = Outer(responses=responses), Recording(), []

    async def read():
        async with pilothouse.wrap(Agent(name="a", model=llm), sinks=[record]).watch("t") as run:
            async for response in llm.generate_content_async(LlmRequest(), stream=True):
                got.append(response)
                if response.get_function_calls() and not response.partial:
                    assert record.spans("llm")[0].end_ns
        return run.session.usage

    usage = asyncio.run(read())
    assert list(map(id, got)) == list(map(id, responses))
    assert (usage.model_calls, usage.tokens) == (1, len(responses))
