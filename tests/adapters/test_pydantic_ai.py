"""What is particular to Pydantic AI. The conformance suite has the rest."""

import asyncio
import sys
from datetime import date, timedelta
from decimal import Decimal

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    BinaryContent,
    CallDeferred,
    Conversation,
    DeferredToolRequests,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelRetry,
    RequestUsage,
    RunContext,
    SystemPromptPart,
    TextPart,
    ThinkingPart,
    Tool,
    ToolReturn,
    ToolReturnPart,
    UserPromptPart,
    WebSearchTool,
    direct,
)
from pydantic_ai.capabilities import HandleDeferredToolCalls, NativeTool, ProcessHistory
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import BinaryImage, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import pilothouse
from pilothouse import Budget, RunStopped, UsageError
from pilothouse.adapters.pydantic_ai.messages import dump, load
from pilothouse.model.spans import Attr
from pilothouse.otlp.messages import messages
from pilothouse.otlp.normal import Image, Reasoning, ToolCall, ToolResult
from pilothouse.runtime.conversations import MAX_TURNS
from pilothouse.testing import Reply, ToolUse
from tests.adapters.rig import MCP_SERVER, NOTE
from tests.conformance.harnesses.pydantic_ai import drain
from tests.support.mock_model import instructions

both_ways = pytest.mark.parametrize("handler", [None, drain], ids=["plain", "streamed"])


def model(rig, name="gpt-4o-mini"):
    return OpenAIChatModel(name, provider=OpenAIProvider(openai_client=rig.client))


def agent(rig, name, *script, **options):
    rig.model.script(name, *script)
    return Agent(**{"model": model(rig), "name": name} | options, instructions=instructions(name))


def act(rig, **options):
    async def act(text: str) -> str:
        rig.effects.append(text)
        return f"did {text}"

    return Tool(act, **options)


def use(text):
    return ToolUse("act", {"text": text})


async def test_deps_and_typed_output_stay_available(rig):
    class Answer(BaseModel):
        city: str

    def whose(ctx: RunContext[str]) -> ToolReturn:
        return ToolReturn(ctx.deps, metadata=object())

    script = ToolUse("whose", {}), ToolUse("final_result", {"city": "Oslo"})
    lead = agent(rig, "lead", *script, tools=[whose], deps_type=str, output_type=Answer)
    outcome = await rig.start(lead, deps="Ada")

    assert (outcome.raw.output, outcome.output) == (Answer(city="Oslo"), '{"city":"Oslo"}')
    assert rig.model.requests[-1].results == ["Ada"]


async def test_an_agent_with_no_name_goes_by_its_variable_and_is_not_renamed(rig):
    concierge = Agent(model(rig))
    await pilothouse.wrap(concierge, sinks=[rig]).run("Go.")

    assert concierge.name is None
    assert [span.agent for span in rig.spans("agent")] == ["concierge"]


async def test_an_edit_is_validated_and_converted(rig):
    class Stay(BaseModel):
        start: date
        nights: int = 1

    def book(stay: Stay) -> str:
        rig.effects.append(stay)
        return "booked"

    def remind(day: date, times: int = 1) -> str:
        rig.effects.append((day, times))
        return "set"

    booking, reminder = ToolUse("book", {"start": "2027-05-01"}), {"day": "2027-04-30"}
    script = booking, booking, ToolUse("remind", reminder), "Done."
    run = rig.start(agent(rig, "lead", *script, tools=[book, remind]), approve="*")
    await rig.answer(arguments={"start": "soon"})
    await rig.answer(arguments={"start": "2027-06-01"})
    assert await rig.answer(arguments={"times": 2}) == ("remind", reminder | {"times": 1})

    assert (await run).success
    assert rig.effects == [Stay(start=date(2027, 6, 1)), (date(2027, 4, 30), 2)]
    assert "edit is not valid" in rig.model.requests[-1].results[0]


