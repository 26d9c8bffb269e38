import subprocess
import sys

import pytest


@pytest.fixture
def run(pytestconfig, tmp_path):
    def run(name, typed="", code=0):
        command = [sys.executable, pytestconfig.rootpath / "examples" / name]
        done = subprocess.run(command, cwd=tmp_path, input=typed, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (code, "")
        return done.stdout.splitlines()

    return run


def test_hello(run):
    kinds = ["run_started", "goal_derived", "plan_submitted"]
    kinds += [*["task_started", "task_completed"] * 3, "run_completed"]
    assert run("hello.py") == [*(f"{n} {kind}" for n, kind in enumerate(kinds)), "Done: Edit it"]


def test_live_steering(run):
    lines = run("live_steering.py")
    assert "Record a demo ['No slides. Show it working.']" in lines
    assert sum(line.endswith(": applied") for line in lines) == 4
    assert lines[-1] == "Cancelled by me: The talk is off."


def test_parallel_plan(run):
    assert run("parallel_plan.py") == ["3 news, 3 papers, 3 forums in 5 invocations"]


def test_approvals(run):
    first, second = run("approvals.py", "y\nn\n")
    assert first.endswith("Sent to ann@example.com.")
    assert second.endswith("delete_account was not run: the terminal said no.")


def test_recovery(run):
    assert run("recovery.py", code=1) == ["download", "convert"]
    assert run("recovery.py") == ["convert", "upload", "success=True"]


def test_tool_loop(run):
    nudge, answer = run("tool_loop.py")
    assert nudge.startswith("[Automatic notice") and "forecast" in nudge
    assert answer == "Take an umbrella. (700 tokens)"
