"""How a plan on Temporal scales with its workers, and what Temporal adds to each task.

Needs `temporal` on PATH. The dev server, the workers and the launcher all share this machine.
`--long` runs one very long plan instead.
"""

import asyncio
import sys
import time
from contextlib import ExitStack

import psutil

import pilothouse
from bench.report import figure
from tests.support.temporal import Temporal

#: One workflow could hold 2,000 open activities, or 51,200 events.
LONG = 2500 if "--quick" in sys.argv else 10_000
TASKS = 40 if "--quick" in sys.argv else 200
SECONDS = 0.1


async def nap(task, session, tools):
    await asyncio.sleep(SECONDS)


async def idle(task, session, tools):
    pass


async def run(address: str, count: int, agent=nap) -> float:
    plan = pilothouse.Plan(tasks=[pilothouse.Task(f"t{number}") for number in range(count)])
    executor = pilothouse.TemporalExecutor(address)
    started = time.perf_counter()
    outcome = await pilothouse.run(
        agent, "go", planner=pilothouse.StaticPlanner(plan), executor=executor
    )
    assert outcome.success, outcome.reason
    if again := outcome.session.invocations - count:
        figure("Tasks started again, since a process seemed lost", again, "tasks", at_most=0)
    return time.perf_counter() - started


def cpu_seconds() -> float:
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:2]) for each in (own, *own.children()))


def measure(count: int) -> float:
    with Temporal() as temporal, ExitStack() as stack:
        options = "bench.temporal:nap", "--slots", 1
        workers = [stack.enter_context(temporal.worker(*options)) for _ in range(count)]
        for worker in workers:
            worker.wait_for("On call")
        asyncio.run(run(temporal.address, 4 * count))  # to warm up
        before = cpu_seconds()
        seconds = asyncio.run(run(temporal.address, TASKS))
        cpu = cpu_seconds() - before
    label = f"{TASKS} tasks of 100 ms, {count} worker{'s' * (count > 1)} of one slot"
    figure(label, seconds, "s")
    figure(
        "  a slot's time for each task, beyond the work",
        (seconds * count / TASKS - SECONDS) * 1000,
        "ms",
    )
    figure("  CPU for each task, in all processes", cpu / TASKS * 1000, "ms")
    return seconds


def long_plan() -> None:
    with Temporal() as temporal, temporal.worker("bench.temporal:idle", "--slots", 20) as worker:
        worker.wait_for("On call")
        seconds = asyncio.run(run(temporal.address, LONG, idle))
    figure(f"A plan of {LONG:,} empty tasks, one worker of 20 slots", LONG / seconds, "tasks/s")


if __name__ == "__main__":
    if "--long" in sys.argv:
        long_plan()
    else:
        one, four = measure(1), measure(4)
        figure("Four workers against one", one / four, "x", at_least=3)
