"""Hand-built graphs: which lanes they have, and that the gate reaches all of their parts."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.tools import Tool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send

import pilothouse
from pilothouse.model.spans import Attr
from tests.adapters.langgraph.graphs import (
    Model,
    act_tool,
    acting_agent,
    scripted,
    texts,
    thread,
    use,
)
from tests.support.waiting import eventually

NOTE = "Use metric units."


def team(router, during=lambda text: None, name=None):
    """A supervisor that routes, and sync workers that each call an agent and sign its answer."""
    prompt = ChatPromptTemplate([("placeholder", "{messages}"), ("user", "Who is next?")])
    graph = StateGraph(MessagesState)
    graph.add_node("supervisor", lambda state: Command(goto=(prompt | router).invoke(state).text))
    for worker in ("Search", "Scraper"):

        def work(state, worker=worker, agent=acting_agent(during, name=None, checkpointer=None)):  # noqa: B008
            answer = agent.invoke({"messages": worker})["messages"][-1].text
            return {"messages": [HumanMessage(answer, name=worker)]}

        graph.add_node(worker, work).add_edge(worker, "supervisor")
    return graph.add_edge(START, "supervisor").compile(name=name)


def loop(model, run_tools, **options):
    graph = StateGraph(MessagesState)
    graph.add_node("assistant", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("action", run_tools).add_edge("action", "assistant")
    graph.add_conditional_edges("assistant", tools_condition, {"tools": "action", END: END})
    return graph.add_edge(START, "assistant").compile(**options)


@pytest.mark.parametrize("method", ["run", "invoke"])
async def test_a_supervisor_and_its_workers_each_have_a_lane(deck, method):
    wrapped = deck.wrap(team(scripted("Search", "Scraper", END)))
    if method == "run":
        assert (await wrapped.run("Find it.")).output == "did Scraper"
    else:
        wrapped.invoke({"messages": "Find it."})

    order = ["supervisor", "Search", "supervisor", "Scraper", "supervisor"]
    assert deck.lanes() == ["LangGraph", *order]
    tools = [deck.agents_above(span) for span in deck.spans("tool")]
    assert tools == [["LangGraph", "Search"], ["LangGraph", "Scraper"]]
    assert deck.spans("agent")[2].attributes[Attr.OUTPUT] == "did Search"
    assert len(deck.spans("llm")) == 7


async def test_a_steer_stays_with_a_supervisor_whose_replies_are_not_saved(deck):
    router = scripted("Search", "Scraper", END)

    def steer(text):
        if text == "Search":
            deck.send("steer", note=NOTE, agent="supervisor")

    await deck.wrap(team(router, steer)).run("Find it.")
    assert [texts(request) for request in router.requests[1:]] == [
        ["Find it.", "did Search", "Who is next?", NOTE],
        ["Find it.", "did Search", NOTE, "did Scraper", "Who is next?"],
    ]


async def test_teams_within_teams_keep_their_supervisors_apart(deck):
    graph = StateGraph(MessagesState)
    graph.add_node("supervisor", lambda state: {}).add_edge(START, "supervisor")
    graph.add_node("research", team(scripted("Search", END), name="inner"))
    await deck.wrap(graph.add_edge("supervisor", "research").compile(name="firm")).run("Go.")

    inner = ["research/supervisor", "Search", "research/supervisor"]
    assert deck.lanes() == ["firm", "supervisor", "research", *inner]


def by_hand(state):
    [call] = state["messages"][-1].tool_calls
    result = act_tool().invoke(call["args"])
    return {"messages": [{"role": "tool", "content": result, "tool_call_id": call["id"]}]}


@pytest.mark.parametrize("run_tools", [ToolNode([act_tool()]), by_hand])
async def test_tools_are_the_work_of_the_agent_that_asked_so_it_gets_the_nudge(deck, run_tools):
    def answer(messages):
        return "Done." if "Automatic notice" in messages[-1].text else use("act", {"text": "same"})

    outcome = await deck.wrap(loop(Model(answer=answer), run_tools)).run("Go.")

    assert outcome.output == "Done."
    assert set(deck.lanes("tool")) == {"assistant"}
    assert "Automatic notice" in outcome.raw["messages"][-2].text


async def test_a_refusal_is_a_result_for_a_model_and_an_error_for_code(deck):
    model = scripted(use("act", {"text": "x"}), "Oh.")
    await pilothouse.wrap(loop(model, by_hand), approve="act").run("Go.")
    assert "act was not run" in model.requests[-1][-1].text

    shout = Tool("shout", str.upper, "Shout.")
    outcome = await pilothouse.wrap(lambda prompt: shout.invoke(prompt), approve="*").run("Go.")
    assert "ToolRejected: shout was not run" in outcome.reason


async def test_sends_run_side_by_side_and_nodes_with_no_model_can_be_paused(deck):
    class State(TypedDict):
        numbers: list
        squares: Annotated[list, operator.add]

    graph = StateGraph(State)
    graph.add_node("split", lambda state: deck.send("pause") and {}).add_edge(START, "split")
    graph.add_node("square", lambda n: {"squares": [n * n]})
    graph.add_conditional_edges("split", lambda s: [Send("square", n) for n in s["numbers"]])
    call = asyncio.create_task(deck.wrap(graph.compile()).ainvoke({"numbers": [1, 2, 3]}))
    await eventually(lambda: [span for span in deck.spans() if span.status == "ok"])
    await asyncio.sleep(0.1)
    assert deck.lanes() == ["LangGraph", "split"]

    deck.send("resume")
    assert (await call)["squares"] == [1, 4, 9]
    assert sorted(span.attributes[Attr.INPUT] for span in deck.spans("agent")[2:]) == list("123")


async def test_a_hand_off_is_no_failure(deck):
    @tool
    def transfer() -> Command:
        """Pass it on."""
        return Command(goto="bob", graph=Command.PARENT)

    graph = StateGraph(MessagesState).add_edge(START, "ann")
    graph.add_node("ann", create_agent(scripted(use("transfer", {})), [transfer], name="ann"))
    graph.add_node("bob", create_agent(scripted("Bob here."), name="bob"))

    assert (await deck.wrap(graph.compile(name="swarm")).run("Hi.")).output == "Bob here."
    assert deck.lanes() == ["swarm", "ann", "bob"]
    assert [(span.agent, span.name) for span in deck.spans("handoff")] == [("ann", "bob")]
    assert {span.status for span in deck.spans()} == {"ok"}


@pytest.mark.parametrize("style", ["sync", "async"])
async def test_a_node_that_streams_from_its_model_is_recorded_and_steered(deck, style):
    model = scripted("one two three")

    def speak(state):
        return {"messages": [("ai", "".join(c.text for c in model.stream(state["messages"])))]}

    async def aspeak(state):
        return {"messages": [("ai", "".join([c.text async for c in model.astream("Hi.")]))]}

    graph = StateGraph(MessagesState).add_edge(START, "speak")
    graph.add_node("speak", speak if style == "sync" else aspeak)
    steer = deck.send("steer", note=NOTE)
    outcome = await deck.wrap(graph.compile()).run("Hi.")

    assert texts(model.requests[0]) == ["Hi.", NOTE]
    assert (steer.state, outcome.session.usage.tokens) == ("applied", 110)
    assert "one two three" in deck.spans("llm")[0].attributes[Attr.OUTPUT_MESSAGES]


async def test_the_functional_api(deck):
    @task
    def draft(topic):
        return scripted(f"On {topic}").invoke(topic).text

    @entrypoint(checkpointer=InMemorySaver())
    async def essayist(topic):
        return (await draft(topic)).upper()

    wrapped = deck.wrap(essayist)
    assert (await wrapped.run("bees")).output == "ON BEES"
    assert await wrapped.ainvoke("ants", thread()) == "ON ANTS"
    assert deck.lanes("llm") == ["essayist"] * 2


async def test_a_graph_inside_a_plain_function_is_gated_too(deck):
    effects = []
    graph = acting_agent(effects.append, checkpointer=None)

    def agent(prompt):
        return graph.invoke({"messages": prompt})["messages"][-1].text

    run = asyncio.create_task(deck.wrap(agent, approve="act").run("this"))
    [request] = await deck.requests()
    deck.send("reject", approval_id=request.id)

    assert "act was not run" in (await run).output
    assert (effects, deck.lanes()) == ([], ["agent", "doer"])


async def test_a_tool_that_is_also_ours_is_asked_about_and_counted_once(deck):
    @tool
    @pilothouse.tool(approval=True)
    def act(text: str) -> str:
        """Do one thing."""
        return f"did {text}"

    graph = create_agent(scripted(use("act", {"text": "x"}), "Done."), [act])
    run = asyncio.create_task(deck.wrap(graph).run("Go."))
    [request] = await deck.requests()
    deck.send("approve", approval_id=request.id, arguments={"text": "y"})

    assert (await run).session.usage.tool_calls == 1
    [span] = deck.spans("tool")
    assert span.attributes[Attr.TOOL_RESULT] == "did y"
    assert span.attributes[Attr.TOOL_ARGUMENTS] == '{"text":"y"}'
