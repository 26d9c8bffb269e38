"""Graphs behind a web app, and under the real server's control."""

import asyncio
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import pytest
import uvicorn
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import pilothouse
from pilothouse.model.spans import Attr
from tests.adapters.langgraph.graphs import act_tool, acting_agent, scripted, texts, thread, use
from tests.support.server import Server
from tests.support.waiting import eventually, free_port, until

STREAMS = 200


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def in_a_sync_node():
    agent = acting_agent(checkpointer=None)
    graph = StateGraph(MessagesState).add_node("doer", lambda state: agent.invoke(state))
    return graph.add_edge(START, "doer").compile(checkpointer=InMemorySaver())


@pytest.mark.parametrize("build", [acting_agent, in_a_sync_node])
async def test_200_streams_do_not_mix_and_waiting_ones_starve_nothing(deck, build):
    graph = deck.wrap(build(), approve=lambda tool, arguments: int(arguments["text"]) % 2 == 1)
    app = FastAPI()

    @app.get("/chat/{number}")
    async def chat(number: str):
        states = graph.astream({"messages": number}, thread(number), stream_mode="values")
        return StreamingResponse(json.dumps(texts(s["messages"])) + "\n" async for s in states)

    port = free_port()
    web = uvicorn.Server(uvicorn.Config(app, port=port, log_level="warning", ws="none"))
    serving = asyncio.create_task(web.serve())
    await eventually(lambda: web.started)

    async def ask(number):
        async with httpx.AsyncClient(verify=False, timeout=90, trust_env=False) as client:
            reply = await client.get(f"http://127.0.0.1:{port}/chat/{number}")
        return json.loads(reply.text.splitlines()[-1])

    try:
        held = [asyncio.create_task(ask(number)) for number in range(1, STREAMS, 2)]
        await eventually(lambda: len(deck.payloads("approval_requested")) == len(held), 90)
        free = await asyncio.gather(*map(ask, range(0, STREAMS, 2)))
        assert free == [[f"{n}", "", f"did {n}", f"did {n}"] for n in range(0, STREAMS, 2)]
        assert not any(task.done() for task in held)

        for event in reversed([e for e in deck.events if e.HasField("approval_requested")]):
            request, edit = event.approval_requested, {"text": f"{event.session_id}!"}
            assert json.loads(request.arguments) == {"text": event.session_id}
            deck.send("approve", run_id=event.run_id, approval_id=request.id, arguments=edit)
        answers = [last[-1] for last in await asyncio.gather(*held)]
    finally:
        deck.send("cancel")
        web.should_exit = True
        await serving

    assert answers == [f"did {number}!" for number in range(1, STREAMS, 2)]
    results = {s.session_id: s.attributes[Attr.TOOL_RESULT] for s in deck.spans("tool")}
    assert results == {f"{n}": f"did {n}" + "!" * (n % 2) for n in range(STREAMS)}
    assert len(deck.payloads("run_completed")) == STREAMS


async def test_controls_sent_by_http_reach_a_graph(server):
    entered, release, effects = threading.Event(), threading.Event(), []

    def during(text):
        effects.append(text)
        entered.set()
        release.wait(30)

    model = scripted(use("act", {"text": "one"}), use("act", {"text": "two"}))
    graph = create_agent(model, [act_tool(during)], name="doer", checkpointer=InMemorySaver())
    wrapped = pilothouse.observe(pilothouse.wrap(graph, approve="act"), server_addr=server.addr)

    def operate():
        [request] = until(lambda: server.approvals(session_id="t1"))
        server.answer(request, arguments={"text": "edited"}).ok()
        assert entered.wait(30)
        steer = server.control("t1", "steer", note="Be brief.")
        pause = server.control("t1", "pause")
        server.wait_for_session("t1", status="paused")
        release.set()
        server.wait_for_receipt(pause)
        assert len(model.requests) == 1
        server.control("t1", "resume")
        server.wait_for_receipt(steer)
        server.wait_for_session("t1", status="waiting")
        server.wait_for_receipt(server.control("t1", "cancel"))

    call = asyncio.create_task(wrapped.ainvoke({"messages": "Go."}, thread()))
    await asyncio.to_thread(operate)
    with pytest.raises(pilothouse.RunStopped):
        await call

    server.wait_for_session("t1", status="cancelled", agents=["doer"], input_tokens=200)
    assert effects == ["edited"]
    saved = wrapped.get_state(thread()).values["messages"]
    assert texts(saved)[:4] == ["Go.", "", "did edited", "Be brief."]
    assert [message.type for message in saved[4:]] == ["ai", "tool"]
    await wrapped.close()


async def test_the_server_shows_an_interrupted_thread_as_waiting(server):
    graph = StateGraph(MessagesState).add_edge(START, "ask")
    graph.add_node("ask", lambda state: {"messages": interrupt("Which site?")})
    wrapped = pilothouse.wrap(graph.compile(checkpointer=InMemorySaver()))
    pilothouse.observe(wrapped, server_addr=server.addr)

    wrapped.invoke({"messages": "Go."}, thread("t2"))
    server.wait_for_session("t2", status="waiting")
    wrapped.invoke(Command(resume="North."), thread("t2"))
    server.wait_for_session("t2", status="completed")
    await wrapped.close()


def test_the_example(server):
    command = [sys.executable, Path(__file__).parents[3] / "examples" / "langgraph_agent.py"]
    env = os.environ | {"PILOTHOUSE_SERVER": server.addr}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as example:
        try:
            [request] = until(lambda: server.approvals(session_id="order-A7"), 90)
            server.answer(request, arguments={"dollars": 25}).ok()
            output, _ = example.communicate(timeout=30)
        finally:
            example.kill()

    assert "Refunded $25 on order A7." in output
    server.wait_for_session("order-A7", status="completed", tool_calls=1)


async def test_an_observed_graph_inside_a_watch_is_in_its_session_and_under_its_labels(server):
    agent = create_agent(model := scripted("Done.", "Done."))

    async def steered(state):
        await eventually(lambda: len((server.session("around") or {}).get("runs", ())) == 2)
        steer = server.control("around", "steer", note="In French.")
        await asyncio.to_thread(server.wait_for_receipt, steer, "delivered")
        return await agent.ainvoke(state)

    chain = StateGraph(MessagesState).add_node(steered).add_edge(START, "steered").compile()
    first, second = (
        pilothouse.observe(pilothouse.wrap(graph), server_addr=server.addr)
        for graph in (chain, agent)
    )
    labels = {"wording": "B"}
    async with pilothouse.watch("A", session_id="around", labels=labels, server_addr=server.addr):
        await first.ainvoke({"messages": ["Go."]})
        await second.ainvoke({"messages": ["Go."]}, thread("apart"))

    assert sum("In French." in text for text in texts(model.requests[0])) == 1
    for session_id in ("around", "apart"):
        server.wait_for_session(session_id, llm_calls=1, status="completed")
    assert {each["id"] for each in server.sessions(label="wording:B")} == {"around", "apart"}
