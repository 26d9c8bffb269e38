"""What every adapter tells a model, so that it reads the same in each framework."""

from pilothouse.model.errors import ToolRejected
from pilothouse.model.session import Session
from pilothouse.model.text import shorten

#: The result of a tool call that a stop left unanswered.
INTERRUPTED = (
    "The run was stopped before this call returned. It may or may not have had its effect."
)

_MAX_TASKS = 30


def refusal(error: ToolRejected) -> str:
    """The result of a tool call that the gate refused."""
    return f"{error} Do not repeat this call unless you are asked to."


def context_block(session: Session, task_id: str = "") -> str:
    """The goals, the plan and the current task, for a system prompt. Empty with no real plan."""
    tasks = session.plan.tasks
    if session.plan.implicit or not tasks:
        return ""
    lines = ["[Context from Pilothouse]", "Goals:"]
    lines += (f"- {shorten(goal.summary, 300)}" for goal in session.goals)
    lines.append("Plan:")
    lines += (
        f"- {task.id} ({task.status}): {shorten(task.title, 120)}" for task in tasks[:_MAX_TASKS]
    )
    if len(tasks) > _MAX_TASKS:
        lines.append(f"- and {len(tasks) - _MAX_TASKS} more")
    if current := session.graph.tasks.get(task_id):
        about = shorten(current.description or current.title, 500)
        lines.append(f"Your current task is {current.id}: {about}")
    return "\n".join(lines)
