"""`instrument`, on the real OpenAI and Anthropic clients."""

import asyncio
import inspect
import json
import subprocess
import sys
from contextlib import asynccontextmanager
from itertools import pairwise

import anthropic
import httpx2
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

import pilothouse
from pilothouse import Budget, RunStopped, UsageError
from pilothouse.adapters.clients import instrument
from pilothouse.adapters.notes import PinnedNotes
from pilothouse.model.spans import Attr
from pilothouse.otlp.messages import messages
from pilothouse.otlp.normal import Text, ToolCall
from pilothouse.testing import Reply, ToolUse
from tests.adapters.rig import NOTE, Rig
from tests.support.mock_model import MockModel
from tests.support.waiting import eventually

HELLO = [{"role": "user", "content": "Hello."}]
APIS = ["chat", "responses", "messages"]


class City(BaseModel):
    name: str


class Loop:
    """One API of one client, called in the same way whether it is sync or async."""

    def __init__(self, api, is_async, url, transport=None):
        self.api, self.is_async = api, is_async
        sdk, name = (anthropic, "Anthropic") if api == "messages" else (openai, "OpenAI")
        http = httpx2.AsyncClient if is_async else httpx2.Client
        self.client = instrument(
            getattr(sdk, "Async" * is_async + name)(
                base_url=url if api == "messages" else f"{url}/v1",
                api_key="none",
                max_retries=0,
                http_client=http(transport=transport),
            )
        )

    @property
    def resource(self):
        client = self.client
        return client.chat.completions if self.api == "chat" else getattr(client, self.api)

    def arguments(self, history=HELLO):
        if self.api == "responses":
            return {"model": "gpt-4o-mini", "input": history}
        return {"model": "gpt-4o-mini", "messages": history, "max_tokens": 99}

    async def create(self, history=HELLO, **options):
        return await settled(self.resource.create(**self.arguments(history), **options))

    async def parse(self):
        key = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}
        return await settled(self.resource.parse(**self.arguments(), **{key[self.api]: City}))

    async def read(self, stream):
        return [item async for item in stream] if self.is_async else list(stream)

    async def first(self, stream):
        return await anext(aiter(stream)) if self.is_async else next(iter(stream))

    @asynccontextmanager
    async def entered(self, manager):
        if self.is_async:
            async with manager as opened:
                yield opened
        else:
            with manager as opened:
                yield opened

    async def call(self, way):
        match way:
            case "plain":
                await self.create()
            case "stream":
                await self.read(await self.create(stream=True))
            case "helper":
                async with self.entered(self.resource.stream(**self.arguments())) as stream:
                    await self.read(stream)
            case "raw":
                raw = await settled(self.resource.with_raw_response.create(**self.arguments()))
                await settled(raw.parse())
            case "lazy":
                manager = self.resource.with_streaming_response.create(**self.arguments())
                async with self.entered(manager) as response:
                    await settled(response.parse())


async def settled(value):
    return await value if inspect.isawaitable(value) else value


class Watched(Rig):
    def run(self, **options):
        return self.wrap(lambda prompt: "", **options).watch("a loop")


@pytest.fixture
def model():
    with MockModel() as model:
        model.script("")
        yield model


@pytest.fixture
def watched():
    return Watched()


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


@pytest.fixture(params=APIS)
async def loop(request, is_async, model):
    loop = Loop(request.param, is_async, model.url)
    yield loop
    await settled(loop.client.close())


def serving(api, respond, is_async=False):
    return Loop(api, is_async, "http://model.test", httpx2.MockTransport(respond))


def tokens(span):
    return span.attributes.get(Attr.INPUT_TOKENS), span.attributes.get(Attr.OUTPUT_TOKENS)


def sse(*events):
    return "".join(f"event: {e.get('type', '')}\ndata: {json.dumps(e)}\n\n" for e in events)


@pytest.mark.parametrize("way", ["plain", "stream", "helper", "raw", "lazy"])
async def test_each_way_of_calling_is_recorded_and_steered(loop, model, watched, way):
    model.script("", Reply("Let me look.", tool_calls=[ToolUse("search", {"text": "tides"})]))
    with watched.run():
        steer = watched.send("steer", note=NOTE)
        await loop.call(way)
        [span] = watched.spans("llm")
        assert (span.name, span.status, tokens(span)) == ("gpt-4o-mini", "ok", (100, 10))

    assert (model.requests[0].text.count(NOTE), steer.state) == (1, "applied")
    asked = messages(span.attributes[Attr.INPUT_MESSAGES], "user")
    assert [message.parts for message in asked] == [[Text("Hello.")], [Text(NOTE)]]
    answer = messages(span.attributes[Attr.OUTPUT_MESSAGES], "assistant")
    text, use = (part for message in answer for part in message.parts)
    assert (text, use) == (Text("Let me look."), ToolCall(use.id, "search", {"text": "tides"}))


