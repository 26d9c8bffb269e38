"""Finding what people said of tasks."""

from typing import Any

from sqlalchemy import Connection, Row, bindparam, select

from pilothouse.store.dialect import Statement
from pilothouse.store.schema import runs, task_scores

_OF_RUN = Statement(
    select(task_scores.c.task_id, task_scores.c.correct).where(
        task_scores.c.run == bindparam("run")
    )
)


def of_session(db: Connection, session: int) -> list[Row[Any]]:
    """Oldest first, each with its `run_id`."""
    query = (
        select(task_scores, runs.c.id.label("run_id"))
        .join(runs, runs.c.key == task_scores.c.run)
        .where(runs.c.session == session)
        .order_by(task_scores.c.scored_ns, task_scores.c.run, task_scores.c.task_id)
    )
    return list(db.execute(query))


def of_run(db: Connection, run: int) -> dict[str, bool]:
    """Whether each task that has a score is correct."""
    return {task_id: bool(correct) for task_id, correct in _OF_RUN.rows(db, run)}
