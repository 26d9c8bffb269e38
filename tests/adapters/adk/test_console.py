"""ADK with the real server: the plugin alone, `observe`, and the example under `adk web`."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
from google.adk.agents import Agent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.tools import AgentTool

import pilothouse
from pilothouse import Client, PassthroughPlanner
from pilothouse.adapters.adk import TelemetryPlugin
from pilothouse.testing import ToolUse
from tests.support.mock_model import instructions
from tests.support.server import Server
from tests.support.waiting import eventually, free_port, until

EXAMPLE = Path(__file__).parents[3] / "examples" / "presentation"
TEAM = {"coordinator", "researcher", "web_developer", "reviewer", "debugger"}

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


async def chat(root, session_id, *plugins):
    async with InMemoryRunner(
        app=App(name="app", root_agent=root, plugins=list(plugins))
    ) as runner:
        return await runner.run_debug("Hello.", session_id=session_id, quiet=True)


def kinds(server, session_id):
    return [span["kind"] for span in server.spans(session_id) if span["kind"] != "other"]


async def test_the_plugin_alone_shows_a_bare_app_once_and_changes_nothing(server, agent, model):
    helper = AgentTool(agent("helper", "Helped."))
    lead = agent("lead", ToolUse("helper", {"request": "Help."}), "Done.", tools=[helper])
    plugins = [TelemetryPlugin(Client(server_addr=server.addr)) for _ in range(2)]
    await chat(lead, "bare", *plugins)

    session = server.wait_for_session("bare", status="completed", llm_calls=3, input_tokens=300)
    assert (session["agents"], session["title"]) == (["lead", "helper"], "Hello.")
    assert session["lanes"] == [
        {"agent": "lead", "parent": None, "kind": "LlmAgent"},
        {"agent": "helper", "parent": "lead", "kind": "LlmAgent"},
    ]
    assert kinds(server, "bare") == ["agent", "llm", "tool", "agent", "llm", "llm"]
    assert [asked.tools for asked in model.requests] == [["helper"], [], ["helper"]]


async def test_an_app_with_the_plugin_can_be_cancelled(server, agent):
    async def wait() -> str:
        """Wait."""
        await asyncio.sleep(60)

    lead = agent("lead", ToolUse("wait"), tools=[wait])
    turn = asyncio.create_task(chat(lead, "stop", TelemetryPlugin(Client(server_addr=server.addr))))
    await eventually(lambda: (server.session("stop") or {}).get("tool_calls"))
    control = server.control("stop", "cancel")

    assert (await turn)[-1].error_code == "CANCELLED"
    server.wait_for_session("stop", status="cancelled")
    server.wait_for_receipt(control)


@pytest.mark.parametrize("observed", [None, True, False])
async def test_a_wrapped_agent_and_the_plugin_record_once(server, agent, observed):
    wrapped = pilothouse.wrap(agent("lead", "Hi."), planner=PassthroughPlanner())
    if observed is not None:
        pilothouse.observe(wrapped, server_addr=server.addr, install_adk_telemetry=observed)
    await chat(
        wrapped, name := f"both-{observed}", TelemetryPlugin(Client(server_addr=server.addr))
    )
    await wrapped.close()

    server.wait_for_session(name, status="completed")
    assert kinds(server, name) == ["agent", "llm"]


async def test_without_adk_telemetry_there_are_no_spans_but_approvals_hold(server, agent):
    sent = []

    def send() -> None:
        """Send."""
        sent.append(True)

    lead = agent("lead", ToolUse("send"), "Over.", tools=[send])
    wrapped = pilothouse.wrap(lead, planner=PassthroughPlanner(), approve="send")
    pilothouse.observe(wrapped, server_addr=server.addr, install_adk_telemetry=False)
    run = asyncio.create_task(wrapped.run("Go.", session_id="quiet"))
    [approval] = await eventually(server.approvals)
    server.answer(approval, "reject").ok()

    assert ((await run).success, sent) == (True, [])
    await wrapped.close()
    server.wait_for_session("quiet", status="completed", span_count=0)


async def test_a_model_named_for_litellm(server, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model.script("", '{"goals": ["A summary"]}', '{"tasks": [{"id": "a", "title": "Sum up"}]}')
    model.script("researcher", ToolUse("report_task_progress", {"fraction": 1}), "In short: yes.")
    root = Agent(
        name="researcher", model="openai/gpt-4o-mini", instruction=instructions("researcher")
    )
    async with pilothouse.observe(pilothouse.wrap(root), server_addr=server.addr) as runner:
        outcome = await runner.run("Summarise it.")

    assert (outcome.success, outcome.output) == (True, "In short: yes.")
    assert outcome.session.task_progress == {"a": 1}
    session = server.wait_for_session(outcome.session.id, llm_calls=4, output_tokens=40)
    assert session["cost_usd"] == pytest.approx(4 * (100 * 0.15 + 10 * 0.6) / 1e6)


class Web:
    """A user of `adk web`."""

    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def open(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        return urlopen(Request(self.url + path, data, {"Content-Type": "application/json"}))

    def apps(self):
        with suppress(OSError):
            return json.load(self.open("/list-apps"))

    def session(self, app, body=None):
        return json.load(self.open(f"/apps/{app}/users/u/sessions/{app}", body))

    def say(self, app, text):
        message = {"role": "user", "parts": [{"text": text}]}
        body = {"appName": app, "userId": "u", "sessionId": app, "newMessage": message}
        with self.open("/run_sse", body) as lines:
            yield from (json.loads(line[6:]) for line in lines if line.startswith(b"data: "))


@pytest.fixture
def web(server):
    port = free_port()
    env = os.environ | {"PILOTHOUSE_SERVER": server.addr, "PRESENTATION_MODEL": ""}
    command = [sys.executable, EXAMPLE / "demo.py", "--adk-port", str(port)]
    with subprocess.Popen(command, env=env | {"PRESENTATION_SECONDS": "0.4"}) as demo:
        try:
            until(Web(port).apps, 90)
            yield Web(port)
        finally:
            demo.terminate()


def test_both_variants_of_the_example_under_adk_web(server, web):
    def use(app):
        web.session(app, {"tier": "gold"})
        events = web.say(app, "Make a presentation about waffles")
        assert next(events)["content"]["parts"][0]["functionCall"]["name"] == "researcher"
        server.wait_for_session(app, status="running")  # the event came before the run's end
        server.wait_for_receipt(server.control(app, "pause"))
        steer = server.control(app, "steer", note="Mention Belgium.", agent="coordinator")
        server.control(app, "resume")
        assert "deck on waffles" in list(events)[-1]["content"]["parts"][0]["text"]
        server.wait_for_receipt(steer)
        assert set(server.wait_for_session(app, status="completed")["agents"]) == TEAM

        events = web.say(app, "Now one about tea")
        next(events)
        server.wait_for_session(app, status="running")
        server.wait_for_receipt(server.control(app, "cancel"))
        assert list(events)[-1]["errorCode"] == "CANCELLED"
        stored = web.session(app)
        assert (stored["state"]["tier"], len(stored["state"]["slides"])) == ("gold", 3)
        said = [json.dumps(e["content"]) for e in stored["events"] if e["author"] == "user"]
        assert ["Belgium" in words for words in said] == [False, True, False]
        assert "reviewer" in web.open(f"/dev/apps/{app}/graph").read().decode()

    assert web.apps() == ["presentation_agent", "presentation_agent_orchestrated"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(use, web.apps()))


async def test_the_example_runs_offline(server, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("PILOTHOUSE_SERVER", server.addr)
    from presentation_agent import agent as observed
    from presentation_agent_orchestrated import agent as orchestrated

    outcome = await orchestrated.build_runner(mock=True).run("A talk about owls")
    assert outcome.success
    assert list(outcome.session.completed_outputs) == ["research", "build", "review", "mend"]
    async with observed.build_runner(mock=True) as runner:
        events = await runner.run_debug("A talk about owls", quiet=True)
    assert events[-1].content.parts[0].text == outcome.output
