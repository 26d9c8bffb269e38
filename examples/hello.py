"""A plan of three tasks, a function as the agent, and the events that come of it."""

import asyncio

from pilothouse import InMemorySink, Plan, Session, StaticPlanner, Task, TaskEdge, wrap

PLAN = Plan(
    tasks=[Task("look", "Look around"), Task("draft", "Write a draft"), Task("edit", "Edit it")],
    edges=[TaskEdge("look", "draft"), TaskEdge("draft", "edit")],
)


async def agent(task: Task, session: Session, tools: object) -> str:
    return f"Done: {task.title}"


async def main() -> None:
    sink = InMemorySink()
    outcome = await wrap(agent, planner=StaticPlanner(PLAN), sinks=[sink]).run("Say hello")
    for event in sink.events:
        print(event.sequence, event.WhichOneof("payload"))
    print(outcome.output)


asyncio.run(main())
