"""What an OpenAI agent's later requests hold, after a stop, a failure or a filter."""

import asyncio
from itertools import pairwise

import pytest
from agents import (
    Agent,
    OpenAIChatCompletionsModel,
    RunConfig,
    RunInputQueue,
    SQLiteSession,
    function_tool,
    handoff,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.run_config import ModelInputData

from pilothouse.adapters.wording import INTERRUPTED
from pilothouse.testing import Reply, ToolUse
from tests.adapters.rig import NOTE
from tests.adapters.test_openai_agents import act, agent, both_loops, use
from tests.adapters.test_openai_agents_built_in import built_in, numbered, scripted
from tests.support.mock_model import instructions
from tests.support.waiting import eventually


def steer(rig, reply):
    def line(asked):
        rig.send("steer", note=NOTE)
        return reply

    return line


def in_order(text, *words):
    once = all(text.count(word) == 1 for word in words)
    return once and all(text.index(a) < text.index(b) for a, b in pairwise(words))


@both_loops
async def test_calls_made_before_max_turns_stay_in_the_history(rig, on_stream):
    runner = rig.wrap(agent(rig, "lead", steer(rig, use("one")), use("two"), tools=[act(rig)]))
    failed = await runner.run("Start.", session_id="a", max_turns=2, on_stream=on_stream)
    await runner.run("Go on.", session_id="a")

    assert "MaxTurnsExceeded" in failed.reason
    assert in_order(rig.model.requests[-1].text, "Start.", "did one", NOTE, "did two", "Go on.")


@both_loops
@pytest.mark.parametrize("own_session", [False, True])
@pytest.mark.parametrize("interrupt", [False, True])
async def test_a_stop_keeps_a_finished_call_beside_an_unfinished_one(
    rig, on_stream, own_session, interrupt
):
    @function_tool
    async def slow() -> None:
        await eventually(lambda: any(span.status == "ok" for span in rig.spans("tool")))
        await asyncio.sleep(0.02)
        rig.send("steer", note=NOTE, interrupt=True) if interrupt else rig.send("cancel")
        await asyncio.sleep(60)

    both = Reply(tool_calls=[use("one"), ToolUse("slow", {})])
    runner = rig.wrap(agent(rig, "lead", both, tools=[act(rig), slow]))
    options = {"session": SQLiteSession("a")} if own_session else {"session_id": "a"}
    await runner.run("Start.", on_stream=on_stream, **options)
    await runner.run("Go on.", **options)

    later = rig.model.requests[1:]
    assert [asked.results for asked in later] == [["did one", INTERRUPTED]] * (1 + interrupt)
    assert in_order(later[-1].text, "Start.", "did one", *[NOTE] * interrupt, "Go on.")


@both_loops
async def test_a_stop_between_steps_saves_no_call_twice(rig, on_stream):
    async def stop(data):
        if rig.effects:
            rig.send("cancel")
            await asyncio.sleep(60)
        return data.model_data

    lead, session = agent(rig, "lead", use("one"), tools=[act(rig)]), SQLiteSession("a")
    config = RunConfig(call_model_input_filter=stop)
    assert not (
        await rig.start(lead, session=session, run_config=config, on_stream=on_stream)
    ).success

    kinds = [item.get("type") for item in await session.get_items()]
    assert kinds[1:] == ["function_call", "function_call_output"]


@pytest.mark.parametrize("kind", ["shell", "local_shell", "apply_patch", "custom"])
async def test_a_built_in_call_that_is_cut_short_gets_a_result_of_its_kind(rig, kind):
    tool, call, _ = built_in(rig, kind)
    lead = scripted(tool, numbered(call, 1))
    runner = rig.wrap(lead, approve=kind)
    run = asyncio.create_task(runner.run("Start.", session_id="a"))
    await eventually(lambda: rig.payloads("approval_requested"))
    rig.send("cancel")
    await run
    await runner.run("Go on.", session_id="a")

    _, made, result, _ = lead.model.last_call.input
    assert (made["type"], result["type"]) == (call["type"], f"{call['type']}_output")
    assert INTERRUPTED in str(result["output"])


async def test_a_failure_after_a_filtered_hand_off_keeps_the_earlier_calls(rig):
    billing = handoff(agent(rig, "billing", 500), input_filter=remove_all_tools)
    script = use("one"), ToolUse("transfer_to_billing", {})
    runner = rig.wrap(agent(rig, "lead", *script, tools=[act(rig)], handoffs=[billing]))
    assert not (await runner.run("Start.", session_id="a")).success
    await runner.run("Go on.", session_id="a")

    assert rig.model.requests[-1].results == ["did one"]


@both_loops
async def test_a_failure_keeps_the_applications_live_input(rig, on_stream):
    loop, queue = asyncio.get_running_loop(), RunInputQueue()

    def correct(asked):
        loop.call_soon_threadsafe(queue.steer, "Shorter.")
        return Reply("Never read.", seconds=60)

    runner = rig.wrap(agent(rig, "lead", correct, 500))
    config = RunConfig(input_queue=queue)
    await runner.run("Start.", session_id="a", run_config=config, on_stream=on_stream)
    await runner.run("Go on.", session_id="a")

    assert in_order(rig.model.requests[-1].text, "Start.", "Shorter.", "Go on.")


@both_loops
@pytest.mark.parametrize("nest", [False, True])
async def test_a_steer_outlasts_a_hand_off_that_rewrites_the_history(rig, on_stream, nest):
    billing = agent(rig, "billing", use("two"), "Refunded.", tools=[act(rig)])
    to_billing = handoff(billing, input_filter=None if nest else remove_all_tools)
    script = steer(rig, use("one")), ToolUse("transfer_to_billing", {})
    runner = rig.wrap(agent(rig, "lead", *script, tools=[act(rig)], handoffs=[to_billing]))
    config = RunConfig(nest_handoff_history=nest)
    await runner.run("Start.", session_id="a", run_config=config, on_stream=on_stream)
    await runner.run("Go on.", session_id="a")

    assert [asked.text.count(NOTE) for asked in rig.model.requests] == [0, 1, 1, 1, 1]
    assert in_order(rig.model.asked("billing")[-1].text, "Start.", NOTE, "did two")
    assert in_order(rig.model.requests[-1].text, "did one", NOTE, "did two")


@pytest.mark.parametrize(
    "change",
    [
        lambda items: items[:1] + items[1:][-2:],
        lambda items: [items[0] | {"content": "Hi."}, *items],
    ],
    ids=["trims", "prepends"],
)
async def test_a_steer_outlasts_a_filter_of_the_models_input(rig, change):
    def only(data):
        return ModelInputData(change(data.model_data.input), data.model_data.instructions)

    lead = agent(rig, "lead", steer(rig, use("one")), use("two"), use("three"), tools=[act(rig)])
    await rig.start(lead, run_config=RunConfig(call_model_input_filter=only))

    assert [asked.text.count(NOTE) for asked in rig.model.requests] == [0, 1, 1, 1]
    assert in_order(rig.model.requests[-1].text, "Go.", NOTE, "did three")


async def test_a_steer_keeps_its_place_among_replies_that_read_the_same(rig):
    one, two, three = (Reply("Looking.", tool_calls=[use(n)]) for n in ("one", "two", "three"))
    rig.model.script("lead", steer(rig, one), two, three)
    model = OpenAIChatCompletionsModel("gpt-4o-mini", rig.client)
    await rig.start(Agent("lead", instructions=instructions("lead"), model=model, tools=[act(rig)]))

    roles = [message["role"] for message in rig.model.requests[-1].messages]
    assert roles[-8:] == ["user", "assistant", "tool", "user", *["assistant", "tool"] * 2]
