"""Scheduling beside LangGraph, with no-op tasks, and what the gate adds to a tool call."""

import asyncio
import compileall
import operator
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from itertools import count, pairwise
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pilothouse
from bench.report import figure

REPEATS = 5
Edges = list[tuple[str, str]]


def chain(size: int) -> tuple[list[str], Edges]:
    ids = [f"t{number}" for number in range(size)]
    return ids, list(pairwise(ids))


def fan_out(size: int) -> tuple[list[str], Edges]:
    return chain(size)[0], []


def ours(ids: list[str], edges: Edges, database: Path | None) -> float:
    """Seconds for a run, from the plan's validation to its outcome."""

    async def agent(task: pilothouse.Task, session: object, tools: object) -> str:
        return ""

    plan = pilothouse.Plan(
        tasks=[pilothouse.Task(task_id) for task_id in ids],
        edges=[pilothouse.TaskEdge(*edge) for edge in edges],
    )

    async def measure() -> float:
        async with pilothouse.wrap(
            agent,
            planner=pilothouse.StaticPlanner(plan),
            executor=pilothouse.ParallelDAGExecutor(),
            sinks=[pilothouse.SQLitePersistenceSink(database)] if database else [],
        ) as runner:
            await runner.run("warm up")
            times = []
            for _ in range(REPEATS):
                start = time.perf_counter()
                outcome = await runner.run("go")
                times.append(time.perf_counter() - start)
                assert outcome.success and len(outcome.session.completed_results) == len(ids)
        return statistics.median(times)

    return asyncio.run(measure())


class State(TypedDict):
    done: Annotated[int, operator.add]


def langgraph(ids: list[str], edges: Edges, database: Path | None) -> float:
    """Seconds for a run by the faster of its sync and async forms, compiling excluded."""
    import sqlite3

    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import START, StateGraph

    def node(state: State) -> State:
        return {"done": 1}

    async def async_node(state: State) -> State:
        return {"done": 1}

    def build(action: Callable[[State], Any], checkpointer: Any) -> Any:
        graph = StateGraph(State)
        for task_id in ids:
            graph.add_node(task_id, action)
        for edge in [*edges, *((START, first) for first in (ids[:1] if edges else ids))]:
            graph.add_edge(*edge)
        return graph.compile(checkpointer=checkpointer)

    threads = count()

    async def measure(invoke: Callable[..., Any]) -> float:
        times = []
        for _ in range(4):
            config = {"recursion_limit": 10**6, "configurable": {"thread_id": str(next(threads))}}
            start = time.perf_counter()
            state = invoke({"done": 0}, config)
            state = await state if asyncio.iscoroutine(state) else state
            times.append(time.perf_counter() - start)
            assert state["done"] == len(ids)
        return statistics.median(times[1:])

    async def both() -> float:
        if database is None:
            sync = await measure(build(node, None).invoke)
            return min(sync, await measure(build(async_node, None).ainvoke))
        with closing(sqlite3.connect(database, check_same_thread=False)) as connection:
            sync = await measure(build(node, SqliteSaver(connection)).invoke)
        async with AsyncSqliteSaver.from_conn_string(f"{database}.async") as saver:
            return min(sync, await measure(build(async_node, saver).ainvoke))

    return asyncio.run(both())


def gated_call_microseconds(calls: int = 20_000) -> float:
    def search(query: str, limit: int = 10) -> str:
        return f"{limit} results for {query}, the first of which is the one that was wanted"

    queries = [f"release notes for version {number * 7919:x}" for number in range(calls)]

    def loop(function: Callable[[str], str]) -> float:
        start = time.perf_counter()
        for query in queries:
            function(query)
        return time.perf_counter() - start

    runner = pilothouse.wrap(lambda prompt: loop(pilothouse.tool(search)))
    gated = statistics.median(runner.run_sync("go").raw for _ in range(REPEATS))
    return (gated - loop(search)) / calls * 1e6


def import_seconds(statement: str) -> float:
    compileall.compile_dir(Path(pilothouse.__file__).parent, quiet=1)
    timed = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", timed]) for _ in range(9))
    return statistics.median(map(float, runs))


def main() -> None:
    figure("import pilothouse", import_seconds("import pilothouse"), "s", at_most=0.15)
    for statement in ("from pilothouse import Client", "from pilothouse import wrap"):
        figure(statement, import_seconds(statement), "s")
    figure("Added to a gated tool call", gated_call_microseconds(), "µs", at_most=100)
    for shape in (chain, fan_out):
        small, large = (ours(*shape(size), None) / size for size in (1000, 10_000))
        name = f"Time per task, {shape.__name__} of 10,000 over that of 1,000"
        figure(name, large / small, "x", at_most=1.5)
    for shape, size in ((chain, 100), (chain, 1000), (fan_out, 1000)):
        for stored in (False, True):
            name = f"{shape.__name__} of {size:,}{', SQLite' * stored}"
            with tempfile.TemporaryDirectory() as folder:
                mine = size / ours(*shape(size), Path(folder, "ours.db") if stored else None)
                figure(f"{name}: Pilothouse", mine, "tasks/s")
                if "--no-peer" in sys.argv:
                    continue
                peer = size / langgraph(*shape(size), Path(folder, "peer.db") if stored else None)
            figure(f"{name}: LangGraph", peer, "tasks/s")
            figure(f"{name}: ratio", mine / peer, "x", at_least=5)


if __name__ == "__main__":
    main()