async def test_a_parsed_reply_is_typed_and_one_that_does_not_fit_is_still_charged(
    loop, model, watched
):
    model.script("", '{"name": "Oslo"}', '{"size": 3}')
    with watched.run():
        assert "City(name='Oslo')" in repr(await loop.parse())
        with pytest.raises(ValidationError):
            await loop.parse()

    recorded = [(span.status, tokens(span)) for span in watched.spans("llm")]
    assert recorded == [("ok", (100, 10)), ("error", (100, 10))]


async def test_a_note_stays_in_place_and_the_callers_history_is_untouched(loop, model, watched):
    history = list(HELLO)
    with watched.run():
        watched.send("steer", note=NOTE)
        await loop.create(history)
        history += [{"role": "assistant", "content": "Hi."}, {"role": "user", "content": "More."}]
        await loop.create(iter(history))
        await loop.create([{"role": "user", "content": "Another matter."}])

    said = [[message["content"] for message in asked.messages] for asked in model.requests]
    assert said == [["Hello.", NOTE], ["Hello.", NOTE, "Hi.", "More."], ["Another matter."]]
    assert len(history) == 3


async def test_a_failed_call_leaves_its_note_for_the_next(loop, model, watched):
    model.script("", 429, "Fine.")
    with watched.run():
        steer = watched.send("steer", note=NOTE)
        with pytest.raises((openai.RateLimitError, anthropic.RateLimitError)):
            await loop.create()
        assert steer.state == "delivered"
        await loop.create()

    assert [asked.text.count(NOTE) for asked in model.requests] == [1, 1]
    assert [span.status for span in watched.spans("llm")] == ["error", "ok"]


@pytest.mark.parametrize("read_some", [False, True])
async def test_a_stream_that_is_closed_early_ends_its_span(is_async, watched, read_some):
    chunk = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Once"}}]}
    chunk |= {"object": "chat.completion.chunk", "id": "1", "created": 1, "model": "m"}

    class Long(httpx2.SyncByteStream, httpx2.AsyncByteStream):
        def __iter__(self):
            yield from [sse(chunk).encode()] * 100

        async def __aiter__(self):
            for part in self:
                yield part

    loop = serving("chat", lambda request: httpx2.Response(200, stream=Long()), is_async)
    with watched.run():
        async with loop.entered(loop.resource.stream(**loop.arguments())) as stream:
            if read_some:
                await loop.first(stream)
        [span] = watched.spans("llm")
        assert span.status == "cancelled"
        assert ("Once" in span.attributes[Attr.OUTPUT_MESSAGES]) is read_some


@pytest.mark.parametrize("api", APIS)
async def test_an_error_in_a_stream_fails_the_call(api, watched):
    body = sse({"type": "error", "error": {"type": "overloaded_error", "message": "Too busy."}})
    loop = serving(api, lambda request: httpx2.Response(200, content=iter([body.encode()])))
    with watched.run(), pytest.raises((openai.APIError, anthropic.APIError)):
        await loop.call("stream")

    assert [(span.status, span.error) for span in watched.spans("llm")] == [("error", "Too busy.")]


