import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.command import command_line
from tests.support.waiting import until

AGENTS = Path(__file__).with_name("agents.py")


def launch(server, prompt="", **order):
    return server.post("/api/v1/launches", {"prompt": prompt, **order})


def task(id, description="", **fields):
    return {"id": id, "description": description, **fields}


def ended(server, launched, status="completed"):
    """Its run, once that has ended."""

    def over():
        runs = server.session(launched["session_id"])["runs"]
        return next((r for r in runs if r["id"] == launched["run_id"] and r["ended_ms"]), None)

    run = until(over, 60)
    assert run["status"] == status, run["reason"]
    return run


def agents(server):
    return server.get("/api/v1/agents")["items"]


def queue(server):
    return server.get("/api/v1/queue")["items"]


def request_of(server, launched):
    return until(lambda: server.approvals(session_id=launched["session_id"]))[0]


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


@contextmanager
def worker(server, *options, agent="clerk"):
    """`pilothouse worker`, once it is on call."""
    line = command_line("worker", f"{AGENTS}:{agent}", "--server", server.addr, *options)
    with subprocess.Popen(line) as process:
        try:
            place = f"process {process.pid}"
            until(lambda: any(each["place"].endswith(place) for each in agents(server)), 60)
            yield process
        finally:
            process.kill()
