"""The less usual ways in which a graph reaches a model."""

import asyncio
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, before_model
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import LLM
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy, Send
from pydantic import BaseModel

import pilothouse
from pilothouse.model.spans import Attr
from tests.adapters.langgraph.graphs import Deck, Model, act_tool, scripted, texts, use
from tests.adapters.rig import NOTE
from tests.support.mock_model import instructions


def one_node(work, **options):
    graph = StateGraph(MessagesState).add_edge(START, "work")
    return graph.add_node("work", work, **options).compile()


class Echo(LLM):
    @property
    def _llm_type(self):
        return "echo"

    def _call(self, prompt, *arguments, **options):
        return prompt


@pytest.mark.parametrize("ask", [Echo().invoke, lambda text: "".join(Echo().stream(text))])
async def test_a_model_that_completes_text(deck, ask):
    deck.send("steer", note=NOTE)
    outcome = await deck.wrap(one_node(lambda state: {"messages": ask("Hi.")})).run("Go.")

    assert outcome.output == f"Hi.\n\n{NOTE}"
    assert outcome.session.usage.model_calls == 1


async def test_structured_output_from_an_instrumented_client_counts_once(rig):
    class Route(BaseModel):
        next: str

    rig.model.fallback = '{"next": "Search"}'
    model = ChatOpenAI(model="gpt-4o-mini", base_url=f"{rig.model.url}/v1", api_key="x")
    pilothouse.instrument(model.root_client)
    router = model.with_structured_output(Route)
    graph = one_node(lambda state: {"messages": router.invoke(state["messages"]).next})

    assert (await rig.wrap(graph).run("Go.")).output == "Search"
    assert rig.tokens() == [(100, 10)]
    assert rig.spans("llm")[0].attributes[Attr.PROVIDER] == "openai"


async def test_a_steer_survives_a_failed_call(deck):
    model = Model(answer=lambda messages: "Fine." if len(model.requests) > 1 else 1 / 0)
    again = RetryPolicy(initial_interval=0, jitter=False, retry_on=ZeroDivisionError)
    graph = one_node(
        lambda state: {"messages": model.invoke(state["messages"])}, retry_policy=again
    )
    deck.send("steer", note=NOTE)
    outcome = await deck.wrap(graph).run("Go.")

    assert [texts(request) for request in model.requests] == [["Go.", NOTE]] * 2
    assert texts(outcome.raw["messages"]) == ["Go.", NOTE, "Fine."]


async def test_a_tool_that_the_provider_runs_is_never_offered_against_the_policy(deck):
    model = scripted("Found it.")
    searching = model.bind(tools=[{"type": "web_search"}])
    graph = one_node(lambda state: {"messages": searching.invoke("Look.")})
    outcome = await deck.wrap(graph, approve="web_*").run("Go.")

    assert (outcome.success, model.requests) == (False, [])
    assert "web_search" in outcome.reason


@settings(max_examples=25)
@given(
    batches=st.lists(st.integers(1, 3), min_size=1, max_size=3),
    controls=st.dictionaries(st.integers(0, 5), st.sampled_from(["steer", "interrupt", "cancel"])),
)
def test_whatever_is_sent_during_tools_every_request_is_valid(batches, controls):
    deck, numbers = Deck(), iter(range(9))
    replies = [use("act", *({"text": str(next(numbers))} for _ in range(n))) for n in batches]
    script, effects, receipts = iter(replies), [], {}
    model = Model(answer=lambda messages: next(script, "Done."))

    def during(text):
        effects.append(text)
        if (kind := controls.get(int(text))) == "cancel":
            deck.send("cancel")
        elif kind:
            note = f"Note {text}."
            receipts[note] = deck.send("steer", note=note, interrupt=kind == "interrupt")

    async def two_turns():
        wrapped = deck.wrap(create_agent(model, [act_tool(during)], checkpointer=InMemorySaver()))
        for text in ("Go.", "Go on."):
            await wrapped.run(text, session_id="t1")

    asyncio.run(two_turns())
    assert len(effects) == len(set(effects))
    for request in model.requests:
        waiting = set()
        for message in request:
            if message.type == "tool":
                waiting.remove(message.tool_call_id)
            else:
                assert not waiting
                waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
        assert not waiting
        assert all(texts(request).count(text) <= 1 for text in ["Go.", *receipts])
    read = {text for request in model.requests for text in texts(request)}
    assert all(note in read for note, sent in receipts.items() if sent.state == "applied")


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
@pytest.mark.parametrize("style", ["sync", "async"])
async def test_a_models_own_event_stream(rig, style):
    url = f"{rig.model.url}/v1"
    model = ChatOpenAI(model="gpt-4o-mini", base_url=url, api_key="x", stream_usage=True)
    rig.model.script("lead", "Hello.")
    prompt = [("system", instructions("lead")), ("user", "Hi.")]

    def ask(state):
        return {"messages": model.stream_events(prompt, version="v3").output}

    async def aask(state):
        return {"messages": await (await model.astream_events(prompt, version="v3"))}

    graph = one_node(ask if style == "sync" else aask)
    rig.send("steer", note=NOTE)
    assert (await rig.wrap(graph).run("Go.")).output == "Hello."
    assert (rig.tokens(), NOTE in rig.model.requests[0].text) == ([(100, 10)], True)

    budget = pilothouse.Budget(model_calls=0, on_limit="stop")
    outcome = await rig.wrap(graph, budget=budget).run("Go.")
    assert (outcome.cause, len(rig.model.requests)) == (pilothouse.StopCause.BUDGET, 1)


