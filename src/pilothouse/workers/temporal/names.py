"""What things are called in Temporal. Runs in progress rely on these, so they must not change."""

import hashlib
from urllib.parse import quote

#: Every worker runs the workflows' code from this task queue.
COMMON_QUEUE = "pilothouse"

PLAN = "PilothousePlan"
MORE_TASKS = "PilothouseMoreTasks"
JOURNAL = "PilothouseJournal"
SWITCHBOARD = "PilothouseSwitchboard"

TASK = "pilothouse_task"
STANDBY = "pilothouse_standby"


def task_queue(assignee: str) -> str:
    return f"pilothouse/tasks/{_safe(assignee)}"


def standby_queue(agent: str) -> str:
    return f"pilothouse/standby/{_safe(agent)}"


def plan_id(session_id: str, run_id: str) -> str:
    """The id of a run's workflow. The ids of the others that serve the run begin with it."""
    return f"pilothouse/{_safe(session_id)}/{_safe(run_id)}"


def _safe(name: str) -> str:
    """Short, and with nothing that means something in an id or in a search of workflows."""
    quoted = quote(name, safe="", errors="replace")
    return quoted if len(quoted) <= 80 else hashlib.sha256(quoted.encode()).hexdigest()
