import asyncio
import threading
import time

import pytest

import pilothouse
from pilothouse import ControlMessage, ParallelDAGExecutor, StopCause, UsageError
from pilothouse.sinks import replay
from pilothouse.testing import Reply, ScriptedModel
from tests.support.runs import Rig, plan, statuses
from tests.support.waiting import eventually, until


class Latch:
    """A tool that the test lets go."""

    def __init__(self):
        self.entered, self.open = asyncio.Event(), asyncio.Event()

    async def __call__(self):
        self.entered.set()
        await self.open.wait()


async def test_pause_lets_the_call_in_flight_end_and_holds_the_next():
    latch, ran = Latch(), []

    async def agent(prompt):
        await pilothouse.tool(latch)()
        await pilothouse.tool(asyncio.sleep)(0)
        ran.append("second")

    rig = Rig(agent)
    running = rig.start()
    await latch.entered.wait()
    pause = rig.send("pause")
    assert pause.state == "delivered"
    latch.open.set()
    assert (await pause.settled()).state == "applied"
    await asyncio.sleep(0.02)
    assert not ran
    assert replay(rig.events).status == "paused"
    assert rig.send("resume").state == "applied"
    assert (await running).success
    assert ran


async def test_a_pause_sent_before_the_first_run_holds_its_first_task():
    rig = Rig(lambda prompt: "ok")
    rig.send("pause")
    running = rig.start()
    await rig.seen("plan_submitted")
    await asyncio.sleep(0.02)
    assert not rig.of("task_started")
    rig.send("resume")
    assert (await running).success


async def test_controls_work_while_a_sync_tool_blocks_the_event_loop():
    ran = []

    async def agent(prompt):
        rig.send("pause")
        pilothouse.tool(lambda: ran.append(len(rig.of("run_unpaused"))))()

    def operator():
        until(lambda: rig.of("run_paused"))
        time.sleep(0.02)
        rig.send("resume")

    rig = Rig(agent)
    threading.Thread(target=operator).start()
    assert (await rig.start()).success
    assert ran == [1]


async def test_cancel_reaches_a_grandchild_that_catches_exception():
    model, asleep, tidy = ScriptedModel(), asyncio.Event(), asyncio.Event()

    @pilothouse.tool
    async def nap():
        try:
            asleep.set()
            await asyncio.sleep(60)
        except Exception:
            return
        finally:
            await tidy.wait()

    async def agent(task, session, tools):
        async with pilothouse.agent("child"), pilothouse.agent("grandchild"):
            await nap()
            await model.complete("after")

    rig = Rig(agent, plan("a>b"))
    running = rig.start()
    await asleep.wait()
    cancel = rig.send("cancel", author="ada", note="wrong customer")
    await asyncio.sleep(0.02)
    assert (replay(rig.events).status, cancel.state) == ("cancelling", "delivered")
    tidy.set()
    outcome = await running
    assert (outcome.session.status, cancel.state) == ("cancelled", "applied")
    assert outcome.reason == "Cancelled by ada: wrong customer"
    assert statuses(outcome) == {"a": "cancelled", "b": "cancelled"}
    assert not model.requests
    assert {span.status for span in rig.spans.values()} == {"cancelled"}


async def test_an_agent_that_swallows_its_cancellation_is_not_counted_as_done():
    async def agent(prompt):
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            return "done"

    rig = Rig(agent)
    running = rig.start()
    await rig.seen("task_started")
    await asyncio.sleep(0)
    rig.send("cancel")
    assert statuses(await running) == {"t1": "cancelled"}


async def test_cancel_stops_a_paused_thread_and_a_slow_planner():
    def agent(prompt):
        rig.send("pause")
        pilothouse.tool(print)()

    async def call_llm(*prompts):
        await asyncio.sleep(60)

    for rig, sign in ((Rig(agent), "run_paused"), (Rig(agent, call_llm=call_llm), "run_started")):
        running = rig.start()
        await rig.seen(sign)
        rig.send("cancel")
        assert (await running).cause is StopCause.CANCELLED


async def test_a_steer_during_a_tool_batch_is_read_once_by_the_named_agent():
    latch, model = Latch(), ScriptedModel("1", "2", "3")

    async def agent(task, session, tools):
        await asyncio.gather(pilothouse.tool(latch)(), pilothouse.tool(latch)())
        for name in ("editor", "writer", "writer"):
            async with pilothouse.agent(name):
                await model.complete(name)

    rig = Rig(agent)
    running = rig.start()
    await latch.entered.wait()
    steer = rig.send("steer", id="s", note="Be brief.", agent="writer")
    assert rig.send("steer", id="s", note="Be brief.", agent="writer") is steer
    assert steer.state == "delivered"
    latch.open.set()
    await running
    assert [request.guidance for request in model.requests] == [[], ["Be brief."], []]
    assert (steer.state, steer.detail) == ("applied", "Read by writer.")
    assert len(rig.of("tool_finished")) == 2


