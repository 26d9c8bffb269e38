"""What wrapping adds to each model or tool call, in each framework, on a model with no latency.

Bare and wrapped runs come in pairs, in random order, and the figure is the median of the pairs'
differences in CPU time, child processes' included. The wrapped runs record every span, with its
content, and detect drift. Each side has a process of its own, since wrapping changes a framework's
classes. Each framework has a module in `bench/cases`.
"""

import argparse
import asyncio
import multiprocessing
import os
import random
import resource
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from importlib import import_module
from pathlib import Path

import pilothouse
from bench.report import figure
from pilothouse.sinks.base import SpanSink

CASES = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("[!_]*.py"))
#: The target is the larger of these.
ADDED_MS, ADDED_SHARE = 0.3, 0.1
#: How long to measure, by the tool calls in a run. Each run of Claude starts a process.
SECONDS, SECONDS_FOR_CLAUDE = {2: 8, 10: 16, 50: 40}, {2: 40, 10: 70, 50: 180}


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


def wrapped(case, rounds):
    _, agent, options = case.build(rounds)
    runner = pilothouse.wrap(agent, planner=pilothouse.PassthroughPlanner(), sinks=[Spans()])

    async def work():
        outcome = await runner.run("go", **options)
        usage = outcome.session.usage
        if not outcome.success or usage.model_calls + usage.tool_calls != 2 * rounds + 1:
            raise SystemExit(f"It did not make all of its calls: {outcome}, {usage}")

    return work


def bare(case, rounds):
    return case.build(rounds)[0]


def hooked(case, rounds):
    """What the framework itself charges for the hooks that gating needs."""
    return case.with_empty_hooks(rounds)


@contextmanager
def side(make, case, rounds):
    """Gives a function that has one run made, and returns its CPU time."""

    async def serve():
        work = make(case, rounds)
        theirs.send(await cpu_ms(work))
        while theirs.recv():
            theirs.send(await cpu_ms(work))

    def once():
        ours.send(True)
        return ours.recv()

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(serve()))
    process.start()
    theirs.close()
    try:
        ours.recv()  # The first run only warms it up.
        yield once
    finally:
        ours.send(False)
        process.join()


def measure(name, rounds, seconds):
    case, calls = import_module(f"bench.cases.{name}"), 2 * rounds + 1
    makers = [bare, wrapped, *([hooked] if hasattr(case, "with_empty_hooks") else [])]
    times = {make: [] for make in makers}
    with ExitStack() as stack:
        sides = {make: stack.enter_context(side(make, case, rounds)) for make in makers}
        dice, deadline = random.Random(0), time.monotonic() + seconds
        while len(times[bare]) < 6 or time.monotonic() < deadline:
            for make in dice.sample(makers, len(makers)):
                times[make].append(sides[make]() / calls)
    own = times.pop(bare)
    own_ms, label = statistics.median(own), f"{name}, {calls} calls a run"
    figure(f"{label}: its own time per call", own_ms, "ms")
    for make, taken in times.items():
        added = [ms - alone for ms, alone in zip(taken, own, strict=True)]
        what = f"{label}: {make.__name__} adds (±{margin(added):.2g}, {len(added)} pairs)"
        target = round(max(ADDED_MS, ADDED_SHARE * own_ms), 2) if make is wrapped else None
        figure(what, statistics.median(added), "ms", at_most=target)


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
        measure(chosen.only, rounds, seconds)


if __name__ == "__main__":
    main()
