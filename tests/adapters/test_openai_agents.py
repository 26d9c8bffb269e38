"""What is particular to the OpenAI Agents SDK. The conformance suite has the rest."""

import asyncio
import gc
import sys
import time

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIResponsesModel,
    RunConfig,
    RunContextWrapper,
    RunInputQueue,
    Runner,
    SQLiteSession,
    WebSearchTool,
    function_tool,
    input_guardrail,
    set_trace_processors,
)
from agents.mcp import MCPServerStdio
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from pydantic import BaseModel

import pilothouse
from pilothouse import Budget, RunStopped, UsageError
from pilothouse.testing import Reply, ToolUse
from tests.adapters.rig import MCP_SERVER, NOTE
from tests.support.mock_model import instructions

set_trace_processors([])
both_loops = pytest.mark.parametrize("on_stream", [None, [].append], ids=["plain", "streamed"])


def agent(rig, name, *script, **options):
    rig.model.script(name, *script)
    model = OpenAIResponsesModel("gpt-4o-mini", rig.client)
    return Agent(name, instructions=instructions(name), model=model, **options)


def act(rig, **options):
    async def act(text: str) -> str:
        rig.effects.append(text)
        return f"did {text}"

    return function_tool(act, **options)


def use(text):
    return ToolUse("act", {"text": text})


@both_loops
async def test_a_hand_off_moves_to_the_next_lane_and_gives_its_answer(rig, on_stream):
    billing = agent(rig, "billing", use("one"), "Refunded.", tools=[act(rig)])
    triage = agent(rig, "triage", ToolUse("transfer_to_billing", {}), handoffs=[billing])
    run = rig.start(triage, approve="act", on_stream=on_stream)
    await rig.answer()
    outcome = await run

    assert (outcome.success, outcome.output) == (True, "Refunded.")
    work = [(span.kind, span.agent) for span in rig.spans() if span.kind not in ("other", "human")]
    assert work == [
        *[(kind, "triage") for kind in ("agent", "llm", "handoff")],
        *[(kind, "billing") for kind in ("agent", "llm", "tool", "llm")],
    ]
    assert [rig.agents_above(span) for span in rig.spans("agent")] == [[], []]
    assert {span.status for span in rig.spans()} == {"ok"}


async def test_context_and_typed_output_stay_available(rig):
    class Answer(BaseModel):
        city: str

    @function_tool
    def whose(context: RunContextWrapper[str]) -> str:
        return context.context

    script = ToolUse("whose", {}), '{"city": "Oslo"}'
    outcome = await rig.start(
        agent(rig, "lead", *script, tools=[whose], output_type=Answer), context="Ada"
    )

    assert (outcome.raw.final_output, outcome.output) == (Answer(city="Oslo"), '{"city":"Oslo"}')
    assert rig.model.requests[-1].results == ["Ada"]


@both_loops
async def test_the_sdks_own_approval_goes_to_the_operator_once(rig, on_stream):
    async def risky(context, arguments, call_id):
        return arguments["text"] != "safe"

    script = use("safe"), use("no"), use("yes"), "Finished."
    helper = agent(rig, "helper", *script, tools=[act(rig, needs_approval=risky)])
    as_tool = helper.as_tool("helper", "Helps.")
    lead = agent(rig, "lead", ToolUse("helper", {"input": "Help."}), "Done.", tools=[as_tool])
    run = rig.start(lead, on_stream=on_stream)

    assert await rig.answer("reject") == ("act", {"text": "no"})
    assert await rig.answer(arguments={"text": "edited"}) == ("act", {"text": "yes"})
    assert (await run).output == "Done."
    assert rig.effects == ["safe", "edited"]
    assert len(rig.payloads("approval_requested")) == 2


async def test_under_watch_the_sdks_own_approval_goes_to_the_application(rig):
    lead = agent(rig, "lead", use("one"), "Done.", tools=[act(rig, needs_approval=True)])
    async with rig.wrap(lead).watch("a chat"):
        paused = await Runner.run(lead, "Go.")
        state = paused.to_state()
        state.approve(*paused.interruptions)
        assert (await Runner.run(lead, state)).final_output == "Done."

    assert (rig.effects, rig.payloads("approval_requested")) == (["one"], [])
    assert [(span.agent, span.status) for span in rig.spans("tool")] == [("lead", "ok")]


async def test_a_gated_function_inside_a_tool_is_one_call(rig):
    @function_tool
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


