"""What wrapping adds to each model or tool call, in each framework, on a model with no latency.

Bare and wrapped runs come in pairs, in random order, and the figure is the median of the pairs'
differences in CPU time, child processes' included. The wrapped runs record every span, with its
content, and detect drift. Each framework has a process of its own, and a module in
`bench/cases`.
"""

import argparse
import asyncio
import os
import random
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
#: How long to measure, by the tool calls in a run. Each run of Claude starts a process.
SECONDS, SECONDS_FOR_CLAUDE = {2: 4, 10: 4, 50: 10}, {2: 15, 10: 35, 50: 60}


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
    await work()
    await asyncio.sleep(0)  # what it has left on the loop is its own cost, not the next run's
    return (cpu_seconds() - started) * 1000


def margin(samples):
    """Half the width of the median's 95% confidence interval."""
    ordered, middle = sorted(samples), len(samples) // 2
    reach = min(round(0.98 * len(samples) ** 0.5), middle - 1)
    return (ordered[middle + reach] - ordered[middle - reach]) / 2


async def measure(name, rounds, seconds):
    case = import_module(f"bench.cases.{name}")
    bare, agent, options = case.build(rounds)
    runner = pilothouse.wrap(agent, planner=pilothouse.PassthroughPlanner(), sinks=[Spans()])
    calls, own, added = 2 * rounds + 1, [], []

    async def wrapped():
        outcome = await runner.run("go", **options)
        usage = outcome.session.usage
        if not outcome.success or usage.model_calls + usage.tool_calls != calls:
            raise SystemExit(f"{name} did not make its {calls} calls: {outcome}, {usage}")

    await bare()
    await wrapped()
    dice, deadline = random.Random(0), time.monotonic() + seconds
    while len(own) < 6 or time.monotonic() < deadline:
        # In a fixed order, the garbage collector falls into step with one side.
        taken = {work: await cpu_ms(work) / calls for work in dice.sample([bare, wrapped], 2)}
        own.append(taken[bare])
        added.append(taken[wrapped] - taken[bare])
    await runner.close()
    own_ms, label = statistics.median(own), f"{name}, {calls} calls a run"
    target = round(max(ADDED_MS, ADDED_SHARE * own_ms), 2)
    figure(f"{label}: its own time per call", own_ms, "ms")
    label += f": added (±{margin(added):.2g}, {len(added)} pairs)"
    figure(label, statistics.median(added), "ms", at_most=target)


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
    sizes = SECONDS_FOR_CLAUDE if chosen.only == "claude" else SECONDS
    for rounds, seconds in ({10: 2} if chosen.quick else sizes).items():
        asyncio.run(measure(chosen.only, rounds, seconds))


if __name__ == "__main__":
    main()
