"""Launching work, the tasks that wait, and the agents that are connected."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Header

from pilothouse.server.identity import Author
from pilothouse.server.launches import roster
from pilothouse.server.launches.letters import Change, Launched
from pilothouse.server.launches.roster import AgentView, Queue
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.server.services import Server
from pilothouse.views.shape import Page, page_of
from pilothouse.workers.order import Fields, Name, Order, Priority

router = APIRouter(prefix="/api/v1", tags=["Launches"])

Key = Annotated[
    str,
    Header(
        alias="Idempotency-Key",
        max_length=200,
        description="The same launch with the same key is the same run, so it can be sent again.",
    ),
]


class TaskChange(Fields):
    assignee: Name | None = None
    priority: Priority | None = None


@router.post("/launches", status_code=201)
async def launch(server: Server, author: Author, body: Order, key: Key = "") -> Launched:
    """It answers once the run is stored. Follow and control it as any other session."""
    return await server.launches.launch(body, author, key)


@router.get("/queue")
async def list_queue(server: Server, limit: Limit = 200, cursor: Offset = 0) -> Queue:
    """The launched tasks that have not started, the most urgent first."""
    return await server.launches.queue(limit, cursor)


@router.patch("/queue/{run_id:id}/{task_id:id}", status_code=204)
async def change_task(
    server: Server, author: Author, run_id: str, task_id: str, body: TaskChange
) -> None:
    """A 409 means that the task no longer waits."""
    await server.launches.change(
        Change(run_id=run_id, task_id=task_id, author=author, **dict(body))
    )


@router.get("/agents")
async def list_agents(server: Server, limit: Limit = 1000, cursor: Offset = 0) -> Page[AgentView]:
    """Workers, those that were lately lost in the middle of a task, then observed agents."""
    workers, agents = await server.launches.workers(), await server.notices.gather("agents")
    observed = await server.store.read(partial(roster.observed_views, agents=agents))
    return page_of([*workers, *observed], limit, cursor)
