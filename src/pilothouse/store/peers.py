"""The relay's peers, whose each remote task is, and the runs that its messages wait for."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, select, text

from pilothouse.store.dialect import Statement, among, upsert
from pilothouse.store.schema import peer_tasks, peers, runs, sessions
from pilothouse.store.writer import Write

_ADD_PEER = upsert(peers)
_SAVE_TASK = upsert(peer_tasks, update=[c.name for c in peer_tasks.c if not c.primary_key])
_FORGET_TASK = Statement(
    delete(peer_tasks).where(
        peer_tasks.c.peer == bindparam("of"), peer_tasks.c.id == bindparam("task")
    )
)
_TASKS = Statement(select(*list(peer_tasks.c)[:-1]).order_by(peer_tasks.c.changed_ns))
_RUNS = select(runs, sessions.c.id.label("session_id")).join(
    sessions, sessions.c.key == runs.c.session
)
# Spelled as in its index, which a bound parameter would not match.
_LIVE_RUNS = _RUNS.where(text("claimed_ns > 0"))


def every_peer(db: Connection) -> list[Row[Any]]:
    return list(db.execute(select(peers)))


def add(write: Write, peer: Sequence[object]) -> None:
    _ADD_PEER.run_many(write.db, [peer])


def remove(write: Write, peer_id: str) -> None:
    write.db.execute(delete(peers).where(peers.c.id == peer_id))


def every_task(db: Connection) -> list[Any]:
    """In order of their latest change."""
    return _TASKS.rows(db)


def save_tasks(
    write: Write, changed: Sequence[Sequence[object]], forgotten: Sequence[tuple[str, str]]
) -> None:
    _SAVE_TASK.run_many(write.db, [(*task, write.now_ns) for task in changed])
    _FORGET_TASK.run_many(write.db, forgotten)


def live_runs(db: Connection, earlier: Collection[int]) -> list[Row[Any]]:
    """Those that are live, then those of the `earlier` keys that no longer are."""
    live = list(db.execute(_LIVE_RUNS))
    if ended := set(earlier).difference(run.key for run in live):
        live += db.execute(_RUNS.where(among(runs.c.key, ended)))
    return live
