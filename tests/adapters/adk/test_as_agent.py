"""The wrapped tree, driven by ADK."""

import asyncio
from contextlib import aclosing

import pytest
from google.adk.agents import BaseAgent, LiveRequestQueue, RunConfig, SequentialAgent
from google.adk.agents.run_config import StreamingMode
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool, FunctionTool
from google.adk.workflow import START, Workflow
from google.genai import types

from pilothouse import PassthroughPlanner, UsageError
from pilothouse.testing import ToolUse
from tests.support.runs import Rig
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def wrapped(tree, **options):
    return Rig(tree, planner=PassthroughPlanner(), **options)


class Host:
    def __init__(self, root):
        self.runner = InMemoryRunner(app=App(name="app", root_agent=root))
        self.runner.auto_create_session = True

    def stream(self, message="go", session_id="s", **options):
        content = types.UserContent(message)
        return self.runner.run_async(
            user_id="u", session_id=session_id, new_message=content, **options
        )

    async def turn(self, *arguments, **options):
        return [event async for event in self.stream(*arguments, **options)]


def text(event):
    return event.content.parts[0].text


async def test_it_gives_the_events_that_the_bare_tree_gives(agent):
    def build():
        billing = agent("billing", "All paid up.", "Bye for now.", output_key="said")
        use = ToolUse("transfer_to_agent", {"agent_name": "billing"})
        return agent("desk", use, sub_agents=[billing])

    async def shapes(root):
        host, config = Host(root), RunConfig(streaming_mode=StreamingMode.SSE)
        events = [*await host.turn(run_config=config), *await host.turn(run_config=config)]
        return [(e.author, e.partial, text(e), e.actions.state_delta) for e in events]

    bare = await shapes(build())
    rig = wrapped(build())
    assert isinstance(rig.runner, BaseAgent)
    assert await shapes(rig.runner) == bare
    assert sum(bool(partial) for _, partial, *_ in bare) > 4
    assert [done.output for done in rig.of("run_completed")] == ["All paid up.", "Bye for now."]
    assert {event.session_id for event in rig.events} == {"s"}


async def test_leaving_at_the_answer_is_a_success_and_leaving_earlier_cancels(agent):
    rig = wrapped(agent("lead", "Here.", ToolUse("report_task_progress"), "Again."))
    host = Host(rig.runner)
    for _ in range(2):
        async with aclosing(host.stream()) as events:
            await anext(events)

    assert [done.output for done in rig.of("run_completed")] == ["Here."]
    assert [aborted.cause for aborted in rig.of("run_aborted")] == ["cancelled"]
    assert text((await host.turn())[-1]) == "Again."


@pytest.mark.parametrize("by", ["operator", "signal", "task"])
async def test_a_stop_from_either_side_ends_the_run_and_leaves_a_valid_history(agent, by):
    started, signal = asyncio.Event(), asyncio.Event()

    async def wait() -> str:
        """Wait."""
        started.set()
        await asyncio.sleep(60)

    rig = wrapped(agent("lead", ToolUse("wait"), "Back.", tools=[wait]))
    host = Host(rig.runner)
    turn = asyncio.create_task(host.turn(abort_signal=signal))
    await started.wait()
    {"operator": lambda: rig.send("cancel"), "signal": signal.set, "task": turn.cancel}[by]()
    await asyncio.wait([turn])

    assert [aborted.cause for aborted in rig.of("run_aborted")] == ["cancelled"]
    if by != "task":
        expected = "CANCELLED" if by == "operator" else "INVOCATION_ABORTED"
        assert turn.result()[-1].error_code == expected
    assert text((await host.turn())[-1]) == "Back."


async def test_an_interrupting_steer_restarts_within_one_stream(agent, model):
    async def wait() -> str:
        """Wait."""
        rig.send("steer", note="Skip it.", interrupt=True)
        await asyncio.sleep(60)

    rig = wrapped(agent("lead", ToolUse("wait"), "Skipped.", tools=[wait]))
    events = await Host(rig.runner).turn(abort_signal=asyncio.Event())

    assert text(events[-1]) == "Skipped."
    assert model.requests[-1].text.count("Skip it.") == 1


async def test_the_trees_exception_reaches_the_caller(agent):
    def divide() -> float:
        """Divide."""
        return 1 / 0

    rig = wrapped(agent("lead", ToolUse("divide"), tools=[divide]))
    with pytest.raises(ZeroDivisionError):
        await Host(rig.runner).turn()
    assert "division by zero" in rig.of("run_aborted")[0].reason


async def test_adks_own_confirmation_goes_to_the_app(agent):
    def send() -> str:
        """Send."""
        return "It went."

    tool = FunctionTool(send, require_confirmation=True)
    rig = wrapped(agent("lead", ToolUse("send"), lambda asked: asked.results[-1], tools=[tool]))
    host = Host(rig.runner)
    [*_, request] = [call for e in await host.turn() for call in e.get_function_calls()]
    answer = types.FunctionResponse(id=request.id, name=request.name, response={"confirmed": True})

    assert "It went." in text((await host.turn(types.Part(function_response=answer)))[-1])
    assert rig.of("approval_requested") == []
    assert ["send" in done.waiting_for for done in rig.of("run_completed")] == [True, False]


@pytest.mark.parametrize("place", ["container", "tool", "node", "transfer"])
async def test_it_is_gated_inside_a_tree_that_is_not_wrapped(agent, model, place):
    sent = []

    def send() -> str:
        """Send."""
        sent.append(True)

    rig = wrapped(agent("inner", ToolUse("send"), "Not sent.", tools=[send]), approve="send")
    use, transfer = ToolUse("inner", {"request": "go"}), {"agent_name": "inner"}
    outer = {
        "container": lambda: SequentialAgent(name="outer", sub_agents=[rig.runner]),
        "tool": lambda: agent("outer", use, "Not sent.", tools=[AgentTool(rig.runner)]),
        "node": lambda: Workflow(name="outer", edges=[(START, rig.runner)]),
        "transfer": lambda: agent(
            "outer", ToolUse("transfer_to_agent", transfer), sub_agents=[rig.runner]
        ),
    }[place]()
    turn = asyncio.create_task(Host(outer).turn())
    await rig.answer("reject")

    assert (text((await turn)[-1]), sent) == ("Not sent.", [])
    assert "go" in model.asked("inner")[0].text
    assert [done.output for done in rig.of("run_completed")] == ["Not sent."]


async def test_sessions_at_once_do_not_mix(agent):
    def echo(word: str) -> str:
        """Echo."""
        return word

    def reply(asked):
        word = asked.messages[0]["content"]
        return asked.results[0] if asked.results else ToolUse("echo", {"word": word})

    rig = wrapped(agent("lead", *[reply] * 40, tools=[echo]), approve="echo")
    host = Host(rig.runner)
    turns = asyncio.gather(*(host.turn(f"w{n}.", session_id=f"w{n}.") for n in range(20)))
    await eventually(lambda: len(rig.of("approval_requested")) == 20)
    for event in reversed(rig.events):
        if event.HasField("approval_requested"):
            assert event.session_id in event.approval_requested.arguments
            rig.send("approve", approval_id=event.approval_requested.id, run_id=event.run_id)

    assert all(f"w{n}." in text(events[-1]) for n, events in enumerate(await turns))


async def test_live_mode_is_refused(agent):
    rig = wrapped(agent("lead"))
    host = Host(rig.runner)
    live = host.runner.run_live(user_id="u", session_id="s", live_request_queue=LiveRequestQueue())
    with pytest.raises(UsageError, match="can't run live"):
        await anext(live)
