"""A wrapped graph is called just as the graph was."""

import asyncio
import gc
import re
import threading
import weakref
from dataclasses import dataclass
from typing import TypedDict

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from pydantic import BaseModel

import pilothouse
from pilothouse import RunStopped, UsageError
from pilothouse.adapters.langchain.memory import memory_of
from pilothouse.runtime.gate import current_gate
from tests.adapters.langgraph.graphs import acting_agent, scripted, texts, thread, use
from tests.support.waiting import eventually

ASK = {"messages": [("user", "this")]}


def without_ids(value):
    uuid = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|call_\d+|[0-9a-f]{32}"
    return re.sub(uuid, "id", repr(value))


async def collect(graph, method, options):
    result = getattr(graph, method)(ASK, thread(), **options)
    if method.startswith("astream"):
        return [chunk async for chunk in result]
    return await result if method == "ainvoke" else list(result) if method == "stream" else result


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("invoke", {}),
        ("ainvoke", {}),
        ("ainvoke", {"version": "v2"}),
        ("stream", {}),
        ("stream", {"stream_mode": "messages"}),
        ("astream", {"stream_mode": "values"}),
        ("astream", {"stream_mode": ["updates", "messages"], "subgraphs": True}),
        ("astream", {"stream_mode": "messages", "version": "v2"}),
        ("astream_events", {"version": "v2"}),
    ],
)
async def test_each_method_gives_what_it_gave_before(deck, method, options):
    bare = await collect(acting_agent(), method, options)
    wrapped = await collect(deck.wrap(acting_agent()), method, options)

    assert without_ids(wrapped) == without_ids(bare)
    [started], [completed] = deck.payloads("run_started"), deck.payloads("run_completed")
    assert (started.input, completed.output.strip()) == ("this", "did this")
    assert {event.session_id for event in deck.events} == {"t1"}
    assert [span.kind for span in deck.spans()] == ["other", "agent", "llm", "tool", "llm"]
    assert {(span.agent, span.status) for span in deck.spans()} == {("doer", "ok")}


async def test_it_is_still_a_graph_and_no_way_of_calling_it_is_ungated(deck):
    graph = acting_agent()
    wrapped = deck.wrap(graph)
    assert isinstance(wrapped, CompiledStateGraph)
    assert wrapped.get_graph().nodes.keys() == graph.get_graph().nodes.keys()

    wrapped.batch([ASK, ASK], [thread("a"), thread("b")])
    await wrapped.with_config(thread("c")).ainvoke(ASK)
    await ((lambda text: {"messages": text}) | wrapped).ainvoke("this", thread(7))

    assert sorted({event.session_id for event in deck.events}) == ["7", "a", "b", "c"]
    assert len(deck.spans("tool")) == 4
    assert texts(wrapped.get_state(thread("c")).values["messages"])[-1] == "did this"


async def test_a_checkpointer_can_be_set_later(deck):
    graph = acting_agent(checkpointer=None)
    wrapped = deck.wrap(graph)
    wrapped.checkpointer = InMemorySaver()
    await wrapped.run("this", session_id="t1")

    assert len(wrapped.get_state(thread()).values["messages"]) == 4
    assert graph.checkpointer is None


async def test_the_code_that_reads_a_stream_is_outside_the_run(deck):
    wrapped = deck.wrap(acting_agent())
    inside = [current_gate().active for _ in wrapped.stream(ASK, thread())]
    inside += [current_gate().active async for _ in wrapped.astream(ASK, thread())]
    assert inside == [False] * 6


async def test_a_stream_goes_no_further_than_it_is_read(deck):
    effects = []
    chunks = deck.wrap(acting_agent(effects.append)).astream(ASK, thread())
    await anext(chunks)
    await chunks.aclose()

    assert effects == []
    assert deck.payloads("run_aborted")[0].cause == "cancelled"


async def test_a_cancel_stops_the_graph_and_not_its_reader(deck):
    wrapped = deck.wrap(acting_agent())
    chunks = wrapped.astream(ASK, thread(), stream_mode="values")
    await anext(chunks), await anext(chunks)
    receipt = deck.send("cancel")
    await eventually(lambda: receipt.state == "applied")

    with pytest.raises(RunStopped, match="Cancelled by an operator"):
        await anext(chunks)
    assert "was stopped" in wrapped.get_state(thread()).values["messages"][-1].text


@pytest.mark.parametrize("method", ["invoke", "ainvoke", "astream", "astream_events"])
async def test_a_stop_and_an_error_both_reach_the_caller(deck, method):
    with pytest.raises(RunStopped):
        await collect(deck.wrap(acting_agent(lambda text: deck.send("cancel"))), method, {})
    with pytest.raises(ZeroDivisionError):
        await collect(deck.wrap(acting_agent(lambda text: 1 / 0)), method, {})
    assert [ended.cause for ended in deck.payloads("run_aborted")] == ["cancelled", "error"]


