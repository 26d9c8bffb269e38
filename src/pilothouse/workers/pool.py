"""The workers that are on call, and the tasks that wait for one. It all runs on one event loop."""

import asyncio
import itertools
import time
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Protocol

from pilothouse.model.errors import StopCause
from pilothouse.model.ids import new_id
from pilothouse.model.plan import Task
from pilothouse.workers.protocol import About, Message, Offer, Reply, Request

if TYPE_CHECKING:
    from pilothouse.workers.remote import RemoteAgent

#: How many workers that went away in the middle of a task are remembered.
_LOST_KEPT = 20


@dataclass(eq=False, slots=True)
class Worker:
    offer: Offer
    send: Callable[[Message], None]
    #: A child process of the server.
    hosted: bool = False
    id: str = field(default_factory=new_id)
    connected_ns: int = field(default_factory=time.time_ns)
    lost_ns: int = 0
    #: By assignment id. Work that was told to stop keeps its slot until it has.
    work: dict[str, RemoteAgent] = field(default_factory=dict)

    @property
    def names(self) -> set[str]:
        """The assignees that it answers to."""
        return {self.offer.name, *self.offer.groups}

    def hear(self, message: About) -> None:
        """What is said of an assignment that this connection does not hold is refused."""
        if agent := self.work.get(message.assignment):
            agent.hear(message)
        elif isinstance(message, Request):
            about, stale = message.assignment, "That attempt is over."
            stop = StopCause.CANCELLED
            self.send(Reply(assignment=about, number=message.number, value=stale, raised=stop))


class Waiter(Protocol):
    #: Among equal priorities, the lowest goes first.
    seniority: int

    def still_waits(self, task: Task, ticket: int) -> bool:
        """If not, the pool forgets the ticket."""

    def give(self, task: Task, worker: Worker) -> None: ...


class Pool:
    """Gives each free slot the most urgent task that it can take, from whichever run."""

    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self.lost: deque[Worker] = deque(maxlen=_LOST_KEPT)
        #: Those with a free slot, longest free first, by each of their names.
        self._free: defaultdict[str, dict[Worker, None]] = defaultdict(dict)
        self._queues: dict[str, list[tuple[int, int, int, Waiter, Task]]] = {}
        self._tickets = itertools.count()
        self._due = False

    def join(self, worker: Worker) -> None:
        self.workers[worker.id] = worker
        self.recount(worker)

    def leave(self, worker: Worker) -> None:
        del self.workers[worker.id]
        worker.lost_ns = time.time_ns()
        self.recount(worker)
        for agent in list(worker.work.values()):
            agent.lose()
        if worker.work:
            self.lost.append(worker)

    def recount(self, worker: Worker) -> None:
        """Call it when a worker has taken up or put down a task."""
        free = not worker.lost_ns and len(worker.work) < worker.offer.slots
        for name in worker.names:
            self._free[name].pop(worker, None)
            if free:
                self._free[name][worker] = None
            elif not self._free[name]:
                del self._free[name]
        self._dispatch_soon()

    def offers(self, assignee: str) -> list[Offer]:
        return [worker.offer for worker in self.workers.values() if assignee in worker.names]

    def names(self) -> set[str]:
        return {name for worker in self.workers.values() for name in worker.names}

    def enqueue(self, waiter: Waiter, task: Task) -> int:
        """Gives the task's ticket."""
        ticket, queue = next(self._tickets), self._queues.setdefault(task.assignee_agent_id, [])
        heappush(queue, (-task.priority, waiter.seniority, ticket, waiter, task))
        self._dispatch_soon()
        return ticket

    def _dispatch_soon(self) -> None:
        # Not at once: the task that frees a slot may also make a more urgent one ready.
        if not self._due:
            self._due = True
            asyncio.get_running_loop().call_soon(self._dispatch)

    def _dispatch(self) -> None:
        try:
            while names := self._queues.keys() & self._free.keys():
                name = min(names, key=lambda name: self._queues[name][0][:3])
                _, _, ticket, waiter, task = heappop(self._queues[name])
                if not self._queues[name]:
                    del self._queues[name]
                if waiter.still_waits(task, ticket):
                    waiter.give(task, next(iter(self._free[name])))
        finally:
            self._due = False
