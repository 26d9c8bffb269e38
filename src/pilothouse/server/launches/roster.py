"""Who is connected and what each is doing, and what waits for them."""

from collections.abc import Callable
from heapq import nsmallest
from typing import Literal

from sqlalchemy import Connection as Database
from sqlalchemy import select

from pilothouse.model.spans import SpanKind
from pilothouse.server.agents import Connection
from pilothouse.server.launches.service import Launches
from pilothouse.store.dialect import among
from pilothouse.store.schema import runs, sessions
from pilothouse.views.shape import Page, Shape, millis
from pilothouse.workers.pool import Worker
from pilothouse.workers.remote import RemoteAgent

Quote = Callable[[str], str]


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


def worker_view(worker: Worker, quote: Quote) -> AgentView:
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


def observed_views(db: Database, connections: list[Connection]) -> list[AgentView]:
    claimed = {run_id for connection in connections for run_id in connection.run_ids}
    query = (
        select(runs.c.id, sessions.c.id, sessions.c.title, runs.c.status, runs.c.started_ns)
        .join(sessions, sessions.c.key == runs.c.session)
        .where(among(runs.c.id, claimed), runs.c.ended_ns == 0)
    )
    work = {
        run: WorkView(session_id=session, run_id=run, title=title, status=now, started_ms=ns / 1e6)
        for run, session, title, now, ns in db.execute(query)
    }
    return [
        AgentView(
            id=connection.client_id,
            name=connection.name,
            kind="observed",
            groups=[],
            framework=connection.framework,
            connected_ms=connection.connected_ns / 1e6,
            work=[work[run_id] for run_id in sorted(connection.run_ids) if run_id in work],
        )
        for connection in connections
    ]


def queue_view(launches: Launches, limit: int, offset: int, quote: Quote) -> Queue:
    """In the order in which it would start, and after that what is not ready."""
    waiting, names = list(launches.waiting()), launches.pool.names()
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
