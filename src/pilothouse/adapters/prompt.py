"""A task in words, for an agent that takes only text."""

from pilothouse.model.plan import Task
from pilothouse.model.session import Session


def task_prompt(task: Task, session: Session) -> str:
    """With no real plan, the user's own words. Otherwise the task, its purpose and its inputs."""
    if not task.id or (session.plan.implicit and len(session.plan.tasks) == 1):
        return session.input
    parts = [f"Your task: {task.title or task.id}"]
    if task.description not in ("", task.title):
        parts.append(task.description)
    parts.append(f"It is one step towards this request: {session.input}")
    for task_id, output in session.inputs(task).items():
        parts.append(f"Output of {session.graph.tasks[task_id].title or task_id!r}:\n{output}")
    return "\n\n".join(parts)
