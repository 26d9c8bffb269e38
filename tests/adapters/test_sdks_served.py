"""The SDK adapters and their examples, controlled through a real server."""

import asyncio
import os
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from pilothouse import StopCause, observe, wrap
from tests.conformance.harness import Spec
from tests.support.mock_model import MockModel
from tests.support.server import Server
from tests.support.waiting import eventually, until

EXAMPLES = Path(__file__).parents[2] / "examples"
CASES = {
    "openai_agents_desk": (
        {"dollars": 40},
        "Refunded $40 on order A-17.\nI have looked into order A-17.\n",
        ["triage", "billing"],
    ),
    "pydantic_ai_trip": (
        {"nights": 2},
        "Booked 2 nights for Ada.\nTrip(city='Lisbon', nights=3)\n",
        ["planner", "forecaster"],
    ),
    "own_loop": ({"name": "older"}, "Deleted older.\n", ["tidy"]),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.mark.parametrize("example", CASES)
def test_an_example_is_steered_and_approved_over_http(server, example):
    edit, printed, lanes = CASES[example]
    command, env = [sys.executable, EXAMPLES / f"{example}.py"], {"PILOTHOUSE_SERVER": server.addr}
    with subprocess.Popen(command, env=os.environ | env, stdout=subprocess.PIPE, text=True) as run:
        try:
            [request] = until(lambda: run.poll() is not None or server.approvals(), 90)
            session_id = request["session_id"]
            steer = server.control(session_id, "steer", note="Be brief.", agent=request["agent"])
            server.wait_for_receipt(steer, "delivered")
            server.answer(request, arguments=edit).ok()
            assert run.communicate(timeout=60)[0] == printed
        finally:
            run.kill()

    server.wait_for_session(session_id, status="completed", agents=lanes)
    server.wait_for_receipt(steer)
    spans = [span for span in server.spans(session_id) if span["agent"] == request["agent"]]
    last = [span for span in spans if span["kind"] == "llm"][-1]
    content = server.span(session_id, last["span_id"])["content"]
    shown = [(m["role"], part["type"]) for m in content["input"] for part in m["parts"]]
    assert shown[-2:] == [("tool", "tool_result"), ("user", "text")]
    assert ("assistant", "tool_call") in shown
    assert (content["guidance"], content["output"][0]["role"]) == (["Be brief."], "assistant")


@pytest.mark.parametrize("framework", ["openai_agents", "pydantic_ai", "anthropic_loop"])
async def test_a_nested_agent_is_paused_and_cancelled_over_http(server, tmp_path, framework):
    pauses = []

    async def act(text: str) -> str:
        """Do one thing."""
        pauses.append(await asyncio.to_thread(server.control, framework, "pause"))
        await asyncio.to_thread(server.wait_for_session, framework, status="paused")
        return "did it"

    def once_known(asked):
        server.wait_for_session(framework, status="running")
        return harness.use("act", "one")

    with MockModel() as model:
        kind = import_module(f"tests.conformance.harnesses.{framework}").Harness
        harness = kind(model.url, tmp_path)
        model.script("lead", harness.delegate("helper", "Help."))
        model.script("helper", once_known)
        agent = harness.build(Spec("lead", children=[Spec("helper", tools=[act])]))
        async with observe(wrap(agent), server_addr=server.addr) as runner:
            run = asyncio.create_task(runner.run("Go.", session_id=framework))
            await eventually(lambda: pauses and server.receipt(pauses[0])["state"] == "applied")
            server.control(framework, "cancel")
            assert (await run).cause is StopCause.CANCELLED
        await harness.close()

    totals = {"llm_calls": 2, "input_tokens": 200, "agents": ["lead", "helper"]}
    server.wait_for_session(framework, status="cancelled", **totals)
    assert len(model.requests) == 2
