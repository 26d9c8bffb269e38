"""What the planner's model says. The real `LLMPlanner` asks it, and checks its replies."""

import asyncio
import json
from typing import Any

from pilothouse.demo.tools import speed
from pilothouse.model.text import shorten
from pilothouse.runtime.planning.llm_planners import PLAN_PROMPT

AGENTS = ("coordinator", "analyst", "investigator", "researcher", "writer")

type Item = dict[str, Any]


def _task(task_id: str, title: str, assignee: str, *depends_on: str) -> Item:
    return {"id": task_id, "title": title, "assignee": assignee, "depends_on": list(depends_on)}


_PLAN = [
    _task("triage", "Read the ticket", "coordinator"),
    _task("metrics", "Measure the slowdown", "analyst", "triage"),
    _task("logs", "Trace a slow order", "investigator", "triage"),
    _task("notes", "Read the release notes", "researcher", "triage"),
    _task("report", "Write the report", "writer", "metrics", "logs", "notes"),
    _task("send", "Send it to engineering", "coordinator", "report"),
]


async def call_llm(system_prompt: str, user_prompt: str, model: str) -> str:
    await asyncio.sleep(0.8 / speed.get())
    tasks = _PLAN if system_prompt == PLAN_PROMPT else _revised(user_prompt)
    return json.dumps({"summary": "Gather evidence in parallel, then report.", "tasks": tasks})


def _revised(prompt: str) -> list[Item]:
    listing, _, event = prompt.partition("The plan now:\n")[2].partition("\n\n")
    tasks = [json.loads(line) for line in listing.split("\n")]
    pending = [task for task in tasks if task["status"] == "pending"]
    if event.startswith("The operator says: "):
        note = event.removeprefix("The operator says: ")
        added = _task(f"steer-{len(tasks)}", f"Follow up: {shorten(note, 60)}", "researcher")
        added["description"] = note
        for task in pending:
            if task["id"] in ("report", "send"):
                task["depends_on"].append(added["id"])
        return [added, *pending]
    if "Task 'notes' failed" in event and all(task["id"] != "diff" for task in tasks):
        for task in pending:
            task["depends_on"] = ["diff" if id == "notes" else id for id in task["depends_on"]]
        return [_task("diff", "Read the code change", "researcher", "triage"), *pending]
    return pending