@both_ways
@pytest.mark.parametrize("approve", [(), "act"])
@pytest.mark.parametrize("raised", [False, True], ids=["declared", "raised"])
async def test_its_own_approval_goes_to_the_operator_once(rig, handler, approve, raised):
    def asking(ctx: RunContext, text: str) -> str:
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        rig.effects.append(text)
        return "did it"

    tool = Tool(asking, name="act") if raised else act(rig, requires_approval=True)
    helper = agent(rig, "helper", use("no"), use("yes"), "Finished.", tools=[tool])

    async def delegate() -> str:
        if not handler:
            return (await helper.run("Help.")).output
        async with helper.run_stream("Help.") as result:
            return await result.get_output()

    lead = agent(rig, "lead", ToolUse("delegate", {}), "Done.", tools=[delegate])
    run = rig.start(lead, approve=approve)

    assert await rig.answer("reject") == ("act", {"text": "no"})
    assert await rig.answer(arguments={"text": "edited"}) == ("act", {"text": "yes"})
    assert (await run).output == "Done."
    assert (rig.effects, len(rig.payloads("approval_requested"))) == (["edited"], 2)


async def test_the_agents_own_handler_of_approvals_answers_first(rig):
    def deny(ctx, requests):
        return requests.build_results(approvals={requests.approvals[0].tool_call_id: False})

    tools, capabilities = [act(rig, requires_approval=True)], [HandleDeferredToolCalls(deny)]
    lead = agent(rig, "lead", use("one"), "Done.", tools=tools, capabilities=capabilities)

    assert (await rig.start(lead)).success
    assert (rig.effects, rig.payloads("approval_requested")) == ([], [])


async def test_under_watch_its_own_approval_goes_to_the_application(rig):
    tools, output = [act(rig, requires_approval=True)], [str, DeferredToolRequests]
    lead = agent(rig, "lead", use("one"), "Done.", tools=tools, output_type=output)
    async with rig.wrap(lead).watch("a chat"):
        paused = await lead.run("Go.")
        results = paused.output.build_results(approve_all=True)
        done = await lead.run(message_history=paused.all_messages(), deferred_tool_results=results)

    assert (done.output, rig.effects, rig.payloads("approval_requested")) == ("Done.", ["one"], [])


async def test_a_call_that_only_the_application_can_make_fails_the_run_by_name(rig):
    def upload() -> str:
        raise CallDeferred

    script, output = (ToolUse("upload", {}), "Fine."), [str, DeferredToolRequests]
    runner = rig.wrap(agent(rig, "lead", *script, tools=[upload], output_type=output))

    assert "upload must be run by" in (await runner.run("Go.", session_id="a")).reason
    assert (await runner.run("Never mind.", session_id="a")).output == "Fine."


async def test_a_gated_function_inside_a_tool_is_one_call(rig):
    @pilothouse.tool(approval=True)
    def act(text: str) -> str:
        rig.effects.append(text)
        return "did it"

    run = rig.start(agent(rig, "lead", use("no"), use("yes"), "Done.", tools=[act]))
    await rig.answer("reject", note="Too risky.")
    await rig.answer()

    assert (await run).success
    assert rig.effects == ["yes"]
    assert "Too risky." in rig.model.requests[-1].results[0]
    assert len(rig.spans("tool")) == 1  # it waited in the hook, and held no thread


async def test_a_retry_that_a_tool_asks_for_is_a_failed_call(rig):
    def act(text: str) -> str:
        raise ModelRetry("Try another word.")

    assert (await rig.start(agent(rig, "lead", use("one"), "Done.", tools=[act]))).success
    [span] = rig.spans("tool")
    assert (span.status, "Try another word." in span.error) == ("error", True)


@both_ways
async def test_a_fallback_through_an_instrumented_client_is_one_priced_call(rig, handler):
    pilothouse.instrument(rig.client)
    either = FallbackModel(model(rig, "gpt-4o"), model(rig))
    runner = rig.wrap(agent(rig, "lead", 500, "Done.", model=either), budget=Budget(cost_usd=1))
    outcome = await runner.run("Go.", event_stream_handler=handler)

    assert (outcome.output, outcome.session.usage.tokens) == ("Done.", 110)
    assert [span.name for span in rig.spans("llm")] == ["gpt-4o-mini"]


@both_ways
async def test_a_models_error_fails_its_span_and_the_run(rig, handler):
    outcome = await rig.start(agent(rig, "lead", 500), event_stream_handler=handler)

    assert "Scripted failure." in outcome.reason
    assert [span.status for span in rig.spans("llm")] == ["error"]