@both_loops
async def test_an_instrumented_client_counts_once_and_adds_no_second_note(rig, on_stream):
    pilothouse.instrument(rig.client)

    def steer(asked):
        rig.send("steer", note=NOTE)
        return use("one")

    lead = agent(rig, "lead", steer, use("two"), "Done.", tools=[act(rig)])
    outcome = await rig.start(lead, on_stream=on_stream)

    assert (rig.tokens(), outcome.session.usage.tokens) == ([(100, 10)] * 3, 330)
    assert [asked.text.count(NOTE) for asked in rig.model.requests] == [0, 1, 1]


async def test_waiting_for_a_person_does_not_count_against_the_sdks_timeouts(rig):
    tool = act(rig, timeout=0.2)
    run = rig.start(agent(rig, "lead", use("one"), "Done.", tools=[tool]), approve="act")
    await rig.answer(after=0.3)

    assert (await run).success
    assert rig.model.requests[-1].results == ["did one"]


async def test_runs_share_a_conversation_only_by_session_id(rig):
    runner = rig.wrap(agent(rig, "lead", use("one"), "First.", "Other.", "Next.", tools=[act(rig)]))
    for text, session_id in [("Start.", "a"), ("Apart.", "b"), ("Go on.", "a")]:
        await runner.run(text, session_id=session_id)

    apart, again = rig.model.requests[-2:]
    assert len(apart.messages) == 1
    assert (again.results, len(again.messages)) == (["did one"], 5)


@both_loops
@pytest.mark.parametrize("interrupt", [False, True])
async def test_the_sdks_session_names_the_run_and_keeps_its_steer(rig, on_stream, interrupt):
    def steer(asked):
        rig.send("steer", note=NOTE, interrupt=interrupt)
        return Reply(tool_calls=[use("two")], seconds=60 * interrupt)

    script = use("one"), steer, "Done.", "Again."
    lead, session = agent(rig, "lead", *script, tools=[act(rig)]), SQLiteSession("chat-7")
    runner = rig.wrap(lead)
    outcome = await runner.run("Start.", session=session, on_stream=on_stream)
    await Runner.run(lead, "Go on.", session=session)

    assert (outcome.session.id, outcome.output) == ("chat-7", "Done.")
    last = rig.model.requests[-1].text
    assert [last.count(words) for words in ("Start.", "did one", NOTE)] == [1, 1, 1]
    assert last.index("did one") < last.index(NOTE) < last.index("Done.")


async def test_the_sdks_own_stream_is_stopped_by_a_budget(rig):
    lead = agent(rig, "lead", use("one"), use("two"), tools=[act(rig)])
    names = []
    with pytest.raises(RunStopped, match="model_calls"):
        async with rig.wrap(lead, budget=Budget(model_calls=1, on_limit="stop")).watch("a chat"):
            async for event in Runner.run_streamed(lead, "Go.").stream_events():
                names.append(getattr(event, "name", None))

    assert "tool_called" in names
    assert rig.effects == ["one"]


async def test_a_stream_that_starts_after_a_cancel_ends(rig):
    lead = agent(rig, "lead", "Never said.")
    with pytest.raises(RunStopped), rig.wrap(lead).watch("a chat"):
        rig.send("cancel")
        async for _ in Runner.run_streamed(lead, "Go.").stream_events():
            pass

    assert rig.model.requests == []


@both_loops
async def test_a_guardrails_agent_has_a_lane_and_its_tripwire_fails_the_run(rig, on_stream):
    checker = agent(rig, "checker", "Off topic.")

    @input_guardrail(run_in_parallel=False)
    async def on_topic(context, agent, input):
        return GuardrailFunctionOutput((await Runner.run(checker, input)).final_output, True)

    outcome = await rig.start(agent(rig, "lead", input_guardrails=[on_topic]), on_stream=on_stream)

    assert "InputGuardrailTripwireTriggered" in outcome.reason
    lanes = [(span.agent, span.status, rig.agents_above(span)) for span in rig.spans("agent")]
    assert lanes == [("lead", "error", []), ("checker", "ok", ["lead"])]


async def test_a_helpers_failure_that_the_lead_gets_over_is_no_failure_of_the_run(rig):
    helper = agent(rig, "helper", 500).as_tool("helper", "Helps.")
    outcome = await rig.start(
        agent(rig, "lead", ToolUse("helper", {"input": "Help."}), "Did it alone.", tools=[helper])
    )

    assert (outcome.success, outcome.output) == (True, "Did it alone.")
    assert [span.status for span in rig.spans("agent")] == ["ok", "error"]


