"""Run this twice: the first run crashes half way, and the second carries on from there."""

import asyncio
import os
from pathlib import Path

import pilothouse
from pilothouse import Plan, Session, Task, TaskEdge

JOURNAL = Path("runs/recovery.jsonl")
PLAN = Plan(
    tasks=[Task("download"), Task("convert"), Task("upload")],
    edges=[TaskEdge("download", "convert"), TaskEdge("convert", "upload")],
)
resuming = JOURNAL.exists()


async def agent(task: Task, session: Session, tools: object) -> None:
    print(task.id, flush=True)
    if task.id == "convert" and not resuming:
        os._exit(1)


async def main() -> None:
    sinks = [pilothouse.JSONLPersistenceSink(JOURNAL)]
    async with pilothouse.wrap(
        agent, planner=pilothouse.StaticPlanner(PLAN), sinks=sinks
    ) as runner:
        outcome = await (runner.resume(JOURNAL) if resuming else runner.run("Publish the video"))
    print(f"success={outcome.success}")


asyncio.run(main())