@both_ways
async def test_an_interrupted_reply_is_asked_for_again_with_the_note(rig, handler):
    def interrupt(asked):
        rig.send("steer", note=NOTE, interrupt=True)
        return Reply("Never read.", seconds=60)

    lead = agent(rig, "lead", use("one"), interrupt, "Done.", tools=[act(rig)])
    outcome = await rig.start(lead, event_stream_handler=handler)

    assert (outcome.output, rig.effects) == ("Done.", ["one"])
    last = rig.model.requests[-1].text
    assert [last.count(words) for words in ("Go.", "did one", NOTE)] == [1, 1, 1]


async def test_half_a_streamed_answer_is_not_taken_for_the_whole(rig):
    async def words(messages, info):
        if NOTE in str(messages):
            yield "Done."
            return
        yield "Half"
        rig.send("steer", note=NOTE, interrupt=True)
        await asyncio.sleep(60)

    lead = Agent(FunctionModel(stream_function=words), name="lead")
    assert (await rig.start(lead, event_stream_handler=drain)).output == "Done."


async def test_its_own_stream_is_recorded_and_stopped_by_a_budget(rig):
    lead = agent(rig, "lead", "One word at a time.", "Never said.")
    said = []
    with pytest.raises(RunStopped, match="model_calls"):
        async with rig.wrap(lead, budget=Budget(model_calls=1, on_limit="stop")).watch("a chat"):
            for _ in range(2):
                async with lead.run_stream("Go.") as result:
                    said += [text async for text in result.stream_text(delta=True)]

    assert ("".join(said), rig.tokens()) == ("One word at a time.", [(100, 10)])
    first = rig.spans("agent")[0]
    assert (first.status, first.attributes[Attr.OUTPUT]) == ("ok", "One word at a time.")


async def test_runs_share_a_conversation_only_by_session_id(rig):
    runner = rig.wrap(agent(rig, "lead", use("one"), "First.", "Other.", "Next.", tools=[act(rig)]))
    for text, session_id in [("Start.", "a"), ("Apart.", "b"), ("Go on.", "a")]:
        await runner.run(text, session_id=session_id)

    apart, again = rig.model.requests[-2:]
    assert len(apart.messages) == 1
    assert (again.results, len(again.messages)) == (["did one"], 5)


async def test_the_system_prompt_outlives_the_oldest_turns(rig):
    async def count(messages, info):
        return ModelResponse([TextPart(str(str(messages).count("Be brief.")))])

    runner = rig.wrap(Agent(FunctionModel(count), name="lead", system_prompt="Be brief."))
    outputs = {(await runner.run("Go.", session_id="a")).output for _ in range(MAX_TURNS + 3)}
    assert outputs == {"1"}


async def test_the_callers_conversation_names_the_session_and_is_the_only_history(rig):
    runner = rig.wrap(agent(rig, "lead", "First.", "Next."))
    first = await runner.run("Start.", conversation=Conversation(conversation_id="chat-7"))
    second = await runner.run("Go on.", conversation=first.raw.conversation)

    assert (first.session.id, second.session.id) == ("chat-7", "chat-7")
    assert [m["content"] for m in rig.model.requests[-1].messages] == ["Start.", "First.", "Go on."]


async def test_the_span_shows_what_a_history_processor_left(rig):
    def redact(messages):
        return [ModelRequest.user_text_prompt("[redacted]")]

    await rig.start(agent(rig, "lead", "Done.", capabilities=[ProcessHistory(redact)]))

    shown = rig.spans("llm")[0].attributes[Attr.INPUT_MESSAGES]
    assert ("[redacted]" in shown, "Go." in shown) == (True, False)


async def test_an_mcp_servers_tool_is_held_and_edited(rig, tmp_path):
    arguments = ["-c", MCP_SERVER, str(tmp_path / "out")]
    server = MCPToolset(
        StdioTransport(sys.executable, arguments, keep_alive=False), init_timeout=60
    )
    script = ToolUse("write", {"text": "no"}), ToolUse("write", {"text": "yes"}), "Done."
    run = rig.start(agent(rig, "lead", *script, toolsets=[server]), approve="write")
    await rig.answer("reject")
    await rig.answer(arguments={"text": "edited"})

    assert (await run).success
    assert (tmp_path / "out").read_text() == "edited"


