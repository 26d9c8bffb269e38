"""The runtime's scheduler, with a wait for a free worker between a task's turn and its start."""

import time
from dataclasses import replace
from typing import NoReturn

from pilothouse.model.drift import DriftKind, Finding, Severity
from pilothouse.model.errors import UsageError
from pilothouse.model.graph import TaskGraph
from pilothouse.model.plan import Task, TaskStatus
from pilothouse.model.usage import Resource
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.execution.attempt import Attempt, Job
from pilothouse.runtime.execution.scheduler import ParallelDAGExecutor, Scheduler
from pilothouse.runtime.ownership.run import Run
from pilothouse.runtime.planning import revision
from pilothouse.runtime.protocols import AgentTraits
from pilothouse.workers.pool import Pool, Worker
from pilothouse.workers.remote import Durable, RemoteAgent


class Unassigned:
    """The agent of a launched run's `Job`. Each attempt is given a worker in its place."""

    available_agents = ()

    async def invoke(self, task: Task, session: object, tools: object) -> NoReturn:
        raise UsageError(f"Task {task.id!r} was started without a worker.")


class PoolExecutor:
    """The executor of one launched run."""

    def __init__(self, pool: Pool, seniority: int, durable: Durable) -> None:
        self._arguments = pool, seniority, durable

    async def run(self, job: Job) -> None:
        await QueueingScheduler(job, *self._arguments).drive()


class QueueingScheduler(Scheduler):
    """A task stays pending while it waits, so it can be changed, and its timeout has not begun."""

    def __init__(
        self,
        job: Job,
        pool: Pool,
        seniority: int,
        durable: Durable,
        settings: ParallelDAGExecutor | None = None,
    ) -> None:
        super().__init__(job, settings or ParallelDAGExecutor())
        self.seniority = seniority
        self._pool, self._durable = pool, durable
        self._graph = self.session.graph
        #: By task id: its place in the pool's queue, and since when it has been ready.
        self._tickets: dict[str, int] = {}
        self._ready_ns: dict[str, int] = {}
        self._agents: dict[str, RemoteAgent] = {}

    def advance(self) -> bool:
        busy, tasks = super().advance(), self._current_graph().tasks
        # From the end, since a dict is slow to find its first item once many have been deleted.
        return busy or any(tasks[t].status is TaskStatus.PENDING for t in reversed(self._tickets))

    def ready(self, task: Task) -> None:
        self._current_graph().set_aside()
        self._tickets[task.id] = self._pool.enqueue(self, task)
        self._ready_ns.setdefault(task.id, time.time_ns())

    def ready_since(self, task: Task) -> int | None:
        """When a task that needs only a worker came to that."""
        return self._ready_ns.get(task.id) if task.id in self._tickets else None

    def still_waits(self, task: Task, ticket: int) -> bool:
        with self.run.lock:
            graph = self._current_graph()
            if self._tickets.get(task.id) != ticket:
                return False
            del self._tickets[task.id]
            if self.run.held or self._rewinds or self.session.stop_cause:
                graph.offer(task.id)
                return False
            return task.status is TaskStatus.PENDING

    def give(self, task: Task, worker: Worker) -> None:
        offer = worker.offer
        with self.run.lock:
            del self._ready_ns[task.id]
            self._adopt_limits(offer.limits)
            agent = self._agents[task.id] = self.agent_for(task, worker)
            traits = AgentTraits(self_directed=offer.self_directed)
            self.start(task, replace(self.job, agent=agent, traits=traits), offer.name)
            if self.session.stop_cause:
                agent.release()

    def agent_for(self, task: Task, worker: Worker) -> RemoteAgent:
        return RemoteAgent(self._pool, worker, self.run, task, self._durable)

    def _ended(self, attempt: Attempt) -> None:
        if not (agent := self._agents.pop(attempt.task.id)).sent:
            agent.release()
        super()._ended(attempt)

    def _current_graph(self) -> TaskGraph:
        """A revision or a rewind makes a new one, which offers every ready task again."""
        if self._graph is not self.session.graph:
            self._graph, self._tickets = self.session.graph, {}
        return self._graph

    def _adopt_limits(self, limits: dict[Resource, float]) -> None:
        """A limit that the agent was wrapped with holds, unless the run has one of its own."""
        if new := {r.value: limit for r, limit in limits.items() if r not in self.session.budget}:
            self.run.emit(budget_raised=pb.BudgetRaised(budget=new))
            if Resource.SECONDS in new:
                self.run.meter.start()


def reassign(run: Run, task: Task, assignee: str, priority: int, author: str) -> None:
    """Change a pending task, as a revision of the plan. It needs the run's lock."""
    changed, plan = replace(task, assignee_agent_id=assignee, priority=priority), run.session.plan
    detail = f"{author} gave task {task.id!r} to {assignee}, at priority {priority}."
    cause = Finding(kind=DriftKind.USER_STEER, severity=Severity.INFO, detail=detail)
    tasks = [changed if each is task else each for each in plan.tasks]
    revision.revise(run, replace(plan, tasks=tasks), cause)
    run.wake()