@pytest.mark.parametrize("kept_in_history", [False, True])
async def test_a_steer_survives_a_failed_call_and_is_not_doubled(kept_in_history):
    sent = []

    async def agent(task, session, tools):
        history = ["hello"]
        steer = rig.send("steer", note='Say "hi".')
        for attempt in range(2):
            try:
                async with pilothouse.model_call("m", input=history) as call:
                    request = [*history, *call.guidance]
                    history = request if kept_in_history else history
                    if not attempt:
                        raise ConnectionError("429")
                    sent.extend(request)
            except ConnectionError:
                assert steer.state == "delivered"
        assert steer.state == "applied"

    rig = Rig(agent)
    assert (await rig.start()).success
    assert sent == ["hello", 'Say "hi".']


async def test_a_steer_that_no_model_reads_expires():
    async def agent(task, session, tools):
        async with pilothouse.model_call("m") as call:
            assert call.guidance == []
            receipts.append(rig.send("steer", note="during the final answer"))
        async with pilothouse.model_call("m"):
            pass  # never looks at its guidance

    rig, receipts = Rig(agent), []
    assert (await rig.start()).success
    assert receipts[0].state == "expired"
    assert "before any model read it" in receipts[0].detail


async def test_a_function_with_no_model_calls_is_steered_through_its_prompt():
    prompts = []

    def agent(prompt):
        prompts.append(prompt)
        if len(prompts) == 1:
            rig.send("steer", note="In French.")

    rig = Rig(agent, plan("a>b>c"))
    await rig.start()
    assert ["In French." in prompt for prompt in prompts] == [False, True, False]


async def test_interrupt_stops_the_call_in_flight_and_restarts_with_the_note():
    model = ScriptedModel(Reply("slow", seconds=60), "quick")

    async def agent(prompt):
        return (await model.complete(prompt)).text

    rig = Rig(agent)
    running = rig.start()
    await eventually(lambda: model.requests)
    steer = rig.send("steer", note="Faster.", interrupt=True)
    assert (await running).output == "quick"
    assert model.requests[1].guidance == ["Faster."]
    assert steer.state == "applied"


async def test_rewind_runs_a_task_and_its_dependants_again():
    ran, latch = [], Latch()

    async def agent(task, session, tools):
        ran.append(task.id)
        if task.id == "d" and ran.count("d") == 1:
            await latch()

    rig = Rig(agent, plan("a>b>c>d", "a>e"), executor=ParallelDAGExecutor())
    running = rig.start()
    await latch.entered.wait()
    unknown = await rig.send("rewind_to", task_id="nope").settled()
    assert (unknown.state, unknown.detail) == ("failed", "The plan has no task 'nope'.")
    rewind = rig.send("rewind_to", id="r", task_id="b")
    rig.send("rewind_to", id="r", task_id="b")
    assert (await running).success
    assert rewind.state == "applied"
    assert "".join(sorted(ran)) == "abbccdde"


async def test_a_paused_run_can_be_rewound_past_a_failure():
    ran = []

    async def agent(task, session, tools):
        ran.append(task.id)
        if ran == ["a"]:
            rig.send("pause")
            raise ValueError("first time")

    rig = Rig(agent, plan("a>b"))
    running = rig.start()
    await rig.seen("task_failed")
    assert (await rig.send("rewind_to", task_id="a").settled()).state == "applied"
    rig.send("resume")
    assert (await running).success
    assert ran == ["a", "a", "b"]


async def test_a_control_for_a_finished_run_expires_and_spares_the_next():
    rig = Rig(lambda prompt: "ok")
    await rig.start()
    assert rig.send("cancel").state == "expired"
    assert (await rig.start()).success
    rig.channel.close()
    assert (await rig.channel.send(ControlMessage("pause"))).state == "expired"


async def test_a_control_can_name_one_of_several_runs():
    latch = Latch()
    rig = Rig(lambda prompt: latch())
    first, second = rig.start(), rig.start()
    await rig.seen("task_started", 2)
    rig.send("cancel", run_id=rig.events[0].run_id)
    assert not (await first).success
    latch.open.set()
    assert (await second).success


async def test_closing_the_channel_does_not_leave_a_paused_run_hanging():
    rig = Rig(lambda prompt: "ok")
    rig.send("pause")
    running = rig.start()
    await rig.seen("run_paused")
    rig.channel.close()
    assert "closed" in (await running).reason


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("steer", {"note": " \n"}, "not empty"),
        ("steer", {"note": "é" * 4097}, "8194 bytes"),
        ("rewind_to", {}, "task_id"),
        ("approve", {}, "approval_id"),
        ("approve", {"approval_id": "a", "top_up": {"cost": 1}}, "cost_usd"),
        ("approve", {"approval_id": "a", "top_up": {"tokens": float("nan")}}, "above 0"),
    ],
)
def test_a_bad_control_names_what_is_wrong(kind, fields, message):
    with pytest.raises(UsageError, match=message):
        ControlMessage(kind, **fields)
