"""Holds the queue of steps, and names the one that takes over when a task falls short."""

from team.peer import Call
from team.wire import Json, Note

#: All that the orchestrator learns of a step. How its worker will behave is not among them.
_TOLD = ("step", "actor", "specialization", "task_id", "title", "needs", "retry_max")


def handle(call: Call) -> Note:
    short = call.note.data.get("task_id")
    steps = [_told(step) for step in call.brief["steps"] if step["takes_over"] == short]
    if not short:
        return Note("plan", f"The plan has {len(steps)} steps.", {"steps": steps})
    taker = steps[0]["actor"] if steps else "Nobody"
    return Note("plan.revised", f"{taker} takes over {short}.", {"steps": steps})


def _told(step: Json) -> Json:
    return {name: step[name] for name in _TOLD}
