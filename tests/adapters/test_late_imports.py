"""A framework that is first imported inside the agent, long after `wrap`, is gated."""

import subprocess
import sys

import pytest

from pilothouse.testing import ToolUse
from tests.support.mock_model import MockModel

PROGRAM = """
import sys
from importlib import import_module
import pilothouse

def act(text: str) -> str:
    "Act."
    print("ran")
    return text

async def agent(prompt):
    assert not {"agents", "google.adk", "langchain_core", "pydantic_ai"} & sys.modules.keys()
    from tests.conformance.harness import Spec
    harness = import_module("tests.conformance.harnesses." + sys.argv[1]).Harness(sys.argv[2], None)
    return await harness.run_bare(harness.build(Spec("lead", [act])), prompt)

outcome = pilothouse.wrap(agent, approve="act").run_sync("Go.")
print(outcome.output or outcome.reason, outcome.session.usage.model_calls)
"""


@pytest.mark.parametrize("framework", ["adk", "langgraph", "openai_agents", "pydantic_ai"])
def test_a_late_import_is_gated(framework, pytestconfig):
    with MockModel() as model:
        model.script("lead", ToolUse("act", {"text": "a"}), "Done.")
        command = [sys.executable, "-c", PROGRAM, framework, model.url]
        done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)

    assert done.stdout == "Done. 2\n", done.stderr
    assert "will not be watched" not in done.stderr


CHANGED = """
import pilothouse
from langchain_core.tools import BaseTool
del BaseTool._filter_injected_args
print(pilothouse.wrap(str.upper).run_sync("go").output)
print(pilothouse.wrap(str.upper, approve="act").run_sync("go").reason)
"""


def test_a_framework_that_has_lost_a_seam_stops_a_run_with_limits():
    done = subprocess.run([sys.executable, "-c", CHANGED], capture_output=True, text=True)

    assert done.stdout.startswith("GO\nApprovals and budgets can't be enforced."), done.stderr
    assert "has no BaseTool._filter_injected_args" in done.stdout


AT_ONCE = """
import asyncio, sys, threading
import pilothouse
from tests.conformance.harness import Spec
lazy from tests.conformance.harnesses.openai_agents import Harness as OpenAIAgents
lazy from tests.conformance.harnesses.pydantic_ai import Harness as PydanticAI

halfway, overtaken = threading.Event(), threading.Event()

def linger(event, arguments):
    if event == "import" and "pydantic_ai.agent" in sys.modules and not halfway.is_set():
        halfway.set()
        print(overtaken.wait(30))

def act(text: str) -> str:
    "Act."
    print("ran")
    return text

def ask(name, kind):
    harness = kind(sys.argv[1], None)
    return asyncio.run(harness.run_bare(harness.build(Spec(name, [act])), "Go."))

def overtake():
    halfway.wait()
    kind = OpenAIAgents
    overtaken.set()
    return ask("b", kind)

async def agent(prompt):
    slow = asyncio.to_thread(lambda: ask("a", PydanticAI))
    return await asyncio.gather(slow, asyncio.to_thread(overtake))

import openai
sys.addaudithook(linger)
outcome = pilothouse.wrap(agent, approve="act").run_sync("Go.")
print(outcome.output or outcome.reason, outcome.session.usage.model_calls)
"""


def test_frameworks_that_two_threads_import_at_once_are_gated(pytestconfig):
    with MockModel() as model:
        for name in "ab":
            model.script(name, ToolUse("act", {"text": "a"}), name)
        command = [sys.executable, "-c", AT_ONCE, model.url]
        done = subprocess.run(command, capture_output=True, text=True, cwd=pytestconfig.rootpath)

    assert done.stdout == 'True\n["a","b"] 4\n', done.stderr
    assert "will not be watched" not in done.stderr


TANGLED = """
import asyncio, sys, threading
import pilothouse

halfway, blocked = threading.Event(), threading.Event()

def linger(event, arguments):
    if event == "import" and "langgraph.pregel" in sys.modules and not halfway.is_set():
        halfway.set()
        blocked.wait(30)
    elif event == "import" and arguments[0] == "langgraph.prebuilt.chat_agent_executor":
        blocked.set()

def overtake():
    halfway.wait()
    import langgraph.prebuilt

async def agent(prompt):
    slow = asyncio.to_thread(__import__, "langgraph.graph")
    await asyncio.gather(slow, asyncio.to_thread(overtake))

sys.addaudithook(linger)
print(pilothouse.wrap(agent, approve="act").run_sync("Go.").reason)
"""


def test_a_framework_that_threads_are_tangled_in_stops_a_run_with_limits_and_says_why():
    done = subprocess.run([sys.executable, "-c", TANGLED], capture_output=True, text=True)

    assert done.stdout.startswith("Approvals and budgets can't be enforced."), done.stderr
    assert "Several threads were importing parts of it at once" in done.stdout


BORROWED = """
import asyncio, sys, threading
import pilothouse

halfway, called = threading.Event(), threading.Event()

def linger(event, arguments):
    if event == "import" and arguments[0] == "langgraph.prebuilt.tool_validator":
        halfway.set()
        called.wait(30)

def borrow():
    assert halfway.wait(30)
    try:
        from langchain_core.tools import tool
        return tool("act", description="Act.")(lambda text: "ran").invoke({"text": "a"})
    finally:
        called.set()

async def agent(prompt):
    slow = asyncio.to_thread(__import__, "langgraph.prebuilt")
    return (await asyncio.gather(slow, asyncio.to_thread(borrow)))[1]

sys.addaudithook(linger)
outcome = pilothouse.wrap(agent, approve="act").run_sync("Go.")
print(outcome.output or outcome.reason)
"""


def test_a_framework_is_gated_while_the_one_that_imported_it_is_still_loading():
    done = subprocess.run([sys.executable, "-c", BORROWED], capture_output=True, text=True)

    assert "ToolRejected: act was not run" in done.stdout, done.stderr
