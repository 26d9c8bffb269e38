"""Fetch three sources, two at a time and with a retry, then combine their outputs."""

import asyncio

import pilothouse
from pilothouse import Plan, Session, Task, TaskEdge

SOURCES = ["news", "papers", "forums"]
PLAN = Plan(
    tasks=[*(Task(name, f"Fetch {name}", timeout=5, retries=1) for name in SOURCES), Task("sum")],
    edges=[TaskEdge(name, "sum") for name in SOURCES],
)


async def agent(task: Task, session: Session, tools: object) -> str:
    if task.id == "sum":
        return ", ".join(session.inputs(task).values())
    await asyncio.sleep(0.1)
    if task.id == "papers" and not session.retries[task.id]:
        raise ConnectionError("the first try fails")
    return f"3 {task.id}"


runner = pilothouse.wrap(
    agent,
    planner=pilothouse.StaticPlanner(PLAN),
    executor=pilothouse.ParallelDAGExecutor(max_concurrency=2),
)
outcome = runner.run_sync("What is new?")
print(f"{outcome.output} in {outcome.session.invocations} invocations")
