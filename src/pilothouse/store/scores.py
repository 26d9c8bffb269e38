"""Finding what people said of tasks."""

from typing import Any

from sqlalchemy import Connection, Row, select

from pilothouse.store.schema import runs, task_scores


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
    rows = db.execute(select(task_scores).where(task_scores.c.run == run))
    return {row.task_id: bool(row.correct) for row in rows}
