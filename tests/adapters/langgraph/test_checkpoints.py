"""Interrupts, and what a stop leaves in a thread."""

import asyncio
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, ToolRuntime
from langgraph.types import Command, interrupt

import pilothouse
from pilothouse import RunStopped
from pilothouse.adapters.wording import INTERRUPTED
from pilothouse.model.reducer import replay
from tests.adapters.langgraph.graphs import act_tool, acting_agent, scripted, texts, thread, use
from tests.support.waiting import eventually


class Form(TypedDict, total=False):
    site: object
    size: object


def form(**options):
    graph = StateGraph(Form).add_edge(START, "where").add_edge(START, "how_big")
    graph.add_node("where", lambda state: {"site": interrupt("Which site?")})
    graph.add_node("how_big", lambda state: {"size": interrupt("Size?", response_schema=int)})
    return graph.compile(**{"checkpointer": InMemorySaver()} | options)


def last_run(deck):
    return replay([event for event in deck.events if event.run_id == deck.events[-1].run_id])


async def test_an_interrupt_goes_to_the_app_and_shows_as_waiting(deck):
    wrapped = deck.wrap(form())
    asked = (await wrapped.ainvoke({}, thread()))["__interrupt__"]

    assert last_run(deck).status == "waiting"
    assert sorted(last_run(deck).waiting_for.splitlines()) == ["Size?", "Which site?"]
    assert deck.payloads("approval_requested") == []
    assert "error" not in {span.status for span in deck.spans()}

    answers = {i.id: 3 if i.value == "Size?" else "north" for i in asked}
    assert wrapped.invoke(Command(resume=answers), thread()) == {"site": "north", "size": 3}
    assert last_run(deck).status == "completed"


async def test_an_app_may_stop_reading_at_the_interrupt(deck):
    chunks = deck.wrap(form()).astream({}, thread())
    assert "__interrupt__" in await anext(chunks)
    await chunks.aclose()
    assert last_run(deck).status == "waiting"


async def test_a_breakpoint_shows_as_waiting_and_under_run_is_asked_about(deck):
    wrapped = deck.wrap(acting_agent(interrupt_before=["tools"]))
    wrapped.invoke({"messages": "this"}, thread())
    assert last_run(deck).waiting_for == "Stopped before tools."
    await wrapped.ainvoke(None, thread())
    assert last_run(deck).status == "completed"

    run = asyncio.create_task(wrapped.run("that"))
    [request] = await deck.requests()
    deck.send("approve", approval_id=request.id, answer="Go on.")
    assert (await run).output == "did that"


async def test_under_run_the_operator_answers_and_the_same_run_goes_on(deck):
    run = asyncio.create_task(deck.wrap(form()).run("Fill it in.", input={}))
    for request in reversed(await deck.requests(2)):
        answer = "3" if request.prompt.startswith("Size?") else "42"
        deck.send("approve", approval_id=request.id, answer=answer)
    outcome = await run

    assert (outcome.success, outcome.raw) == (True, {"site": "42", "size": 3})
    assert len(deck.payloads("run_started")) == 1


async def test_a_declined_question_is_never_taken_for_an_answer(deck):
    wrapped = deck.wrap(form())
    run = asyncio.create_task(wrapped.run("Fill it in.", input={}, session_id="t1"))
    [first, _] = await deck.requests(2)
    deck.send("reject", approval_id=first.id)

    assert "got no answer" in (await run).reason
    assert len(wrapped.get_state(thread()).interrupts) == 2
    unsaved = await deck.wrap(form(checkpointer=None)).run("Fill it in.", input={})
    assert "has no checkpointer" in unsaved.reason


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_the_review_middleware_asks_through_tool_approvals(deck, mode):
    effects = []
    model = scripted(use("act", {"text": "a"}, {"text": "b"}, {"text": "c"}), "Done.")
    review = HumanInTheLoopMiddleware({"act": True}, interrupt_mode=mode)
    tools = [act_tool(effects.append)]
    graph = create_agent(model, tools, middleware=[review], checkpointer=InMemorySaver())
    run = asyncio.create_task(deck.wrap(graph).run("Go."))
    a, b, c = sorted(await deck.requests(3), key=lambda request: request.arguments)
    deck.send("approve", approval_id=c.id, arguments={"text": "edited"})
    deck.send("reject", approval_id=b.id)
    deck.send("approve", approval_id=a.id)

    assert (await run).session.usage.tool_calls == 2
    assert (a.tool, sorted(effects)) == ("act", ["a", "edited"])