async def test_approval_of_a_hosted_tool_is_refused_wherever_it_is(rig):
    searcher = agent(rig, "searcher", "Found.", capabilities=[NativeTool(WebSearchTool())])
    with pytest.raises(UsageError, match="web_search"):
        rig.wrap(searcher, approve="web_*")

    async def search() -> str:
        return (await searcher.run("Look.")).output

    lead = agent(rig, "lead", ToolUse("search", {}), tools=[search])
    assert "web_search" in (await rig.start(lead, approve="web_*")).reason
    assert rig.model.asked("searcher") == []


async def test_the_span_shows_images_thoughts_and_structured_results(rig):
    picture = BinaryImage(b"\x89PNG", media_type="image/png")

    def look() -> list:
        return [{"rows": 2}, picture]

    async def think(history, info):
        last = TextPart("Done.") if len(history) > 1 else ToolCallPart("look", {}, "1")
        return ModelResponse([ThinkingPart("Hm."), last])

    runner = rig.wrap(Agent(FunctionModel(think), name="lead", tools=[look]))
    for _ in range(2):
        assert (await runner.run("Go.", session_id="a")).success

    shown = messages(rig.spans("llm")[-1].attributes[Attr.INPUT_MESSAGES], "user")
    assert [part for message in shown[1:3] for part in message.parts] == [
        Reasoning("Hm."),
        ToolCall("1", "look", {}),
        ToolResult("1", "look", {"rows": 2}),
        Image(picture.data_uri),
    ]


@pytest.mark.parametrize("result", ["text", {"a": 1}, BinaryContent(b"1", media_type="image/png")])
def test_a_turn_is_kept_as_the_framework_itself_would_keep_it(result):
    usage = RequestUsage(input_tokens=3, details={"a": 1}, cost=Decimal("0.25"))
    parts = [ThinkingPart("Hm.", signature="s"), TextPart("So."), ToolCallPart("act", "{}", "1")]
    turn = [
        ModelRequest([SystemPromptPart("Work."), UserPromptPart("Go.")], instructions="Now."),
        ModelResponse(parts, usage=usage, duration=timedelta(milliseconds=2), metadata={"k": [1]}),
        ModelRequest([ToolReturnPart("act", result, "1")]),
    ]

    theirs = ModelMessagesTypeAdapter.dump_json(turn).decode()
    assert load(dump(turn)) == load(theirs)


async def test_a_history_that_the_agent_shortened_stays_short(rig):
    lengths = []

    def summarise(history):
        lengths.append(len(history))
        summary = (
            ModelRequest([UserPromptPart("So far, so good.")]),
            ModelResponse([TextPart("OK.")]),
        )
        return [*summary, history[-1]] if len(history) > 5 else history

    lead = agent(rig, "lead", *["Done."] * 16, capabilities=[ProcessHistory(summarise)])
    history = []
    for turn in range(8):
        history = (await lead.run(f"Turn {turn}.", message_history=history)).all_messages()
    runner = rig.wrap(lead)
    for turn in range(8):
        assert (await runner.run(f"Turn {turn}.", session_id="s")).success

    assert lengths[8:] == lengths[:8] == [1, 3, 5, 7, 5, 7, 5, 7]
    assert rig.model.requests[-1].text == rig.model.requests[7].text


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_direct_request_is_counted(rig, streamed):
    async def translate() -> str:
        asked = [ModelRequest.user_text_prompt("Translate.")]
        if not streamed:
            return (await direct.model_request(model(rig), asked)).text
        async with direct.model_request_stream(model(rig), asked) as stream:
            async for _ in stream:
                pass
        return stream.get().text

    rig.model.script("", "Hallo.")
    lead = agent(rig, "lead", ToolUse("translate"), "Done.", tools=[translate])
    usage = (await rig.start(lead)).session.usage

    assert (usage.model_calls, usage.tokens) == (3, 330)
    assert "Hallo." in rig.model.requests[-1].text
