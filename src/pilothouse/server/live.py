"""Live updates. They are read from the store after a cursor, so none is ever queued or missed."""

import asyncio
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Row, bindparam, func, select

from pilothouse.server.reads import Reads, Seen
from pilothouse.store import counters, schema
from pilothouse.store.counters import Counter, Counters
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import controls, sessions
from pilothouse.store.queries.controls import ApprovalState
from pilothouse.store.store import Store
from pilothouse.views.controls import approval_view, control_view
from pilothouse.views.sessions import summary
from pilothouse.views.shape import Shape

HEARTBEAT_SECONDS = 10
_MAX_SESSIONS, _MAX_APPROVALS, _MAX_CONTROLS = 50, 500, 200
#: After each round, rest for this many times its CPU time, so viewers can't starve ingest.
_REST_FACTOR, _MAX_REST = 4, 0.5
#: Sending costs time too. With many viewers, each gets fewer updates that hold more.
_UPDATES_PER_SECOND = 250

#: Sessions, each with the version at which one of its controls last changed.
_VIEWED = select(
    schema.sessions,
    select(func.max(schema.controls.c.version))
    .where(schema.controls.c.session == schema.sessions.c.key)
    .scalar_subquery()
    .label("steered"),
).where(schema.sessions.c.id.in_(bindparam("ids", expanding=True)))


class Watch(NamedTuple):
    session_id: str | None
    #: None asks for a snapshot.
    cursor: int | None
    seen: Seen = frozenset()


class Update(NamedTuple):
    #: Where its viewer is, once it has this.
    following: Watch
    #: A `LiveUpdate`.
    json: str


class Live:
    """Viewers that are at the same place share one read."""

    def __init__(self, store: Store, reads: Reads) -> None:
        #: The session and the person at each open socket.
        self.viewers: list[tuple[str | None, str]] = []
        self._store, self._reads = store, reads
        self._waiting: dict[Watch, set[asyncio.Future[Update]]] = {}
        self._wake = asyncio.Event()
        self._loop: asyncio.AbstractEventLoop | None = None
        store.writer.on_change.append(self._changed)

    @contextmanager
    def viewing(self, session_id: str | None, name: str) -> Generator[None]:
        self.viewers.append((session_id, name))
        try:
            yield
        finally:
            self.viewers.remove((session_id, name))

    async def now(self, watch: Watch) -> Update:
        updates, _ = await self._store.read(lambda db: self._read(db, [watch]))
        return updates[watch]

    async def next(self, watch: Watch) -> Update:
        """Wait for a change after the cursor, or until a heartbeat is due."""
        self._loop = asyncio.get_running_loop()
        future: asyncio.Future[Update] = self._loop.create_future()
        waiting = self._waiting.setdefault(watch, set())
        waiting.add(future)
        self._wake.set()
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    return await future
        finally:
            waiting.discard(future)
            if not waiting and self._waiting.get(watch) is waiting:
                del self._waiting[watch]
        return await self.now(watch)

    async def step(self) -> None:
        await self._wake.wait()
        self._wake.clear()
        version = self._store.writer.version
        if not (behind := [watch for watch in self._waiting if (watch.cursor or 0) < version]):
            return
        try:
            updates, seconds = await self._store.read(lambda db: self._read(db, behind))
        except Unavailable:
            self._wake.set()
            raise
        sent = 0
        for watch, update in updates.items():
            for future in self._waiting.pop(watch, ()):
                if not future.done():
                    future.set_result(update)
                    sent += 1
        await asyncio.sleep(min(max(seconds * _REST_FACTOR, sent / _UPDATES_PER_SECOND), _MAX_REST))

    def _changed(self) -> None:
        if self._loop and self._waiting and not self._wake.is_set():
            self._loop.call_soon_threadsafe(self._wake.set)

    def _read(self, db: Connection, watches: list[Watch]) -> tuple[dict[Watch, Update], float]:
        started, latest = time.thread_time(), counters.read(db)
        version, updates = latest[Counter.VERSION], {}
        shared: dict[int | None, dict[str, Any]] = {}
        ids = {watch.session_id for watch in watches if watch.session_id}
        rows = {row.id: row for row in db.execute(_VIEWED, {"ids": list(ids)})} if ids else {}
        for watch in watches:
            # A cursor from the future came from another database.
            cursor = None if watch.cursor is None or watch.cursor > version else watch.cursor
            if cursor not in shared:
                shared[cursor] = _lists(db, cursor, latest)
            session, seen = None, watch.seen
            if watch.session_id:
                session, seen = self._session(db, rows.get(watch.session_id), cursor, seen, latest)
            message = {"cursor": version, "now_ms": time.time() * 1000, "session": session}
            text = orjson.dumps(message | shared[cursor]).decode()
            updates[watch] = Update(Watch(watch.session_id, version, seen), text)
        return updates, time.thread_time() - started

    def _session(
        self, db: Connection, row: Row[Any] | None, cursor: int | None, seen: Seen, latest: Counters
    ) -> tuple[dict[str, Any] | None, Seen]:
        after = cursor or 0
        if row is None:
            news = cursor is None or latest[Counter.REMOVED] > cursor
            return {"detail": None, "timeline": None, "controls": []} if news else None, frozenset()
        steered = (row.steered or 0) > after
        if row.version <= after and not steered:
            return None, seen
        changed = controls.changed(db, row.key, after, _MAX_CONTROLS) if steered else []
        timeline = self._reads.timeline(db, row, after, latest[Counter.VERSION])
        detail, seen = self._reads.news(db, row, seen)
        return {
            "detail": _json(detail),
            "timeline": timeline and orjson.Fragment(timeline),
            "controls": [_json(control_view(row.id, control)) for control in changed],
        }, seen


def _lists(db: Connection, cursor: int | None, latest: Counters) -> dict[str, Any]:
    rows = [] if cursor is None else sessions.changed(db, cursor, _MAX_SESSIONS + 1)
    too_many, approvals = len(rows) > _MAX_SESSIONS, None
    if cursor is None or latest[Counter.APPROVALS] > cursor:
        found, _ = controls.page_of_approvals(db, ApprovalState.PENDING, None, _MAX_APPROVALS, None)
        approvals = [_json(approval_view(row)) for row in found]
    return {
        "sessions": [] if too_many else [_json(summary(row)) for row in rows],
        "refetch_sessions": cursor is None or too_many or latest[Counter.REMOVED] > cursor,
        "approvals": approvals,
        "alert": latest[Counter.ALERT],
    }


def _json(shape: Shape) -> orjson.Fragment:
    return orjson.Fragment(shape.model_dump_json())