async def test_the_review_middleware_shows_what_the_tool_will_get(deck):
    effects = []

    @tool
    def wipe(force: bool, runtime: ToolRuntime, path: str = "/") -> str:
        """Wipe."""
        effects.append((force, path))
        return "ok"

    model = scripted(use("wipe", {"force": "yes"}), "Done.")
    review = HumanInTheLoopMiddleware({"wipe": True})
    graph = create_agent(model, [wipe], middleware=[review], checkpointer=InMemorySaver())
    run = asyncio.create_task(deck.wrap(graph).run("Go."))

    assert await deck.answer(arguments={"path": "/a"}) == ("wipe", {"force": True, "path": "/"})
    assert ((await run).success, effects) == (True, [(True, "/a")])


@pytest.mark.parametrize("saved", [True, False])
async def test_a_graph_is_resumed_from_its_journal(deck, tmp_path, saved):
    done, path = [], tmp_path / "log.jsonl"

    def node(name):
        async def work(state):
            done.append(name)
            await asyncio.sleep(60 if done == ["first", "second"] else 0)
            return {"messages": [("ai", name)]}

        return name, work

    builder = StateGraph(MessagesState).add_sequence([node("first"), node("second")])
    graph = builder.set_entry_point("first").compile(InMemorySaver() if saved else None)
    async with pilothouse.wrap(graph, sinks=[pilothouse.JSONLPersistenceSink(path)]) as runner:
        run = asyncio.create_task(runner.run("Go."))
        await eventually(lambda: len(done) == 2)
        run.cancel()
        await asyncio.wait([run])
    outcome = await deck.wrap(graph).resume(path)

    assert [message.text for message in outcome.raw["messages"]] == ["Go.", "first", "second"]
    assert done[2:] == (["second"] if saved else ["first", "second"])


@tool
async def work(text: str) -> str:
    """Work."""
    await asyncio.sleep(60 if text == "slow" else 0)
    return f"did {text}"


async def cancel_at_slow_tool(deck, call):
    task = asyncio.create_task(call)
    await eventually(lambda: [span for span in deck.spans("tool") if span.status == "running"])
    await asyncio.sleep(0.2)  # for a quick call's result to be saved
    deck.send("cancel")
    with pytest.raises(RunStopped):
        await task


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
async def test_cancel_keeps_the_results_that_came_and_answers_the_rest(deck, tmp_path, durability):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
        model = scripted(use("work", {"text": "quick"}, {"text": "slow"}), "Fine.")
        wrapped = deck.wrap(create_agent(model, [work], checkpointer=saver))
        call = wrapped.ainvoke({"messages": "Go."}, thread(), durability=durability)
        await cancel_at_slow_tool(deck, call)
        await wrapped.ainvoke({"messages": "Never mind."}, thread())
    assert texts(model.requests[-1]) == ["Go.", "", "did quick", INTERRUPTED, "Never mind."]


async def test_cancel_repairs_a_subgraph_with_a_memory_of_its_own(deck):
    model = scripted(use("work", {"text": "slow"}), "Fine.")
    expert = create_agent(model, [work], checkpointer=True)

    async def consult(state):
        return await expert.ainvoke({"messages": state["messages"][-1].text})

    graph = StateGraph(MessagesState).add_node(consult).add_edge(START, "consult")
    wrapped = deck.wrap(graph.compile(checkpointer=InMemorySaver()))
    await cancel_at_slow_tool(deck, wrapped.ainvoke({"messages": "Go."}, thread()))
    await wrapped.ainvoke({"messages": "Never mind."}, thread())

    assert texts(model.requests[-1]) == ["Go.", "", INTERRUPTED, "Never mind."]


async def test_cancel_repairs_a_history_that_has_no_reducer(deck):
    class State(TypedDict):
        messages: list

    graph = StateGraph(State).add_edge(START, "ask").add_edge("ask", "tools")
    graph.add_node("ask", lambda s: {"messages": [*s["messages"], use("work", {"text": "slow"})]})
    wrapped = deck.wrap(graph.add_node(ToolNode([work])).compile(checkpointer=InMemorySaver()))
    await cancel_at_slow_tool(deck, wrapped.ainvoke({"messages": [HumanMessage("Go.")]}, thread()))

    assert texts(wrapped.get_state(thread()).values["messages"]) == ["Go.", "", INTERRUPTED]


