"""How CPU time grows with the job: each feature at a usual size, and at ten times that.

The time is the server's, with all that follows behind ingest, or this process's for the library.
"""

import argparse
import asyncio
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from opentelemetry.proto.trace.v1.trace_pb2 import Span
from websockets.sync.client import connect

import pilothouse
from bench import processes
from bench.flow import send, tool_calls
from bench.processes import Running
from bench.report import figure
from tests.console.sessions import step
from tests.support.traces import request

TARGET = 15
_MORE = 20
_TRICKLE = f"{_MORE} more, live"
_PROTOBUF = "application/x-protobuf"
_IDLE = "/api/v1/insights?since=2000-01-01&until=2000-01-02"

Payload = dict[str, Any]


class Trial:
    """One shape at one size, in a session of its own."""

    def __init__(self, server: Running, name: str, size: int) -> None:
        self.server, self.size, self.session = server, size, f"{name}-{size}"
        self.path = f"/api/v1/sessions/{self.session}"
        self.seconds: dict[str, float] = {}

    @contextmanager
    def timing(self, name: str, clock: Callable[[], float] | None = None) -> Generator[None]:
        clock = clock or self._server_clock
        began = clock()
        yield
        self.seconds[name] = clock() - began

    def _server_clock(self) -> float:
        if sys.platform == "linux":  # A process's own CPU clock. `psutil` counts in hundredths.
            return time.clock_gettime(~self.server.process.pid << 3 | 2)
        return self.server.cpu_seconds()

    def settle(self) -> None:
        """Wait for search, drift detection and the roll-ups."""
        while self.server.json("/api/v1/stats")["backlog"] or self.server.json(_IDLE)["behind"]:
            time.sleep(0.5)

    def read(self, *routes: str) -> None:
        """Every page of each. One that ends in ! is timed again too, as the console polls it."""
        for route in routes:
            name, rest = route.rstrip("!").rpartition("/")[2] or "detail", route.rstrip("!")
            for part in (name, f"{name} again") if route.endswith("!") else (name,):
                with self.timing(part):
                    self._pages(rest if rest.startswith("/") else f"{self.path}/{rest}".rstrip("/"))

    def _pages(self, path: str) -> None:
        reply = self.server.fetch(path)
        while b'"next_cursor":"' in reply:
            reply = self.server.fetch(f"{path}?cursor={json.loads(reply)['next_cursor']}")

    def store(self, spans: Iterable[Span], batch: int = 512) -> None:
        with self.timing("store"):
            send(self.server, spans, self.size, batch)
            self.settle()

    def lines(self, runs: Iterable[Iterable[Payload]]) -> Iterator[bytes]:
        for number, run in enumerate(runs):
            about = {"sessionId": self.session, "runId": f"{self.session}.{number}"}
            for at, event in enumerate([{"runStarted": {}}, *run, {"runCompleted": {}}]):
                place = {"sequence": at, "timeUnixNano": time.time_ns()}
                yield json.dumps({"event": event | about | place}).encode()

    def store_runs(self, runs: Iterable[Iterable[Payload]], batch: int = 2000) -> None:
        lines = self.lines(runs)
        with self.timing("store"):
            for some in itertools.batched(lines, batch, strict=False):
                assert not self.server.json("/api/v1/import", b"\n".join(some))["rejected"]
            self.settle()

    def trickle(self, path: str, bodies: Iterable[bytes], content_type: str) -> None:
        """A few more records under a viewer, one at a time. The job is the same at any size."""
        address = f"ws://{self.server.addr}/api/v1/live?session={self.session}"
        with connect(address, max_size=None, proxy=None) as viewer:
            viewer.recv()
            with self.timing(_TRICKLE):
                for body in itertools.islice(bodies, _MORE):
                    self.server.fetch(path, body, **{"Content-Type": content_type})
                    while not json.loads(viewer.recv())["session"]:
                        pass
                    time.sleep(0.1)


def _tasks(count: int) -> Iterator[Payload]:
    yield {"planSubmitted": {"plan": {"tasks": [{"id": f"t{n}"} for n in range(count)]}}}
    for number in range(count):
        yield {"taskStarted": {"taskId": f"t{number}"}}
        yield {"usageRecorded": {"inputTokens": 100}}
        yield {"taskCompleted": {"taskId": f"t{number}", "summary": "Done."}}


def deep_trace(trial: Trial) -> None:
    size, session = trial.size, trial.session
    trial.store(step(session, n, "ls", n, 2 * size - n, parent=n - 1) for n in range(size, 0, -1))
    trial.read("timeline", "graph", "sequence", "log", "export")


