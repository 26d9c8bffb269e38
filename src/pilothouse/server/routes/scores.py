"""Whether a person found a task's result correct."""

import time
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field, StrictBool
from sqlalchemy import Connection

from pilothouse.ingest.scores import Score, save
from pilothouse.model.text import suggestion
from pilothouse.server.identity import Author
from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server
from pilothouse.store.errors import NotFound
from pilothouse.store.queries import runs, scores, sessions
from pilothouse.views.shape import Page, Shape, page_of

router = APIRouter(tags=["Scores"])


class TaskScoreRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    correct: StrictBool | None = Field(description="Null takes the score away.")


class TaskScore(Shape):
    run_id: str
    task_id: str
    correct: bool
    author: str
    scored_ms: float


@router.get(f"{SESSION}/scores")
def list_scores(
    server: Server, session_id: str, limit: Limit = 500, cursor: Offset = 0
) -> Page[TaskScore]:
    """Oldest first."""
    with server.store.snapshot() as db:
        rows = scores.of_session(db, sessions.get(db, session_id).key)
    found = [TaskScore(**row._asdict(), scored_ms=row.scored_ns / 1e6) for row in rows]
    return page_of(found, limit, cursor)


@router.put(SESSION + "/runs/{run_id:id}/tasks/{task_id:id}/score", status_code=204)
async def score_task(
    server: Server,
    author: Author,
    session_id: str,
    run_id: str,
    task_id: str,
    body: TaskScoreRequest,
) -> None:
    """It replaces any earlier score of that task."""

    def check(db: Connection) -> None:
        key, run = sessions.get(db, session_id).key, runs.find(db, run_id)
        if run is None or run.session != key:
            raise NotFound(f"This session has no run {run_id!r}.")
        with server.reads.folds.of(db, run.key, run.event_count) as fold:
            if task_id not in (tasks := fold.session.graph.tasks):
                raise NotFound(f"This run has no task {task_id!r}.{suggestion(task_id, tasks)}")

    await server.store.read(check)
    score = Score(run_id, task_id, body.correct, time.time_ns(), author)
    await server.store.write(partial(save, score=score), urgent=True)