@pytest.mark.parametrize("method", ["ainvoke", "astream"])
async def test_an_app_that_gives_up_withdraws_its_approval(deck, method):
    effects = []
    wrapped = deck.wrap(acting_agent(effects.append), approve="act")
    call = asyncio.create_task(collect(wrapped, method, {}))
    [request] = await deck.requests()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call

    assert deck.send("approve", approval_id=request.id).state == "expired"
    assert effects == []
    assert "was stopped" in wrapped.get_state(thread()).values["messages"][-1].text


async def test_a_run_is_cancelling_until_its_sync_tool_returns(deck):
    release = threading.Event()
    run = asyncio.create_task(deck.wrap(acting_agent(lambda text: release.wait(30))).run("this"))
    await eventually(lambda: deck.spans("tool"))
    receipt = deck.send("cancel")
    await asyncio.sleep(0.1)
    assert receipt.state == "delivered"

    release.set()
    assert (await run).cause == "cancelled"


async def test_run_passes_on_config_and_context_and_gives_typed_output(deck):
    @dataclass
    class Context:
        user: str

    class Verdict(BaseModel):
        ok: bool

    seen = []

    @tool
    def look(text: str, runtime: ToolRuntime[Context], config: RunnableConfig) -> str:
        """Look."""
        seen.append((text, runtime.context.user, config["configurable"]["tenant"]))
        return "seen"

    model = scripted(use("look", {"text": "x"}), use("Verdict", {"ok": True}))
    graph = create_agent(model, [look], context_schema=Context, response_format=Verdict)
    options = {"context": Context("ann"), "config": {"configurable": {"tenant": 7}}}
    run = asyncio.create_task(deck.wrap(graph, approve="look").run("Check.", **options))
    [request] = await deck.requests()
    deck.send("approve", approval_id=request.id, arguments={"text": "y"})
    outcome = await run

    assert request.arguments == '{"text":"x"}'
    assert seen == [("y", "ann", 7)]
    assert outcome.raw["structured_response"] == Verdict(ok=True)
    assert outcome.output == '{"ok":true}'
    assert len(model.requests) == 2


async def test_run_takes_the_thread_in_its_config_as_the_session(deck):
    outcome = await deck.wrap(acting_agent()).run("this", config=thread("mine"))
    assert outcome.session.id == "mine"


async def test_run_fills_a_state_of_any_shape(deck):
    class Topic(TypedDict):
        topic: str

    class Essay(BaseModel):
        topic: str
        essay: str = ""

    def build(**schemas):
        graph = StateGraph(Essay, **schemas)
        graph.add_node("write", lambda state: {"essay": f"On {state.topic}"}, input_schema=Essay)
        return deck.wrap(graph.add_edge(START, "write").compile())

    assert (await build(input_schema=Topic).run("bees")).raw.essay == "On bees"
    assert (await build().run("An essay", input={"topic": "ants"})).raw.essay == "On ants"
    assert "run(text, input={'topic': text})" in (await build().run("wasps")).reason


async def test_runs_share_a_conversation_with_any_saver_or_none(deck, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as sync_only:
        for saver in (None, InMemorySaver(), sync_only):
            model = scripted("Hello.", "Ann.", "Who?")
            wrapped = deck.wrap(create_agent(model, checkpointer=saver))
            await wrapped.run("I am Ann.", session_id="a")
            await wrapped.run("Who am I?", session_id="a")
            await wrapped.run("Who am I?", session_id="b")

            asked = [texts(request) for request in model.requests[1:]]
            assert asked == [["I am Ann.", "Hello.", "Who am I?"], ["Who am I?"]]


async def test_nothing_is_kept_of_a_finished_run(deck):
    kept = []

    def look(text):
        kept.extend(map(weakref.ref, [memory_of(current_gate()), threading.current_thread()]))

    wrapped = deck.wrap(acting_agent(look))
    await wrapped.run("this")
    await collect(wrapped, "astream", {})
    assert len(kept) == 4
    await eventually(lambda: gc.collect() >= 0 and not any(reference() for reference in kept))


def test_what_cannot_be_wrapped_says_why(deck, caplog):
    with pytest.raises(UsageError, match=r"graph\.compile\(\)"):
        pilothouse.wrap(StateGraph(MessagesState))
    with pytest.raises(UsageError, match="already wrapped"):
        pilothouse.wrap(pilothouse.wrap(acting_agent()))
    pilothouse.wrap(acting_agent(), approve="akt")
    assert "Did you mean 'act'?" in caplog.text