async def test_an_mcp_servers_tool_is_held_and_edited(rig, tmp_path):
    command = {"command": sys.executable, "args": ["-c", MCP_SERVER, str(tmp_path / "out")]}
    script = ToolUse("write", {"text": "no"}), ToolUse("write", {"text": "yes"}), "Done."
    async with MCPServerStdio(command, client_session_timeout_seconds=60) as server:
        run = rig.start(agent(rig, "lead", *script, mcp_servers=[server]), approve="write")
        await rig.answer("reject")
        await rig.answer(arguments={"text": "edited"})
        assert (await run).success

    assert (tmp_path / "out").read_text() == "edited"


async def test_approval_of_a_hosted_tool_is_refused_wherever_it_is(rig):
    searcher = agent(rig, "searcher", "Found.", tools=[WebSearchTool()])
    with pytest.raises(UsageError, match="web_search"):
        rig.wrap(Agent("lead", handoffs=[searcher]), approve="web_*")
    rig.wrap(searcher, approve="delete_*")

    @function_tool
    async def search() -> str:
        return (await Runner.run(searcher, "Look.")).final_output

    lead = agent(rig, "lead", ToolUse("search", {}), tools=[search])
    assert "web_search" in (await rig.start(lead, approve="web_*")).reason
    assert rig.model.asked("searcher") == []


async def test_concurrent_runs_of_one_runner_do_not_mix(rig):
    def echo(asked):
        return asked.results[0] if asked.results else use(asked.messages[0]["content"])

    runner = rig.wrap(agent(rig, "lead", *[echo] * 40, tools=[act(rig)]))
    outcomes = await asyncio.gather(*(runner.run(f"job {n}") for n in range(20)))

    assert [outcome.output for outcome in outcomes] == [f"did job {n}" for n in range(20)]
    assert {outcome.session.usage.tokens for outcome in outcomes} == {220}


@both_loops
@pytest.mark.parametrize("in_thread", [False, True])
async def test_cancel_lasts_until_a_tool_has_really_stopped(rig, on_stream, in_thread):
    async def slow() -> str:
        rig.send("cancel")
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            rig.effects.append("stopped")

    def blocking() -> str:
        rig.send("cancel")
        time.sleep(0.1)
        rig.effects.append("stopped")

    tool = function_tool(blocking if in_thread else slow, name_override="slow")
    await rig.start(agent(rig, "lead", ToolUse("slow", {}), tools=[tool]), on_stream=on_stream)
    assert rig.effects == ["stopped"]


async def test_a_steer_is_sent_once_when_the_server_keeps_the_conversation(rig):
    def steer(call):
        rig.send("steer", note=NOTE)
        return [function_call("act", {"text": "one"}, call_id="1")]

    second = [function_call("act", {"text": "two"}, call_id="2")]
    model = ScriptedModel([ModelStep.respond(steer), second, [assistant_message("Done.")]])
    lead = Agent("lead", model=model, tools=[act(rig)])

    assert (await rig.start(lead, conversation_id="conv_1")).session.id == "conv_1"
    assert [str(call.input).count(NOTE) for call in model.calls] == [0, 1, 0]


async def test_the_applications_own_live_input_still_replaces_a_request(rig):
    loop, queue = asyncio.get_running_loop(), RunInputQueue()

    def correct(asked):
        loop.call_soon_threadsafe(queue.steer, "Shorter, please.")
        return Reply("Never read.", seconds=60)

    lead = agent(rig, "lead", correct, "Done.")
    outcome = await rig.start(lead, run_config=RunConfig(input_queue=queue))

    assert outcome.output == "Done."
    assert [span.status for span in rig.spans("llm")] == ["cancelled", "ok"]


async def test_arguments_that_are_not_json_are_held_too(rig):
    model = ScriptedModel(
        [[function_call("act", '{"text', call_id="1")], [assistant_message("Ok.")]]
    )
    run = rig.start(Agent("lead", model=model, tools=[act(rig)]), approve="act")

    assert await rig.answer() == ("act", {"input": '{"text'})
    assert (await run).success
    assert "Invalid JSON" in rig.spans("tool")[0].error


async def test_a_stop_of_a_stream_leaves_no_error_for_the_loop_to_log(rig, caplog):
    lead = agent(rig, "lead", use("one"), tools=[act(rig)])
    runner = pilothouse.wrap(lead, budget=Budget(tokens=1, on_limit="stop"))
    assert not (await runner.run("Go.", on_stream=[].append)).success
    await asyncio.sleep(0)
    gc.collect()
    assert "never retrieved" not in caplog.text