async def test_a_restart_keeps_what_was_done_and_does_not_repeat_the_request(deck):
    model = scripted(use("work", {"text": "quick"}), use("work", {"text": "slow"}), "Fine.")
    graph = create_agent(model, [work], checkpointer=InMemorySaver())
    run = asyncio.create_task(deck.wrap(graph).run("Go."))
    await eventually(lambda: len(deck.spans("tool")) == 2)
    deck.send("steer", note="Stop.", interrupt=True)

    assert (await run).output == "Fine."
    assert texts(model.requests[-1]) == ["Go.", "", "did quick", "", INTERRUPTED, "Stop."]


async def test_runs_inside_another_share_its_session_and_no_thread():
    def count(state):
        return {"messages": [("ai", str(len(state["messages"])))]}

    graph = StateGraph(MessagesState).add_node(count).add_edge(START, "count")
    inner = pilothouse.wrap(graph.compile(checkpointer=InMemorySaver()))
    async with pilothouse.wrap(str.upper).watch("both", session_id="outer"):
        outcomes = [await inner.run("Count.") for _ in range(2)]

    assert [(each.session.id, each.output) for each in outcomes] == [("outer", "1")] * 2


def test_a_node_that_would_run_unheld_cannot_be_named_for_approval():
    def graph(node):
        return StateGraph(MessagesState).add_node("repay", node).add_edge(START, "repay").compile()

    with pytest.raises(pilothouse.UsageError, match="'repay' names a part of the agent"):
        pilothouse.wrap(graph(lambda state: {}), approve=["repay"])
    gated = graph(pilothouse.tool(name="repay")(lambda state: {}))
    assert "repay was not run" in pilothouse.wrap(gated, approve=["repay"]).run_sync("Go.").reason


def reviewed(deck, *script, decisions=("approve", "edit", "reject"), mode="batched"):
    model = scripted(*script)
    review = HumanInTheLoopMiddleware(
        {"act": {"allowed_decisions": list(decisions)}}, interrupt_mode=mode
    )
    tools = [act_tool(deck.effects.append)]
    return model, create_agent(model, tools, middleware=[review], checkpointer=InMemorySaver())


async def test_a_run_from_a_named_checkpoint_goes_on_after_an_interrupt(deck):
    _, graph = reviewed(deck, "Old.", use("act", {"text": "a"}), "New.")
    await graph.ainvoke({"messages": "Hello."}, thread())
    run = deck.start(graph, config=graph.get_state(thread()).config)
    await deck.answer()

    assert ((await run).output, deck.effects) == ("New.", ["a"])


async def test_a_run_from_a_named_checkpoint_goes_on_after_a_restart(deck):
    def interrupt_once(text):
        if text == "Go." and not deck.payloads("steer_received"):
            deck.send("steer", note="Stop that.", interrupt=True)

    graph = acting_agent(interrupt_once)
    await graph.ainvoke({"messages": "old"}, thread())
    outcome = await deck.start(graph, config=graph.get_state(thread()).config)

    assert outcome.output == "did Stop that."
    assert "Go." in texts(outcome.raw["messages"])


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_a_cancel_during_a_review_leaves_no_open_call(deck, mode):
    model, graph = reviewed(deck, use("act", {"text": "a"}), "Hello.", mode=mode)
    run = deck.start(graph, session_id="t1")
    await deck.requests()
    deck.send("cancel")
    await run

    assert (await deck.wrap(graph).run("And now?", session_id="t1")).output == "Hello."
    assert texts(model.requests[-1]) == ["Go.", "", INTERRUPTED, "And now?"]
    assert deck.effects == []


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_an_edit_that_the_review_forbids_is_a_refusal(deck, mode):
    script = use("act", {"text": "a"}), "Sorry."
    model, graph = reviewed(deck, *script, decisions=["approve", "reject"], mode=mode)
    run = deck.start(graph)
    await deck.answer(arguments={"text": "b"})

    assert ((await run).output, deck.effects) == ("Sorry.", [])
    assert "the agent forbids that" in model.requests[-1][-1].text


@pytest.mark.parametrize("mode", ["batched", "per_call"])
async def test_a_refusal_that_the_review_has_no_word_for_fails_the_run(deck, mode):
    _, graph = reviewed(deck, use("act", {"text": "a"}), decisions=["approve"], mode=mode)
    run = deck.start(graph, session_id="t1")
    await deck.answer("reject")

    assert "said no" in (await run).reason
    assert graph.get_state(thread()).values["messages"][-1].text == INTERRUPTED
