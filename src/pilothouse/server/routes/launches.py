"""Launching work, the tasks that wait, and the agents that are connected."""

from functools import partial

from fastapi import APIRouter

from pilothouse.model.text import suggestion
from pilothouse.server.identity import Author
from pilothouse.server.launches import roster
from pilothouse.server.launches.roster import AgentView, Queue
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.server.services import Server
from pilothouse.views.shape import Page, Shape, page_of
from pilothouse.workers.order import Fields, Name, Order, Priority

router = APIRouter(prefix="/api/v1", tags=["Launches"])


class Launched(Shape):
    session_id: str
    run_id: str
    #: One for each of the first assignees that nobody on call answers to. Their tasks wait.
    warnings: list[str]


class TaskChange(Fields):
    assignee: Name | None = None
    priority: Priority | None = None


@router.post("/launches", status_code=201)
async def launch(server: Server, author: Author, body: Order) -> Launched:
    """It answers once the run is stored. Follow and control it as any other session."""
    session, names = (
        (await server.launches.launch(body, author)).session,
        server.launches.pool.names(),
    )
    absent = sorted({task.assignee_agent_id for task in session.plan.tasks} - names)
    warnings = [
        f"No agent or group {name!r} is on call, so its tasks wait.{suggestion(name, names)}"
        for name in absent[:10]
    ]
    return Launched(session_id=session.id, run_id=session.run_id, warnings=warnings)


@router.get("/queue")
async def list_queue(server: Server, limit: Limit = 200, cursor: Offset = 0) -> Queue:
    """The launched tasks that have not started, the most urgent first."""
    return roster.queue_view(server.launches, limit, cursor, server.launches.quote)


@router.patch("/queue/{run_id:id}/{task_id:id}", status_code=204)
async def change_task(
    server: Server, author: Author, run_id: str, task_id: str, body: TaskChange
) -> None:
    """A 409 means that the task no longer waits."""
    await server.launches.change(run_id, task_id, body.assignee, body.priority, author)


@router.get("/agents")
async def list_agents(server: Server, limit: Limit = 1000, cursor: Offset = 0) -> Page[AgentView]:
    """Workers, those that were lately lost in the middle of a task, then observed agents."""
    pool = server.launches.pool
    workers = [*pool.workers.values(), *reversed(pool.lost)]
    views = [roster.worker_view(worker, server.launches.quote) for worker in workers]
    observed = [connection for connection in server.agents.connections if connection.client_id]
    observed.sort(key=lambda connection: connection.connected_ns)
    views += await server.store.read(partial(roster.observed_views, connections=observed))
    return page_of(views, limit, cursor)
