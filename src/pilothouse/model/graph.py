"""A plan indexed so that the next task to start is found without a scan."""

from collections.abc import Collection, Iterator
from heapq import heappop, heappush

from pilothouse.model.plan import Plan, Task, TaskStatus


class TaskGraph:
    """Built anew for each revision. `done` names the tasks whose dependants may start."""

    def __init__(self, plan: Plan, done: Collection[str] = ()) -> None:
        self.tasks = {task.id: task for task in plan.tasks}
        self.parents: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        self.children: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        self._position = {task_id: index for index, task_id in enumerate(self.tasks)}
        self._unmet = dict.fromkeys(self.tasks, 0)
        self._ready: list[tuple[int, int, str]] = []
        for before, after in dict.fromkeys(plan.edges):
            self.parents[after].append(before)
            self.children[before].append(after)
            self._unmet[after] += before not in done
        for task_id, unmet in self._unmet.items():
            if not unmet:
                self.offer(task_id)

    def next_ready(self) -> Task | None:
        """The pending task with every dependency done: highest priority, then first in the plan."""
        while self._ready:
            task = self.tasks[self._ready[0][2]]
            if task.status is TaskStatus.PENDING:
                return task
            heappop(self._ready)
        return None

    def set_aside(self) -> None:
        """Pass over the task that `next_ready` has just given, until it is offered again."""
        heappop(self._ready)

    def offer(self, task_id: str) -> None:
        """Count a pending task as ready, if nothing holds it back."""
        task = self.tasks[task_id]
        if task.status is TaskStatus.PENDING and not self._unmet[task_id]:
            heappush(self._ready, (-task.priority, self._position[task_id], task_id))

    def release(self, task_id: str) -> None:
        """This task no longer holds back its dependants."""
        for child in self.children[task_id]:
            self._unmet[child] -= 1
            self.offer(child)

    def descendants(self, task_id: str) -> Iterator[Task]:
        """Every task that depends on this one, nearest first."""
        seen, queue = {task_id}, [task_id]
        for current in queue:
            for child in self.children[current]:
                if child not in seen:
                    seen.add(child)
                    queue.append(child)
                    yield self.tasks[child]
