"""What steered a session, and how its plans changed."""

from typing import Annotated

from fastapi import APIRouter, Query

from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server
from pilothouse.store.errors import NotFound
from pilothouse.store.queries import runs, sessions
from pilothouse.views.interventions import Intervention
from pilothouse.views.plans import PlanHistory, plan_history
from pilothouse.views.shape import Page, page_of

router = APIRouter(tags=["Sessions"])


@router.get(f"{SESSION}/interventions")
def list_interventions(
    server: Server, session_id: str, limit: Limit = 500, cursor: Offset = 0
) -> Page[Intervention]:
    """Each steer, pause, approval, finding, plan revision and note once, oldest first."""
    with server.store.snapshot() as db:
        told = server.reads.stories.interventions(db, sessions.get(db, session_id))
    return page_of(told, limit, cursor)


@router.get(SESSION + "/runs/{run_id:id}/plan")
def get_plan(
    server: Server,
    session_id: str,
    run_id: str,
    revision: Annotated[int | None, Query(ge=0, description="By default, the latest.")] = None,
) -> PlanHistory:
    """Every revision in brief, one of them with its diff, and planned against actual."""
    with server.store.snapshot() as db:
        key, run = sessions.get(db, session_id).key, runs.find(db, run_id)
        if run is None or run.session != key:
            raise NotFound(f"This session has no run {run_id!r}.")
        plan = server.reads.run(db, run).plan
        with server.reads.folds.of(db, run.key, run.event_count) as fold:
            events = list(fold.story)
    return plan_history(events, plan.tasks if plan else (), revision)
