"""Scoring a task as correct or not. A task has one score, and the latest stands."""

from typing import Any, NamedTuple

from sqlalchemy import Row, delete

from pilothouse.ingest.ledger import Ledger
from pilothouse.model.text import clean
from pilothouse.store.dialect import upsert
from pilothouse.store.queries import runs
from pilothouse.store.schema import task_scores
from pilothouse.store.writer import Write

_REPLACE = upsert(task_scores, update=["correct", "scored_ns", "author"])
_KEEP = upsert(task_scores)


class Score(NamedTuple):
    run_id: str
    task_id: str
    #: None takes the score away.
    correct: bool | None
    scored_ns: int
    author: str


def save(write: Write, score: Score, *, replace: bool = True) -> None:
    """A score of a run that is not stored changes nothing."""
    if not (run := runs.find(write.db, score.run_id)):
        return
    if score.correct is None:
        which = task_scores.c.run == run.key, task_scores.c.task_id == score.task_id
        write.db.execute(delete(task_scores).where(*which))
    else:
        row = run.key, score.task_id, int(score.correct), score.scored_ns, score.author
        (_REPLACE if replace else _KEEP).run_many(write.db, [row])
    ledger = Ledger(write)
    ledger.session(run.session)
    ledger.save()


def to_export(row: Row[Any]) -> dict[str, object]:
    names = {"run_id": row.run_id, "task_id": row.task_id, "author": row.author}
    return names | {"correct": bool(row.correct), "scored_ns": str(row.scored_ns)}


def from_export(line: dict[str, Any]) -> Score:
    if not isinstance(line["correct"], bool):
        raise ValueError("a score's `correct` is true or false")
    run_id, task_id, author = (clean(str(line[name])) for name in ("run_id", "task_id", "author"))
    return Score(run_id, task_id, line["correct"], int(line["scored_ns"]) % 2**63, author)
