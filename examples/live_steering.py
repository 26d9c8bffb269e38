"""Pause a run, steer it so that the planner revises what is left, then cancel it."""

import asyncio

import pilothouse
from pilothouse import ControlChannel, ControlKind, ControlMessage, Session, Task
from pilothouse.testing import ScriptedModel

planner_model = ScriptedModel(
    '{"tasks": [{"id": "outline", "title": "Outline the talk"},'
    ' {"id": "slides", "title": "Make 40 slides", "depends_on": ["outline"]}]}',
    '{"tasks": [{"id": "demo", "title": "Record a demo", "depends_on": ["outline"]}]}',
)


async def main() -> None:
    channel = ControlChannel()
    started: asyncio.Queue[str] = asyncio.Queue()

    async def speaker(task: Task, session: Session, tools: object) -> None:
        async with pilothouse.model_call("scripted") as call:
            print(f"{task.title} {call.guidance}")
            started.put_nowait(task.id)
            await asyncio.sleep(0.2)

    async def send(kind: ControlKind, note: str = "") -> None:
        receipt = await channel.send(ControlMessage(kind, note=note, author="me"))
        await receipt.settled()
        print(f"{kind}: {receipt.state}")

    runner = pilothouse.wrap(speaker, planner=pilothouse.LLMPlanner(planner_model), control=channel)
    running = asyncio.create_task(runner.run("Prepare a talk"))
    await started.get()
    await send(ControlKind.PAUSE)
    await send(ControlKind.STEER, "No slides. Show it working.")
    await send(ControlKind.RESUME)
    await started.get()
    await send(ControlKind.CANCEL, "The talk is off.")
    print((await running).reason)


asyncio.run(main())
