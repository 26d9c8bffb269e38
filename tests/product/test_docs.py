"""Every piece of code in the manual runs.

A page's Python blocks run in order, as one program. A page that needs more has a function here,
named after it, and any piece that is still left then fails the test.
"""

import asyncio
import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

import pilothouse
from pilothouse.store.store import Store
from tests.product.pages import Page, pieces
from tests.support.command import pilothouse as command
from tests.support.mock_model import MockModel
from tests.support.server import Server
from tests.support.waiting import until

ROOT = Path(__file__).parents[2]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")])
PASSWORD = "a long password\n"
CHECKED = "--silent --show-error --fail-with-body"
every_page = pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("docs")) as running:
        yield running


@pytest.fixture
def page(path, server, tmp_path, monkeypatch):
    """In an empty folder, with every default leading to something of the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pilothouse.ClientConfig.__init__, "__defaults__", (server.addr,))
    monkeypatch.setenv("PILOTHOUSE_DATA", str(tmp_path / "pilothouse-data"))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
    for name in ("PILOTHOUSE_DB", "PILOTHOUSE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with Page(path, server) as page:
        yield page


@every_page
def test_the_code_runs(page, request):
    name = page.path.parent.name if page.path.parent.parent.name == "examples" else page.path.stem
    if follow := globals().get(f"follow_{name.lower()}"):
        follow(page, request)
    page.all_python()
    assert page.left == [], f"Run these in follow_{name.lower()}."


@every_page
def test_links_lead_somewhere(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text().lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
            assert anchor in anchors, target


@every_page
def test_the_targets_and_extras_that_it_names_exist(path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    text = path.read_text()
    extras = re.findall(r"`([\w-]+)`\s+extra", text) + re.findall(r'install ".*\[(.*)\]"', text)
    assert set(extras) <= set(project["optional-dependencies"])
    for target in set(re.findall(r"(?:`|^)make ([a-z-]+)(?:`|$| +[#A])", text, re.MULTILINE)):
        subprocess.run(["make", "--dry-run", target], cwd=ROOT, check=True, capture_output=True)


def test_no_kind_of_block_is_overlooked():
    text = "```\na\n```\n- b\n  ```bash\n  c\n  ```\n~~~sh\n# d\ne  # f\ng\n~~~\n"
    found = [(piece.language, piece.line, piece.text.strip()) for piece in pieces(text)]
    assert found == [("", 2, "a"), ("bash", 6, "c"), ("sh", 10, "e"), ("sh", 11, "g")]


def completed(page, outcome):
    assert outcome.success, outcome.reason
    return page.server.wait_for_session(outcome.session.id, status="completed")


def follow_readme(page, request):
    page.take("make demo")  # These install packages. test_packaging.py runs the demo.
    page.take("make test")
    names = page.python("my_agent", pilothouse=pilothouse, my_agent=str.upper)
    completed(page, names["outcome"])


def follow_microsite(page, request):
    for _ in range(3):
        page.take("make microsite")  # tests/microsite runs all three.


def follow_architecture(page, request):
    page.take("your process")  # A drawing.


def follow_temporal(page, request):
    for words in ("TemporalExecutor(", "start-dev", "worker", "python team.py", ".outcome("):
        page.take(words)  # tests/temporal/test_setup.py runs this page.


def follow_client(page, request):
    page.python("client.span(")
    until(lambda: page.server.session("s1") and len(page.server.spans("s1")) >= 2)
    assert {"researcher", "search"} <= {span["name"] for span in page.server.spans("s1")}
    runner = page.python("OTLPSink()")["runner"]
    runner.run_sync("hello", session_id="exported")
    asyncio.run(runner.close())
    page.server.wait_for_session("exported")


def follow_insights(page, request):
    run = page.python("run.score", pilothouse=pilothouse)["run"]
    assert page.server.wait_for_session(run.session.id)["labels"]["prompt"] == "B"
    assert json.loads(page.shell("alerts/rules", CHECKED))["rule"]["action"] == "pause"


def follow_server(page, request):
    @pilothouse.tool(approval=True)
    def refund(amount):
        return amount

    async def clerk(prompt):
        amount = await asyncio.to_thread(refund, 300)
        async with pilothouse.model_call("m") as call:
            return amount, call.guidance

    def operator():
        (approval,) = until(page.server.approvals)
        page.swaps["/ID"] = f"/{approval['id']}"
        page.server.wait_for_receipt(json.loads(page.shell("/controls", CHECKED)), "delivered")
        page.shell("/approvals/", CHECKED)

    async def both():
        runner = pilothouse.observe(pilothouse.wrap(clerk))
        return await asyncio.gather(runner.run("go", session_id="s1"), asyncio.to_thread(operator))

    assert asyncio.run(both())[0].raw == (3, ["Use the 2026 figures"])


def follow_telemetry(page, request):
    printed = page.shell("pilothouse connect", "; printenv OTEL_EXPORTER_OTLP_PROTOCOL")
    assert printed.splitlines()[-1] == "http/protobuf"
    Path("log.json").write_text(page.text('"tools"'))
    command("import", "log.json", server=page.server)
    assert "get_balance" in page.server.get("/api/v1/flows/run-7")["diagram"]


def follow_accounts(page, request):
    page.shell("account add", typed=PASSWORD)
    token = re.search(r"pilothouse_\S+", page.shell("token add"))[0]
    server = page.serve("pilothouse serve")
    for headers, status in ({}, 401), ({"Authorization": f"Bearer {token}"}, 200):
        assert server.request("POST", "/v1/traces", {}, headers).status == status


def follow_deploy(page, request):
    page.take("pip install")  # These need the network, and nginx with a certificate.
    page.take("upstream pilothouse")
    Store(Path(os.environ["PILOTHOUSE_DATA"], "pilothouse.db")).close()
    url = request.getfixturevalue("postgres").database(migrated=False)
    variable = re.fullmatch(r"export (\w+)=postgresql://\S+", page.text("export "))[1]
    request.getfixturevalue("monkeypatch").setenv(variable, url)
    page.swaps["0.0.0.0"] = "127.0.0.1"
    page.shell("db copy")
    page.shell("account add", typed=PASSWORD)
    assert page.serve("pilothouse serve").request("GET", "/api/v1/stats").status == 401


def follow_team(page, request):
    Path("examples").symlink_to(ROOT / "examples")
    Path("team.py").write_text("def researcher(prompt):\n    return 'Read.'\n")
    server = page.serve("pilothouse serve")
    launch = page.start("pilothouse run")
    (question,) = until(server.approvals, 60)
    server.answer(question, answer="yes").ok()
    assert "AUTHORS" in launch.finish()

    page.swaps["https://pilothouse.example.com"] = server.url
    page.start("pilothouse worker", "--group writer")
    Path("plan.yaml").write_text(page.text("tasks:"))
    launch = page.run("pilothouse run plan.yaml")
    (approval,) = until(server.approvals, 60)
    server.answer(approval).ok()
    assert launch.finish().endswith("Read.\n")
    page.run("pilothouse account add ada --role admin", PASSWORD).finish()
    assert "pilothouse_" in page.shell("token add")


def follow_relay(page, request):
    from tests.support.a2a_peer import Peers

    page.swaps["http://127.0.0.1:9000"] = page.enter_context(Peers()).url + "/1.0/"
    page.swaps["pilothouse_peer_…"] = json.loads(page.shell('"id": "lead"', CHECKED))["token"]
    page.shell('"id": "writer"', CHECKED)
    assert page.python("RemoteAgent(")["runner"].run_sync("hello").output == "echo: hello"

    page.swaps |= {"http://localhost:4318": page.server.url, " --port 7532": ""}
    assert page.serve("pilothouse relay", "").get("/api/v1/peers")["items"] == []


def follow_frameworks(page, request):
    """Each block is given an ordinary agent of its framework, whose model is on loopback."""
    import agents
    import pydantic_ai
    from claude_agent_sdk import ClaudeSDKClient
    from google.adk.agents import Agent
    from google.adk.apps import App
    from google.adk.integrations.openai import OpenAILlm
    from langchain.agents import create_agent
    from openai import OpenAI

    from tests.conformance.harnesses.claude import options_for

    def refund(order: str) -> str:
        """Pay a customer back."""

    async def show(context, events):
        async for event in events:
            print(event)

    def check(names):
        # Spans travel apart from events, so they may arrive after the run's end.
        assert until(lambda: completed(page, names["outcome"])["llm_calls"] >= 1)
        assert names.pop("outcome").output == model.fallback

    model = page.enter_context(MockModel())
    monkeypatch = request.getfixturevalue("monkeypatch")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    agents.set_tracing_disabled(True)
    page.names["pilothouse"] = pilothouse

    root = Agent(name="root", model=OpenAILlm(model="gpt-4o"))
    check(page.python("root_agent", root_agent=root, App=App))
    graph = create_agent("openai:gpt-4o", [refund])
    check(page.python("astream", graph=graph, state={"messages": "Hello"}))
    options = options_for(model.url, Path.cwd(), tools=["Bash"])
    names = page.python("ClaudeSDKClient", ClaudeSDKClient=ClaudeSDKClient, options=options)
    assert names.pop("outcome").output == model.fallback
    triage = agents.Agent("triage", tools=[agents.function_tool(refund)])
    check(page.python("triage", triage=triage, customer="Ada"))
    planner = pydantic_ai.Agent("openai:gpt-4o", deps_type=str)
    check(page.python("deps=", planner=planner, user="Ada", show=show))
    page.python("instrument(", OpenAI=OpenAI, messages=[{"role": "user", "content": "Hello"}])
    until(lambda: [s for s in page.server.sessions(model="gpt-4o") if s["title"] == "task 17"])
