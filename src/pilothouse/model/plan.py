"""Goals, and the plan of tasks that is meant to reach them."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from enum import StrEnum
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple

from pilothouse.model.errors import InvalidPlan
from pilothouse.model.text import suggestion

if TYPE_CHECKING:
    from pilothouse.model.session import Session


@dataclass(slots=True)
class Goal:
    """What a run is for. It succeeds only if `success_predicate`, when given, holds at the end."""

    id: str
    summary: str
    _: KW_ONLY
    success_predicate: Callable[[Session], bool | Awaitable[bool]] | None = None
    metadata: dict[str, str] = field(default_factory=dict)


class TaskStatus(StrEnum):
    PENDING = "pending"
    RUNNING = "running"
    BLOCKED = "blocked"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    NOT_NEEDED = "not_needed"


#: Started and not over.
ACTIVE = frozenset({TaskStatus.RUNNING, TaskStatus.BLOCKED})
#: Over, and dependants may start.
SATISFIED = frozenset({TaskStatus.COMPLETED, TaskStatus.NOT_NEEDED})
#: Over. Only a rewind reopens these.
TERMINAL = SATISFIED | {TaskStatus.FAILED, TaskStatus.CANCELLED}


@dataclass(slots=True)
class Task:
    """One piece of work for one agent. A run works on its own copy."""

    id: str
    title: str = ""
    description: str = ""
    assignee_agent_id: str = ""
    _: KW_ONLY
    #: Among tasks that are ready, the highest starts first.
    priority: int = 0
    #: Seconds for one attempt, not counting waits for people. None takes the executor's.
    timeout: float | None = None
    #: Further attempts after a failure. None takes the executor's.
    retries: int | None = None
    #: A person must approve before it starts.
    approval: bool = False
    status: TaskStatus = TaskStatus.PENDING


class TaskEdge(NamedTuple):
    """`to_task_id` starts only after `from_task_id` is done."""

    from_task_id: str
    to_task_id: str


@dataclass(slots=True, kw_only=True)
class Plan:
    """Tasks and the order between them."""

    tasks: list[Task]
    edges: list[TaskEdge] = field(default_factory=list)
    id: str = "plan"
    run_id: str = ""
    goal_ids: list[str] = field(default_factory=list)
    summary: str = ""
    revision_index: int = 0
    #: It only restates the goals, so the console draws no plan.
    implicit: bool = False

    def validate(self) -> None:
        """Raise `InvalidPlan`, naming the task, unless the plan can be run."""
        position: dict[str, int] = {}
        for index, task in enumerate(self.tasks):
            _check(task)
            if position.setdefault(task.id, index) != index:
                raise InvalidPlan(f"Task id {task.id!r} is used twice. Give each task its own.")
        in_order = True
        for before, after in self.edges:
            if after not in position:
                hint = suggestion(after, position)
                raise InvalidPlan(f"Task {before!r} leads to unknown task {after!r}.{hint}")
            if before not in position:
                hint = suggestion(before, position)
                raise InvalidPlan(f"Task {after!r} depends on unknown task {before!r}.{hint}")
            in_order = in_order and position[before] < position[after]
        if not in_order:
            _check_acyclic(self.edges)


def _check_acyclic(edges: list[TaskEdge]) -> None:
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for before, after in edges:
        sorter.add(after, before)
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " -> ".join(map(repr, error.args[1]))
        raise InvalidPlan(f"These tasks wait for each other in a cycle: {cycle}.") from None


def _check(task: Task) -> None:
    if not isinstance(task.id, str) or not task.id:
        raise InvalidPlan(f"Task {task.title!r} needs a non-empty string id, not {task.id!r}.")
    if task.timeout is not None and not task.timeout > 0:
        raise InvalidPlan(f"Task {task.id!r} has a timeout of {task.timeout}; it must be above 0.")
    if task.retries is not None and task.retries < 0:
        raise InvalidPlan(f"Task {task.id!r} has {task.retries} retries; it must be 0 or more.")
