"""What steered a session, and how its plans changed."""

from typing import Annotated, Any

from fastapi import APIRouter, Query
from sqlalchemy import Connection, Row

from pilothouse.model.v1.events_pb2 import Event
from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server, Services
from pilothouse.store import controls, drift, notes, runs, sessions
from pilothouse.store.errors import NotFound
from pilothouse.views.controls import control_view
from pilothouse.views.interventions import Intervention, interventions
from pilothouse.views.notes import note_view
from pilothouse.views.plans import PlanHistory, plan_history
from pilothouse.views.shape import Page, page_of

router = APIRouter(tags=["Sessions"])

_ALL = 2**31


@router.get(f"{SESSION}/interventions")
def list_interventions(
    server: Server, session_id: str, limit: Limit = 500, cursor: Offset = 0
) -> Page[Intervention]:
    """Each steer, pause, approval, finding, plan revision and note once, oldest first."""
    with server.store.snapshot() as db:
        session = sessions.get(db, session_id)
        key = session.key
        events = [e for run in runs.latest(db, key, _ALL)[::-1] for e in _story(server, db, run)]
        events += drift.events_of(db, session)
        sent = [control_view(session_id, control) for control in controls.changed(db, key, 0, _ALL)]
        written = [note_view(row) for row in notes.of_session(db, key) if not row.reply_to]
    return page_of(interventions(events, sent, written), limit, cursor)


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
        plan, events = server.reads.run(db, run).plan, _story(server, db, run)
    return plan_history(events, plan.tasks if plan else (), revision)


def _story(server: Services, db: Connection, run: Row[Any]) -> list[Event]:
    with server.reads.folds.of(db, run.key, run.event_count) as fold:
        return list(fold.story)