def _apart(span: Span) -> Span:
    span.trace_id = span.trace_id[:8] + span.span_id
    return span


def many_traces(trial: Trial) -> None:
    trial.store(map(_apart, tool_calls(trial.session)))
    trial.read("timeline", "interventions", "findings", "notes")


def many_agents(trial: Trial) -> None:
    lane = partial(step, trial.session, kind="agent")
    spans = (lane(n, "turn", n, n + 1, parent=n // 3, agent=f"a{n}") for n in itertools.count(1))
    trial.store(spans, batch=4)
    trial.read("", "graph", "sequence")


def live_trace(trial: Trial) -> None:
    spans = tool_calls(trial.session)
    trial.store(itertools.chain([step(trial.session, 2**40, "run", 0, None, kind="agent")], spans))
    trial.trickle("/v1/traces", map(request, spans), _PROTOBUF)


def labelled_turns(trial: Trial) -> None:
    def turn(span: Span) -> bytes:
        return request(_apart(span), resource={"turn": span.span_id.hex()})

    turns = map(turn, tool_calls(trial.session))
    for _ in range(trial.size // 50):  # Requests that are put end to end make one.
        body = b"".join(itertools.islice(turns, 50))
        trial.server.fetch("/v1/traces", body, **{"Content-Type": _PROTOBUF})
    trial.settle()
    trial.trickle("/v1/traces", turns, _PROTOBUF)


def many_runs(trial: Trial) -> None:
    trial.store_runs(_tasks(3) for _ in range(trial.size))
    trial.read("!", "interventions!", "findings", "runs", "events")


def long_plan(trial: Trial) -> None:
    trial.store_runs([_tasks(trial.size)])
    trial.read("!", f"runs/{trial.session}.0/plan", "events", "findings", "export")


def live_plan(trial: Trial) -> None:
    lines = trial.lines([_tasks(trial.size)])
    trial.server.fetch("/api/v1/import", b"\n".join(itertools.islice(lines, trial.size)))
    trial.settle()
    trial.trickle("/api/v1/import", lines, "application/x-ndjson")


def many_approvals(trial: Trial) -> None:
    def asked() -> Iterator[Payload]:
        for name in (f"{trial.session}:{number}" for number in range(trial.size)):
            yield {"approvalRequested": {"id": name, "kind": "tool", "arguments": "{}"}}
            yield {"approvalResolved": {"id": name, "decision": "approved"}}

    trial.store_runs([asked()], batch=8)
    trial.read("interventions")


def long_queue(trial: Trial) -> None:
    with trial.timing("launch"):
        for _ in range(trial.size):
            trial.server.fetch("/api/v1/launches", {"prompt": "Wait.", "assignee": "nobody"})
    trial.read("/api/v1/queue")


def long_journal(trial: Trial) -> None:
    async def agent(task: object, session: object, tools: object) -> str:
        return "Done."

    plan = pilothouse.Plan(tasks=[pilothouse.Task(f"t{number}") for number in range(trial.size)])
    with tempfile.TemporaryDirectory() as folder:
        sink = pilothouse.JSONLPersistenceSink(path := Path(folder, "log.jsonl"))
        runner = pilothouse.wrap(agent, planner=pilothouse.StaticPlanner(plan), sinks=[sink])
        with trial.timing("run", time.process_time):
            assert runner.run_sync("Go.").success
        with trial.timing("resume", time.process_time):
            assert asyncio.run(runner.resume(path)).success


SHAPES = {
    long_journal: 1000,
    deep_trace: 1000,
    many_traces: 500,
    many_agents: 100,
    many_runs: 150,
    long_plan: 500,
    many_approvals: 200,
    live_plan: 500,
    live_trace: 3000,
    labelled_turns: 300,
    long_queue: 50,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=", ".join(shape.__name__ for shape in SHAPES))
    named = parser.parse_args().shapes
    with processes.pilothouse() as server:
        for shape, size in SHAPES.items():
            if named and shape.__name__ not in named:
                continue
            small, large = (Trial(server, shape.__name__, n) for n in (size, 10 * size))
            shape(small)
            shape(large)
            for part, usual in small.seconds.items():
                what, tenfold = shape.__name__.replace("_", " "), large.seconds[part]
                times = f"{usual * 1000:,.0f} ms at {size:,}, then {tenfold * 1000:,.0f}"
                target = TARGET / 10 if part == _TRICKLE else TARGET
                figure(f"{what}, {part}: {times}", tenfold / usual, "x", at_most=target)


if __name__ == "__main__":
    main()
