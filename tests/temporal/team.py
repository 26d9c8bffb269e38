"""An agent that the tests steer through files, and a program that launches it.

Each task writes its steps to `FOLDER/log`, where FOLDER is the request. It waits at a step for as
long as `FOLDER/hold-TASK-STEP` exists.
"""

import asyncio
import os
import sys
from pathlib import Path

import pilothouse
from tests.support.runs import plan


async def step(folder, task, name):
    with Path(folder, "log").open("a") as log:
        print(task, name, os.getpid(), file=log)
    while Path(folder, f"hold-{task}-{name}").exists():
        await asyncio.sleep(0.02)


@pilothouse.tool
async def charge(folder, task):
    await step(folder, task, "charge")


@pilothouse.tool
async def publish(folder, task):
    await step(folder, task, "publish")


async def clerk(task, session, tools):
    folder = session.input
    await step(folder, task.id, "start")
    if task.id.startswith("pay"):
        await charge(folder, task.id)
    if task.id == "post":
        await publish(folder, task.id)
    async with pilothouse.model_call("gpt-4o", input=task.id) as call:
        notes = call.guidance
        await step(folder, task.id, "think")
        call.record("done", input_tokens=10, output_tokens=5)
    return " ".join([*session.inputs(task).values(), task.id, *notes])


if __name__ == "__main__":
    address, server, folder, *chains = sys.argv[1:]
    runner = pilothouse.wrap(
        clerk,
        planner=pilothouse.StaticPlanner(plan(*chains)),
        executor=pilothouse.TemporalExecutor(address, lost_after=3),
        approve="publish",
        budget=pilothouse.Budget(model_calls=3),
    )
    config = pilothouse.ClientConfig(server, mask_patterns=["French"])
    outcome = pilothouse.observe(runner, config=config).run_sync(folder, session_id=folder)
    print("Outcome:", outcome.success, outcome.output)
