"""An OpenAI agent's own guardrails, under turns, steers and edits."""

import asyncio
import json

import pytest
from agents import (
    GuardrailFunctionOutput,
    RunConfig,
    Runner,
    ToolGuardrailFunctionOutput,
    input_guardrail,
    output_guardrail,
    tool_input_guardrail,
    tool_output_guardrail,
)

from tests.adapters.rig import NOTE
from tests.adapters.test_openai_agents import act, agent, both_loops, use
from tests.support.waiting import eventually


@both_loops
async def test_an_input_guardrail_gets_each_turn_as_it_gets_the_first(rig, on_stream):
    @input_guardrail
    def note(context, agent, input):
        rig.effects.append(input)
        return GuardrailFunctionOutput(None, False)

    runner = rig.wrap(agent(rig, "lead", input_guardrails=[note]))
    for text in ("One.", "Two."):
        await runner.run(text, session_id="a", on_stream=on_stream)

    as_bare = (lambda text: [{"role": "user", "content": text}]) if on_stream else str
    assert rig.effects == [as_bare("One."), as_bare("Two.")]
    assert "One." in rig.model.requests[-1].text


@pytest.mark.parametrize("config", [None, RunConfig, dict])
async def test_a_blocked_message_reaches_no_later_turn(rig, config):
    @input_guardrail(run_in_parallel=False)
    def polite(context, agent, input):
        return GuardrailFunctionOutput(None, "Rude" in input)

    runner = rig.wrap(agent(rig, "lead", "Hi.", input_guardrails=[] if config else [polite]))
    options = {"session_id": "a", "run_config": config and config(input_guardrails=[polite])}
    outcomes = [await runner.run(text, **options) for text in ("Hello.", "Rude.", "Sorry.")]

    assert [outcome.success for outcome in outcomes] == [True, False, True]
    assert rig.model.requests[-1].text.split()[-3:] == ["Hello.", "Hi.", "Sorry."]


async def test_what_a_model_did_with_a_blocked_message_reaches_no_later_turn(rig):
    @input_guardrail
    async def slow(context, agent, input):
        if input == "Rude.":
            await eventually(lambda: rig.effects)
        return GuardrailFunctionOutput(None, input == "Rude.")

    runner = rig.wrap(agent(rig, "lead", use("Rude."), tools=[act(rig)], input_guardrails=[slow]))
    outcomes = [await runner.run(text, session_id="a") for text in ("Rude.", "Sorry.")]

    assert [outcome.success for outcome in outcomes] == [False, True]
    assert "Rude" not in rig.model.requests[-1].text


async def test_a_restart_during_an_input_guardrail_checks_and_sends_the_input(rig):
    @input_guardrail(run_in_parallel=False)
    async def slow(context, agent, input):
        rig.effects.append(input)
        if len(rig.effects) == 1:
            rig.send("steer", note=NOTE, interrupt=True)
            await asyncio.sleep(60)
        return GuardrailFunctionOutput(None, False)

    assert (await rig.start(agent(rig, "lead", input_guardrails=[slow]))).success
    assert rig.effects == ["Go.", "Go."]
    assert [rig.model.requests[0].text.count(words) for words in ("Go.", NOTE)] == [1, 1]


@both_loops
@pytest.mark.parametrize("behavior", ["run_llm_again", "stop_on_first_tool"])
async def test_a_blocked_answer_leaves_only_its_calls_in_the_history(rig, on_stream, behavior):
    @output_guardrail
    def discreet(context, agent, output):
        return GuardrailFunctionOutput(None, True)

    by_tool = behavior == "stop_on_first_tool"
    script = [use("one"), *["Secret."] * (not by_tool)]
    options = {"tool_use_behavior": behavior, "output_guardrails": [discreet]}
    runner = rig.wrap(agent(rig, "lead", *script, tools=[act(rig)], **options))
    assert not (await runner.run("Start.", session_id="a", on_stream=on_stream)).success
    await runner.run("Go on.", session_id="a")

    last = rig.model.requests[-1]
    assert last.results == ["Output withheld by an output guardrail." if by_tool else "did one"]
    assert "Secret." not in last.text


@pytest.mark.parametrize("trips", [False, True])
@pytest.mark.parametrize(
    "read", [lambda c: c.tool_arguments, lambda c: c.tool_call.arguments], ids=["text", "call"]
)
async def test_an_edit_must_pass_the_tools_guardrails(rig, trips, read):
    checked = []

    @tool_input_guardrail
    def limit(data):
        checked.append(text := json.loads(read(data.context))["text"])
        if text != "huge":
            return ToolGuardrailFunctionOutput.allow()
        if trips:
            return ToolGuardrailFunctionOutput.raise_exception()
        return ToolGuardrailFunctionOutput.reject_content("Over the limit.")

    tool = act(rig, tool_input_guardrails=[limit])
    run = rig.start(agent(rig, "lead", use("a"), use("b"), use("c"), tools=[tool]), approve="act")
    await rig.answer()
    await rig.answer(arguments={"text": "small"})
    await rig.answer(arguments={"text": "huge"})
    outcome = await run

    assert (rig.effects, checked) == (["a", "small"], ["a", "b", "small", "c", "huge"])
    if trips:
        assert "ToolInputGuardrailTripwireTriggered" in outcome.reason
    else:
        assert "Over the limit." in rig.model.requests[-1].results[-1]


@pytest.mark.parametrize("named", ["", "checker"])
@pytest.mark.parametrize("kind", ["input", "tool_input", "tool_output", "output"])
async def test_a_guardrails_agent_takes_only_a_steer_that_names_it(rig, kind, named):
    checker, receipts = agent(rig, "checker"), []

    async def check(*given):
        receipts.append(rig.send("steer", note=NOTE, agent=named))
        await Runner.run(checker, "Is this fine?")
        if "tool" in kind:
            return ToolGuardrailFunctionOutput.allow()
        return GuardrailFunctionOutput(None, False)

    make = {
        "input": input_guardrail(run_in_parallel=False),
        "output": output_guardrail,
        "tool_input": tool_input_guardrail,
        "tool_output": tool_output_guardrail,
    }
    guarded = {f"{kind}_guardrails": [make[kind](check)]}
    options = (
        {"tools": [act(rig, **guarded)]} if "tool" in kind else {"tools": [act(rig)]} | guarded
    )
    assert (await rig.start(agent(rig, "lead", use("one"), **options))).success

    readers = {asked.agent for asked in rig.model.requests if NOTE in asked.text}
    if kind == "output" and not named:
        assert (readers, receipts[0].state) == (set(), "expired")
    else:
        assert (readers, receipts[0].state) == ({named or "lead"}, "applied")