@given(cuts=st.lists(st.integers(0, 400), max_size=6), asked=st.booleans())
def test_the_usage_chunk_is_shown_only_to_those_who_asked(cuts, asked):
    said = {
        "choices": [{"index": 0, "delta": {"content": '"choices":[]'}, "finish_reason": "stop"}]
    }
    usage = {"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}
    body = (sse(said, usage) + "data: [DONE]\n\n").encode()
    edges = [0, *sorted(cuts), len(body) + 400]
    parts = [body[start:end] for start, end in pairwise(edges)]
    loop = serving("chat", lambda request: httpx2.Response(200, content=iter(parts)))
    options, watched = {"stream_options": {"include_usage": True}} if asked else {}, Watched()
    with watched.run():
        chunks = list(loop.resource.create(**loop.arguments(), stream=True, **options))

    assert [len(chunk.choices) for chunk in chunks] == [1, 0][: 1 + asked]
    assert [(span.status, tokens(span)) for span in watched.spans("llm")] == [("ok", (7, 2))]


async def test_a_server_that_refuses_stream_options_is_asked_without(watched):
    wanted = []

    def respond(request):
        wanted.append("stream_options" in json.loads(request.content))
        if wanted[-1]:
            return httpx2.Response(422, json={"error": "Unknown field: stream_options"})
        return httpx2.Response(200, content=iter([b"data: [DONE]\n\n"]))

    loop = Loop("chat", False, "http://strict.test", httpx2.MockTransport(respond))
    with watched.run():
        await loop.call("stream")
        await loop.call("stream")

    assert wanted == [True, False, False]
    assert [span.status for span in watched.spans("llm")] == ["ok", "ok"]


async def test_anthropics_cached_tokens_count_as_input_and_its_prefill_stays_last(watched):
    usage = {"input_tokens": 5, "output_tokens": 1}
    usage |= {"cache_read_input_tokens": 128_955, "cache_creation_input_tokens": 1_253}
    sent = []

    def respond(request):
        sent.extend(json.loads(request.content)["messages"])
        return httpx2.Response(200, json={"type": "message", "content": [], "usage": usage})

    with watched.run():
        watched.send("steer", note=NOTE)
        await serving("messages", respond).create([*HELLO, {"role": "assistant", "content": "{"}])

    assert tokens(watched.spans("llm")[0]) == (130_213, 1)
    assert [message["content"] for message in sent] == ["Hello.", NOTE, "{"]


async def test_a_budget_stops_the_loop_and_covers_copies_of_the_client(loop, model, watched):
    loop.client = instrument(loop.client).with_options(timeout=20)
    with pytest.raises(RunStopped, match="tokens"):  # noqa: SIM117
        with watched.run(budget=Budget(tokens=200, on_limit="stop")):
            for _ in range(5):
                await loop.call("stream")

    assert len(model.requests) == 2


async def test_a_pause_holds_the_request(model, watched):
    loop = Loop("chat", True, model.url)
    async with watched.run():
        watched.send("pause")
        call = asyncio.create_task(loop.create())
        await asyncio.sleep(0.05)  # time for a request that slipped past to show
        assert model.requests == []
        watched.send("resume")
        await eventually(call.done)
    assert len(model.requests) == 1


async def test_inside_another_model_call_it_counts_once(loop, model, watched):
    model.script("", 500, "Fine.")
    with watched.run() as run, pilothouse.model_call("gpt-4o-mini"):
        with pytest.raises((openai.APIError, anthropic.APIError)):
            await loop.create()
        await loop.call("stream")

    assert [tokens(span) for span in watched.spans("llm")] == [(100, 10)]
    assert run.session.usage.model_calls == 1


async def test_outside_a_run_the_request_is_the_callers_own(loop, model):
    await loop.call("stream")

    assert "stream_options" not in model.requests[0].body
    assert loop.client.user_agent.startswith(("OpenAI/", "Anthropic/", "Async"))


def test_anything_else_is_refused_and_neither_sdk_is_imported():
    with pytest.raises(UsageError, match="OpenAI or Anthropic client"):
        instrument(openai.OpenAI)
    check = (
        "import sys, pilothouse.adapters.clients; print({'openai', 'anthropic'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


@given(st.lists(st.booleans(), min_size=1, max_size=12), st.integers(0, 12))
def test_notes_keep_their_places_when_a_history_is_trimmed(noted, trimmed):
    pins, history, expected = PinnedNotes(), [], []
    for number, has_note in enumerate(noted):
        history.append({"role": "user", "content": f"message {number}"})
        notes = [f"note {number}"] * has_note
        pins.pin(history, notes)
        expected += [f"message {number}", *notes] * (number >= trimmed)

    assert [message["content"] for message in pins.restored(history[trimmed:])] == expected


def test_a_note_never_comes_between_a_call_and_its_result():
    call = {"type": "function_call", "call_id": "1", "arguments": "{}"}
    history = [call, {"type": "function_call_output", "call_id": "1", "output": "Done."}]
    pins = PinnedNotes()
    pins.pin(history, [NOTE])

    longer = [{"role": "system", "content": "Work."}, *history]
    assert pins.restored(history) == [*history, {"role": "user", "content": NOTE}]
    assert pins.restored(longer)[:3] == longer


async def test_a_stream_that_is_left_at_its_last_event_is_charged_before_the_run_ends(
    loop, watched
):
    options = {"stream_options": {"include_usage": True}} if loop.api == "chat" else {}

    def is_last(event):
        return event.usage if options else event.type in ("response.completed", "message_stop")

    with watched.run() as run:
        steer = watched.send("steer", note=NOTE)
        stream = await loop.create(stream=True, **options)
        events = aiter(stream) if loop.is_async else iter(stream)
        while not is_last(await anext(events) if loop.is_async else next(events)):
            pass

    [span] = watched.spans("llm")
    assert (span.status, tokens(span), steer.state) == ("ok", (100, 10), "applied")
    assert (run.session.usage.model_calls, run.session.usage.tokens) == (1, 110)
    await settled(stream.close())


async def test_a_stream_can_be_read_after_its_run(is_async, model, watched):
    loop = Loop("chat", is_async, model.url)
    with watched.run():
        stream = await loop.create(stream=True)

    assert "".join(c.choices[0].delta.content or "" for c in await loop.read(stream)) == "ok"
    await settled(loop.client.close())


@pytest.mark.parametrize(
    ("api", "pattern", "asked"),
    [
        ("responses", "web_search", {"tools": [{"type": "web_search"}]}),
        ("responses", "delete_*", {"tools": [{"type": "mcp", "allowed_tools": ["delete_repo"]}]}),
        ("chat", "web_search", {"web_search_options": {}}),
        ("messages", "web_fetch", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        ("messages", "drop", {"tools": [{"type": "mcp_toolset", "configs": {"drop": {}}}]}),
    ],
)
async def test_a_providers_tool_that_needs_approval_is_never_offered(
    model, watched, api, pattern, asked
):
    loop = Loop(api, False, model.url)
    with pytest.raises(RunStopped, match="can't be held"), watched.run(approve=[pattern]):
        await loop.create(**asked)

    assert model.requests == []
    loop.client.close()
