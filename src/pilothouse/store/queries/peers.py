"""The relay's peers, whose each remote task is, and the runs that its messages wait for."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection, Row, bindparam, delete, or_, select, text

from pilothouse.store.counters import Counter
from pilothouse.store.dialect import Statement, among, listed, upsert
from pilothouse.store.schema import OPEN_TASK, peer_tasks, peers, runs, sessions
from pilothouse.store.writer import Write

_ADD_PEER = upsert(peers)
_SAVE_TASK = upsert(peer_tasks, update=["state", "changed_ns"])
_TASKS = select(*list(peer_tasks.c)[:-1])
_NAMED = Statement(_TASKS.where(peer_tasks.c.peer == bindparam("peer"), among(peer_tasks.c.id)))
_OPEN = Statement(_TASKS.where(peer_tasks.c.context_id == bindparam("context"), text(OPEN_TASK)))
_RUNS = select(runs, sessions.c.id.label("session_id")).join(
    sessions, sessions.c.key == runs.c.session
)
# Spelled as in its index, which a bound parameter would not match.
_LIVE_RUNS = _RUNS.where(text("claimed_ns > 0"))


def every_peer(db: Connection) -> list[Row[Any]]:
    return list(db.execute(select(peers)))


def add(write: Write, peer: Sequence[object]) -> None:
    _ADD_PEER.run_many(write.db, [peer])
    write.advance(Counter.PEERS)


def remove(write: Write, peer_id: str, digest: str) -> None:
    """With the tasks that it asked for or worked on."""
    which = peers.c.id == peer_id, peers.c.digest == digest
    if write.db.execute(delete(peers).where(*which)).rowcount:
        own = or_(peer_tasks.c.peer == peer_id, peer_tasks.c.sender == peer_id)
        write.db.execute(delete(peer_tasks).where(own))
        write.advance(Counter.PEERS)


def tasks(db: Connection, peer: str, ids: Collection[str]) -> list[Any]:
    return _NAMED.rows(db, peer, listed(ids))


def open_tasks(db: Connection, context_id: str) -> list[Any]:
    return _OPEN.rows(db, context_id)


def save_tasks(write: Write, changed: Sequence[Sequence[object]]) -> None:
    _SAVE_TASK.run_many(write.db, [(*task, write.now_ns) for task in changed])


def oldest_kept(db: Connection, count: int) -> int | None:
    """When the last of the latest `count` tasks changed. None if there are fewer."""
    changed = peer_tasks.c.changed_ns
    latest = select(changed).order_by(changed.desc())
    found: int | None = db.scalar(latest.offset(count - 1).limit(1))
    return found


def forget_tasks(write: Write, before_ns: int) -> None:
    write.db.execute(delete(peer_tasks).where(peer_tasks.c.changed_ns < before_ns))


def live_runs(db: Connection, earlier: Collection[int]) -> list[Row[Any]]:
    """Those that are live, then those of the `earlier` keys that no longer are."""
    live = list(db.execute(_LIVE_RUNS))
    if ended := set(earlier).difference(run.key for run in live):
        live += db.execute(_RUNS.where(among(runs.c.key, ended)))
    return live
