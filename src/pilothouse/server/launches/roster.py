"""Who is connected and what each is doing, and what waits for them."""

from collections.abc import Callable, Iterable, Iterator
from heapq import nsmallest
from operator import itemgetter
from typing import Any, Literal

from sqlalchemy import Connection as Database
from sqlalchemy import select

from pilothouse.model.plan import Task, TaskStatus
from pilothouse.model.spans import SpanKind
from pilothouse.runtime.ownership.run import Run
from pilothouse.server.agents import Connection
from pilothouse.store.dialect import among
from pilothouse.store.schema import runs, sessions
from pilothouse.views.shape import Page, Shape, millis
from pilothouse.workers.pool import Pool, Worker
from pilothouse.workers.remote import RemoteAgent
from pilothouse.workers.scheduler import QueueingScheduler

type Quote = Callable[[str], str]


class WorkView(Shape):
    session_id: str
    run_id: str
    #: Empty for a run that the agent started itself.
    task_id: str = ""
    title: str
    status: str
    started_ms: float
    #: Its latest open call, if the server knows of one.
    call: str = ""
    call_kind: SpanKind | None = None
    call_started_ms: float | None = None


class AgentView(Shape):
    id: str
    name: str
    #: The first two take tasks. An observed agent runs its own, and is only watched and steered.
    kind: Literal["hosted", "worker", "observed"]
    framework: str
    groups: list[str]
    slots: int = 0
    place: str = ""
    connected_ms: float
    #: Set if it went away in the middle of its work.
    lost_ms: float | None = None
    work: list[WorkView]


class QueuedTask(Shape):
    session_id: str
    run_id: str
    task_id: str
    title: str
    assignee: str
    priority: int
    #: "absent": no agent of that name or group is on call. "busy": all of them are.
    waits_for: Literal["busy", "absent", "person", "tasks"]
    ready_ms: float | None


class Queue(Page[QueuedTask]):
    total: int


class Roster(Shape):
    workers: list[AgentView]


def roster(pool: Pool, quote: Quote) -> Roster:
    """Those on call, then those that were lately lost in the middle of a task."""
    workers = [*pool.workers.values(), *reversed(pool.lost)]
    return Roster(workers=[_worker_view(worker, quote) for worker in workers])


def _worker_view(worker: Worker, quote: Quote) -> AgentView:
    offer = worker.offer
    return AgentView(
        id=worker.id,
        name=offer.name,
        kind="hosted" if worker.hosted else "worker",
        framework=offer.framework,
        groups=offer.groups,
        slots=offer.slots,
        place=offer.place,
        connected_ms=worker.connected_ns / 1e6,
        lost_ms=millis(worker.lost_ns),
        work=[_work_view(agent, bool(worker.lost_ns), quote) for agent in worker.work.values()],
    )


def _work_view(agent: RemoteAgent, lost: bool, quote: Quote) -> WorkView:
    session, call = agent.run.session, next(reversed(agent.spans.values()), None)
    with agent.run.lock:
        asking = any(each.task_id == agent.task.id for each in session.pending_approvals.values())
    held = "waiting" if asking or agent.run.meter.asking else "paused" if session.paused else ""
    return WorkView(
        session_id=session.id,
        run_id=session.run_id,
        task_id=agent.task.id,
        title=quote(agent.task.title) or agent.task.id,
        status="lost" if lost else "cancelling" if agent.stopping else held or "running",
        started_ms=agent.started_ns / 1e6,
        call=call.name if call else "",
        call_kind=call.kind if call else None,
        call_started_ms=millis(call.start_ns if call else None),
    )


def observed(connections: Iterable[Connection]) -> list[dict[str, Any]]:
    """This replica's agents that run their own work, as a notice."""
    return [
        {
            "id": connection.client_id,
            "name": connection.name,
            "framework": connection.framework,
            "connected_ms": connection.connected_ns / 1e6,
            "run_ids": sorted(connection.run_ids),
        }
        for connection in sorted(connections, key=lambda each: each.connected_ns)
        if connection.client_id
    ]


def observed_views(db: Database, agents: list[dict[str, Any]]) -> list[AgentView]:
    claimed = {run_id for agent in agents for run_id in agent["run_ids"]}
    query = (
        select(runs.c.id, sessions.c.id, sessions.c.title, runs.c.status, runs.c.started_ns)
        .join(sessions, sessions.c.key == runs.c.session)
        .where(among(runs.c.id, claimed), runs.c.ended_ns == 0)
    )
    work = {
        run: WorkView(session_id=session, run_id=run, title=title, status=now, started_ms=ns / 1e6)
        for run, session, title, now, ns in db.execute(query)
    }
    # One that has moved to another replica is listed by both for a while.
    latest = {agent["id"]: agent for agent in sorted(agents, key=itemgetter("connected_ms"))}
    return [
        AgentView(
            **agent,
            kind="observed",
            groups=[],
            work=[work[run_id] for run_id in agent["run_ids"] if run_id in work],
        )
        for agent in latest.values()
    ]


def queue_view(runs: Iterable[Run], pool: Pool, limit: int, offset: int, quote: Quote) -> Queue:
    """In the order in which it would start, and after that what is not ready."""
    waiting, names = list(_waiting(runs)), pool.names()
    first = nsmallest(offset + limit, waiting, key=lambda each: (not each[2], -each[1].priority))
    items = []
    for run, task, ready_ns in first[offset:]:
        assignee = task.assignee_agent_id
        worker: Literal["busy", "absent"] = "busy" if assignee in names else "absent"
        items.append(
            QueuedTask(
                session_id=run.session.id,
                run_id=run.id,
                task_id=task.id,
                title=quote(task.title) or task.id,
                assignee=assignee,
                priority=task.priority,
                waits_for="person" if run.held else worker if ready_ns else "tasks",
                ready_ms=millis(ready_ns),
            )
        )
    following = str(offset + limit) if offset + limit < len(waiting) else None
    return Queue(items=items, next_cursor=following, total=len(waiting))


def _waiting(runs: Iterable[Run]) -> Iterator[tuple[Run, Task, int | None]]:
    """Each pending task, and since when it has needed only a worker."""
    for run in runs:
        queueing = run.driver if isinstance(run.driver, QueueingScheduler) else None
        for task in run.session.plan.tasks:
            if task.status is TaskStatus.PENDING:
                yield run, task, queueing.ready_since(task) if queueing else None
