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