def has_note(model):
    return [NOTE in texts(request) for request in model.requests]


async def test_a_tools_own_model_leaves_a_steer_for_the_agent(deck):
    translator = scripted("Hallo.")

    def translate(text):
        deck.send("steer", note=NOTE)
        translator.invoke(text)

    model = scripted(use("act", {"text": "Hello."}), "Done.")
    assert (await deck.wrap(create_agent(model, [act_tool(translate)])).run("Go.")).success
    assert (has_note(translator), has_note(model)) == ([False], [False, True])


@pytest.mark.parametrize("agent", ["", "doer"])
async def test_a_summariser_leaves_a_steer_for_the_agent(deck, agent):
    summariser = Model(answer=lambda messages: "So far, so good.")
    middleware = SummarizationMiddleware(summariser, trigger=("messages", 3), keep=("messages", 2))
    model = scripted(use("act", {"text": "one"}), "Done.")
    act = act_tool(lambda text: deck.send("steer", note=NOTE, agent=agent))
    graph = create_agent(model, [act], middleware=[middleware], name="doer")

    assert (await deck.wrap(graph).run("Go.")).success
    assert (has_note(summariser), has_note(model)) == ([False], [False, True])


async def test_a_hook_of_the_apps_own_leaves_a_steer_for_the_agent(deck):
    moderator, model = scripted("Safe."), scripted("Done.")

    @before_model
    def moderate(state, runtime):
        list(moderator.stream("Is it safe?"))

    deck.send("steer", note=NOTE)
    assert (await deck.wrap(create_agent(model, middleware=[moderate])).run("Go.")).success
    assert (has_note(moderator), has_note(model)) == ([False], [True])


async def test_a_cached_reply_uses_no_tokens(deck):
    model = Model(answer=lambda messages: "Hello.", cache=InMemoryCache())
    graph = deck.wrap(one_node(lambda state: {"messages": model.invoke("Hi.")}))

    assert [(await graph.run("Go.")).session.usage.tokens for _ in range(2)] == [110, 0]
    assert len(model.requests) == 1


async def test_a_retry_policy_does_not_ask_again_about_a_refused_tool(deck):
    act = act_tool(deck.effects.append)
    retry = RetryPolicy(initial_interval=0)
    graph = one_node(lambda state: act.invoke({"text": "pay"}), retry_policy=retry)
    run = deck.start(graph, approve=["act"])
    await deck.answer("reject")

    assert "said no" in (await asyncio.wait_for(run, 10)).reason
    assert (len(deck.payloads("approval_requested")), deck.effects) == (1, [])


async def test_many_sync_nodes_can_each_run_a_graph_on_a_loop_of_its_own(deck):
    inner, all_started = one_node(lambda state: {"messages": "Done."}), threading.Barrier(32)

    def work(state):
        all_started.wait(20)
        return asyncio.run(asyncio.wait_for(inner.ainvoke({"messages": []}), 20))

    graph = StateGraph(MessagesState).add_node("work", work)
    graph.add_conditional_edges(START, lambda state: [Send("work", state)] * 32)

    assert len((await deck.wrap(graph.compile()).ainvoke({"messages": []}))["messages"]) == 32
