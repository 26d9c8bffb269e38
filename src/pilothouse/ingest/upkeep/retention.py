"""Deleting the sessions that were heard from longest ago, by age or to fit a size."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from sqlalchemy import Connection, select

from pilothouse.ingest.upkeep.erase import Eraser, remove_sessions, remove_traces
from pilothouse.store.queries import sessions as queries
from pilothouse.store.schema import runs, sessions, traces
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

#: One job deletes about this many spans, so that other writes get their turn.
_JOB_SPANS = 5000
#: A store past its size is cut to this share of it, so that it is not cut again at once.
_HEADROOM = 0.9


@dataclass(frozen=True, slots=True)
class Retention:
    """None keeps everything. A session with a live run is always kept."""

    seconds: float | None = None
    size: int | None = None


async def enforce(
    retention: Retention, store: Store, eraser: Eraser, check_lease: Callable[[Write], None]
) -> None:
    """Age counts from when the server last heard of a session, not from its spans' times."""

    def remove(write: Write, before_ns: int, weight: int) -> int:
        check_lease(write)  # Two replicas that each cut the excess would cut twice as much.
        return _remove_oldest(write, before_ns, weight)

    if retention.seconds is not None:
        before_ns = time.time_ns() - int(retention.seconds * 1e9)
        while await store.write(partial(remove, before_ns=before_ns, weight=_JOB_SPANS)):
            pass
    await eraser.finish()
    while retention.size and (used := await asyncio.to_thread(store.used_bytes)) > retention.size:
        total = sum(await store.read(queries.count))
        excess = left = max(1, round(total * (1 - _HEADROOM * retention.size / used)))
        while left > 0:
            job = partial(remove, before_ns=time.time_ns(), weight=min(left, _JOB_SPANS))
            if not (removed := await store.write(job)):
                break
            left -= removed
        await eraser.finish(compact=left < excess)
        if left > 0:
            return


def _remove_oldest(write: Write, before_ns: int, weight: int) -> int:
    """Remove sessions until their spans, and one for each, reach `weight`. Returns how much."""
    keys, removed, version = [], 0, 0
    for key, spans, version in _oldest(write.db, before_ns):  # noqa: B007
        keys.append(key)
        if (removed := removed + spans + 1) >= weight:
            break
    if keys:
        remove_sessions(write, keys)
        # Traces that never made a session go with the sessions of their time.
        remove_traces(write, (traces.c.session == 0) & (traces.c.version <= version))
    return removed


def _oldest(db: Connection, before_ns: int) -> list[tuple[int, int, int]]:
    live = select(runs.c.session).where(runs.c.claimed_ns > 0)
    query = (
        select(sessions.c.key, sessions.c.span_count, sessions.c.version)
        .where(sessions.c.updated_ns < before_ns, sessions.c.key.not_in(live))
        .order_by(sessions.c.version)
        .limit(500)
    )
    return [(key, spans, version) for key, spans, version in db.execute(query)]
