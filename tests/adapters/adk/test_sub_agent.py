"""A wrapped tree among the `sub_agents` of one that is not wrapped, compared with the bare tree."""

import asyncio

import pytest
from google.adk.agents import Agent, LoopAgent, SequentialAgent
from google.adk.apps import App, ResumabilityConfig
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types

from pilothouse import Budget, PassthroughPlanner
from pilothouse.testing import Reply, ToolUse
from tests.support.mock_model import instructions
from tests.support.runs import Rig

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def transfer(to):
    return ToolUse("transfer_to_agent", {"agent_name": to})


def refund() -> str:
    """Pay back."""
    return "Paid."


def confirmation(events):
    request = [call for event in events for call in event.get_function_calls()][-1]
    answer = types.FunctionResponse(id=request.id, name=request.name, response={"confirmed": True})
    return types.Part(function_response=answer)


def shape(event):
    parts = event.content.parts if event.content else ()
    said = [part.text or (part.function_call or part.function_response).name for part in parts]
    return event.author, said, event.actions.state_delta, event.error_code


async def chat(root, *turns, resumable=False):
    config = ResumabilityConfig(is_resumable=resumable)
    runner = InMemoryRunner(app=App(name="app", root_agent=root, resumability_config=config))
    runner.auto_create_session = True
    events = []
    for turn in turns:
        message = types.UserContent(turn(events) if callable(turn) else turn)
        events += [
            e async for e in runner.run_async(user_id="u", session_id="s", new_message=message)
        ]
    return [shape(event) for event in events if event.content or event.error_code]


@pytest.fixture(params=[False, True], ids=["plain", "resumable"])
def as_bare(model, request):
    """Checks that wrapping changes no event or model request, and gives each run's output."""

    async def observe(root, turns):
        model.requests.clear()
        events = await chat(root, *turns, resumable=request.param)
        return events, [
            (asked.agent, asked.text, [t for t in asked.tools if not t.startswith("report_")])
            for asked in model.requests
        ]

    async def compare(build, *turns):
        rigs = []

        def wrap(tree):
            rigs.append(Rig(tree, planner=PassthroughPlanner()))
            return rigs[-1].runner

        bare = await observe(build(lambda tree: tree), turns)
        assert await observe(build(wrap), turns) == bare
        assert rigs[0].runner.agent.tree.parent_agent is None
        return [done.output for done in rigs[0].of("run_completed")]

    return compare


async def test_it_keeps_the_conversation_until_it_transfers(agent, as_bare):
    def build(wrap):
        lines = ToolUse("refund"), "Refunded.", "Welcome.", transfer("sales"), transfer("desk")
        billing = wrap(agent("billing", *lines, tools=[refund], output_key="said"))
        team = [billing, agent("sales", transfer("billing"))]
        return agent("desk", transfer("billing"), "Bye.", sub_agents=team)

    outputs = await as_bare(build, "Refund me.", "Thanks.", "What else?")
    assert outputs == ["Refunded.", "Welcome.", "", ""]


async def test_one_that_may_not_transfer_gives_the_next_turn_back(agent, as_bare):
    def build(wrap):
        billing = wrap(agent("billing", "Refunded.", disallow_transfer_to_parent=True))
        return agent("desk", transfer("billing"), "Bye.", sub_agents=[billing])

    assert await as_bare(build, "Refund me.", "Thanks.") == ["Refunded."]


@pytest.mark.parametrize("stays", [True, False])
async def test_transfers_within_it_are_one_run_and_last_into_the_next(agent, as_bare, stays):
    def build(wrap):
        more = [transfer("billing")] * stays
        cards = agent("cards", "Blocked.", *more, disallow_transfer_to_parent=not stays)
        billing = agent("billing", transfer("cards"), transfer("desk"), sub_agents=[cards])
        return agent("desk", transfer("billing"), "Bye.", sub_agents=[wrap(billing)])

    assert await as_bare(build, "I lost my card.", "Thanks.") == ["Blocked.", ""]


async def test_a_confirmation_goes_back_to_the_agent_that_asked(agent, as_bare):
    def build(wrap):
        tool = FunctionTool(refund, require_confirmation=True)
        cards = agent("cards", ToolUse("refund"), "Refunded.", tools=[tool])
        billing = agent("billing", transfer("cards"), sub_agents=[cards])
        return agent("desk", transfer("billing"), sub_agents=[wrap(billing)])

    assert (await as_bare(build, "Refund me.", confirmation))[1:] == ["Refunded."]


async def test_a_confirmation_can_follow_a_transfer_that_comes_back(agent, as_bare):
    def build(wrap):
        tool = FunctionTool(refund, require_confirmation=True)
        lines = transfer("cards"), ToolUse("refund"), transfer("desk")
        cards = agent("cards", transfer("billing"))
        billing = agent("billing", *lines, tools=[tool], sub_agents=[cards])
        return agent("desk", transfer("billing"), "Bye.", sub_agents=[wrap(billing)])

    assert len(await as_bare(build, "Refund me.", confirmation)) == 2


async def test_it_inherits_its_parents_model(agent, model, as_bare):
    def build(wrap):
        model.script("billing", "Refunded.")
        billing = wrap(Agent(name="billing", instruction=instructions("billing")))
        return agent("desk", transfer("billing"), sub_agents=[billing])

    assert await as_bare(build, "Refund me.") == ["Refunded."]


