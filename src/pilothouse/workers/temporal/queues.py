"""Keeps Temporal's task queues supplied with tickets for the tasks that are ready."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Callable
from heapq import heappop, heappush

from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.workers.pool import Pool, Waiter, Worker
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.workflows import Ticket

#: Unclaimed tickets on one queue. The rest wait here, where priorities and revisions still apply.
WINDOW = 100
#: A task makes about ten events, and Temporal allows a workflow 2,000 open activities.
TASKS_PER_WORKFLOW = 900


class Queues(Pool):
    """Temporal chooses the workers. A ticket whose task no longer waits is just turned away."""

    def __init__(self, cluster: Cluster, session: Session, epoch: int, lost_after: float) -> None:
        super().__init__()
        self._cluster, self._session = cluster, session
        self._epoch, self._lost_after = epoch, lost_after
        self._plan_id = names.plan_id(session.id, session.run_id)
        self._numbers, self._changed = itertools.count(), asyncio.Event()
        #: By assignee: the tasks that have no ticket in Temporal yet, and the ids of those that do.
        self._backlog: defaultdict[str, list[tuple[int, int, Task]]] = defaultdict(list)
        self._unclaimed: defaultdict[str, set[str]] = defaultdict(set)
        #: A later owner can't tell how full the plan's own workflow is, so it starts another.
        self._issued = TASKS_PER_WORKFLOW if epoch else 0

    def assignee(self, task: Task) -> str:
        return task.assignee_agent_id or self._session.agent

    def enqueue(self, waiter: Waiter, task: Task) -> int:
        number = next(self._numbers)
        heappush(self._backlog[self.assignee(task)], (-task.priority, number, task))
        return number

    def recount(self, worker: Worker) -> None:
        pass

    def claimed(self, assignee: str, task_id: str) -> None:
        self._unclaimed[assignee].discard(task_id)

    def wake(self) -> None:
        self._changed.set()

    async def supply(self, waits: Callable[[Task, int], bool], held: Callable[[], bool]) -> None:
        """Until it is cancelled."""
        while True:
            await self._changed.wait()
            self._changed.clear()
            for assignee in list(self._backlog):
                while not held() and (tickets := self._draw(assignee, waits)):
                    await self._issue(tickets)

    async def end(self, status: str) -> None:
        for part in reversed(range(max(0, self._issued - 1) // TASKS_PER_WORKFLOW + 1)):
            await self._cluster.signal(self._workflow(part), "end", status)

    def _draw(self, assignee: str, waits: Callable[[Task, int], bool]) -> list[Ticket]:
        backlog, unclaimed = self._backlog[assignee], self._unclaimed[assignee]
        tickets: list[Ticket] = []
        if len(unclaimed) > WINDOW // 2:
            return []
        room = TASKS_PER_WORKFLOW - self._issued % TASKS_PER_WORKFLOW
        while backlog and len(unclaimed) < WINDOW and len(tickets) < room:
            _, number, task = heappop(backlog)
            if task.id not in unclaimed and waits(task, number):
                unclaimed.add(task.id)
                ticket = Ticket(self._plan_id, task.id, assignee, task.priority, self._lost_after)
                tickets.append(ticket)
        return tickets

    async def _issue(self, tickets: list[Ticket]) -> None:
        part = self._issued // TASKS_PER_WORKFLOW
        self._issued += len(tickets)
        if part:
            more = self._workflow(part), names.MORE_TASKS, names.COMMON_QUEUE
            await self._cluster.signal_with_start(*more, "start_tasks", tickets)
        else:
            await self._cluster.signal(self._plan_id, "start_tasks", tickets)

    def _workflow(self, part: int) -> str:
        return f"{self._plan_id}/tasks-{self._epoch}-{part}" if part else self._plan_id
