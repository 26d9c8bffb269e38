"""What wrapping adds to each model or tool call, in each framework, on a model with no latency.

Bare and wrapped runs take turns, and the figure is the median of the differences in CPU time,
child processes' included. The wrapped runs record every span, with its content, and detect drift.
Each framework has a process of its own, and a module in `bench/cases`.
"""

import argparse
import asyncio
import os
import resource
import statistics
import subprocess
import sys
import time
from importlib import import_module
from pathlib import Path

import pilothouse
from bench.report import figure
from pilothouse.sinks.base import SpanSink

CASES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[!_]*.py"))
#: The target is the larger of these.
ADDED_MS, ADDED_SHARE = 0.3, 0.1


class Spans(SpanSink):
    """Makes the run record its spans. What it costs to send them is in `bench.client`."""

    def write(self, event):
        pass

    def write_span(self, span):
        pass


def cpu_seconds():
    children = resource.getrusage(resource.RUSAGE_CHILDREN)  # Claude's work is mostly its CLI's
    return time.process_time() + children.ru_utime + children.ru_stime


async def cpu_ms(work):
    started = cpu_seconds()
    result = await work
    return (cpu_seconds() - started) * 1000, result


async def measure(name, rounds, seconds):
    case = import_module(f"bench.cases.{name}")
    bare, agent, options = case.build(rounds)
    runner = pilothouse.wrap(agent, planner=pilothouse.PassthroughPlanner(), sinks=[Spans()])
    calls, own, added = 2 * rounds + 1, [], []
    deadline = time.monotonic() + seconds
    while len(own) < 6 or time.monotonic() < deadline:
        alone, _ = await cpu_ms(bare())
        wrapped, outcome = await cpu_ms(runner.run("go", **options))
        usage = outcome.session.usage
        if not outcome.success or usage.model_calls + usage.tool_calls != calls:
            raise SystemExit(f"{name} did not make its {calls} calls: {outcome}, {usage}")
        own.append(alone / calls)
        added.append((wrapped - alone) / calls)
    await runner.close()
    own_ms = statistics.median(own[1:])  # the first pair warms up
    target = round(max(ADDED_MS, ADDED_SHARE * own_ms), 2)
    figure(f"{name}, {calls} calls a run: its own time per call", own_ms, "ms")
    figure(
        f"{name}, {calls} calls a run: added", statistics.median(added[1:]), "ms", at_most=target
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=CASES)
    parser.add_argument("--quick", action="store_true")
    chosen = parser.parse_args()
    if not chosen.only:
        quiet = os.environ | {"LANGSMITH_TRACING": "false", "PYDANTIC_AI_NO_VERSION_CHECK": "1"}
        for name in CASES:
            command = [sys.executable, "-m", "bench.frameworks", "--only", name, *sys.argv[1:]]
            subprocess.run(command, env=quiet, check=True)
        return
    for rounds in [10] if chosen.quick else [2, 10, 50]:
        asyncio.run(measure(chosen.only, rounds, seconds=2 if chosen.quick else 5))


if __name__ == "__main__":
    main()