@pytest.mark.parametrize("wrapped", ["worker", "boss"])
@pytest.mark.parametrize("mode", ["task", "single_turn"])
async def test_work_that_is_handed_out_comes_back(agent, as_bare, mode, wrapped):
    def build(wrap):
        def place(tree):
            return wrap(tree) if tree.name == wrapped else tree

        lines = ["Of what?", ToolUse("finish_task", {"result": "42"})] if mode == "task" else ["42"]
        worker = place(agent("worker", *lines, mode=mode))
        ask = ToolUse("worker", {"request": "Count."})
        boss = agent("boss", ask, "42.", sub_agents=[worker], rerun_on_resume=True)
        return agent("desk", transfer("boss"), sub_agents=[place(boss)])

    turns = ["How many?", "Waffles."] if mode == "task" else ["How many?"]
    assert "42" in (await as_bare(build, *turns))[-1]


async def test_a_container_can_be_transferred_to(agent, as_bare):
    def build(wrap):
        steps = [
            agent("writer", ToolUse("refund"), "Draft.", tools=[refund]),
            agent("editor", "Done."),
        ]
        line = wrap(SequentialAgent(name="line", sub_agents=steps))
        return agent("desk", transfer("line"), "Bye.", sub_agents=[line])

    assert await as_bare(build, "Write.", "Thanks.") == ["Done."]


async def test_its_parent_can_be_in_a_container(agent, as_bare):
    def build(wrap):
        billing = agent("billing", ToolUse("refund"), transfer("desk"), tools=[refund])
        desk = agent("desk", transfer("billing"), "Bye.", sub_agents=[wrap(billing)])
        return SequentialAgent(name="line", sub_agents=[desk])

    assert len(await as_bare(build, "Refund me.")) == 1


async def test_a_turn_that_goes_straight_to_an_agent_within_it_is_gated(agent, model):
    cards = agent("cards", "Which card?", ToolUse("refund"), tools=[refund])
    billing = agent("billing", transfer("cards"), sub_agents=[cards])
    rig = Rig(billing, planner=PassthroughPlanner(), approve="refund", attended=False)
    await chat(agent("desk", transfer("billing"), sub_agents=[rig.runner]), "Refund me.", "Red.")

    assert "was not run" in model.asked("cards")[-1].results[-1]


async def test_a_budget_covers_transfers_back_and_forth_within_it(agent, model):
    cards = agent("cards", *[transfer("billing")] * 5)
    billing = agent("billing", *[transfer("cards")] * 5, sub_agents=[cards])
    rig = Rig(billing, planner=PassthroughPlanner(), budget=Budget(model_calls=3, on_limit="stop"))
    events = await chat(agent("desk", transfer("billing"), sub_agents=[rig.runner]), "Refund me.")

    assert [asked.agent for asked in model.requests] == ["desk", "billing", "cards", "billing"]
    assert events[-1][-1] == "BUDGET"


async def test_a_cancel_leaves_a_history_that_the_next_turn_can_use(agent, model):
    async def wait() -> str:
        """Wait."""
        rig.send("cancel")
        await asyncio.sleep(60)

    rig = Rig(
        agent("billing", ToolUse("wait"), "Back.", tools=[wait]), planner=PassthroughPlanner()
    )
    events = await chat(
        agent("desk", transfer("billing"), sub_agents=[rig.runner]), "Go.", "Again."
    )

    assert [aborted.cause for aborted in rig.of("run_aborted")] == ["cancelled"]
    assert events[-1][:2] == ("billing", ["Back."])
    assert model.requests[-1].faults == []


async def test_the_tree_around_it_can_be_wrapped_too(agent):
    lines = ToolUse("refund"), "Refunded.", transfer("desk")
    inner = Rig(agent("billing", *lines, tools=[refund]), planner=PassthroughPlanner())
    desk = agent("desk", transfer("billing"), "Bye.", sub_agents=[inner.runner])
    outer = Rig(desk, planner=PassthroughPlanner())

    outputs = [(await outer.start(session_id="s")).output for _ in range(2)]
    assert outputs == ["Refunded.", "Bye."]


@pytest.mark.parametrize("deep", [False, True], ids=["agent", "tree"])
async def test_a_loop_runs_it_afresh_on_each_pass(agent, as_bare, deep):
    def build(wrap):
        writer = agent("writer", "Draft 1", "Draft 2")
        if deep:
            steps = [agent("reader", "Notes 1", "Notes 2"), writer]
            inner = SequentialAgent(name="inner", sub_agents=steps)
            writer = SequentialAgent(name="steps", sub_agents=[inner])
        team = [wrap(writer), agent("critic", "No.", "Yes.")]
        return LoopAgent(name="loop", max_iterations=2, sub_agents=team)

    assert await as_bare(build, "Write.") == ["Draft 1", "Draft 2"]


async def test_its_timeout_does_not_cover_an_agent_that_it_transfers_to(agent, as_bare):
    def build(wrap):
        clerk = agent("clerk", Reply("Found it.", seconds=1.1))
        billing = agent("billing", transfer("clerk"), sub_agents=[clerk], timeout=1)
        return agent("desk", transfer("billing"), sub_agents=[wrap(billing)])

    assert await as_bare(build, "Find my bill.") == ["Found it."]
