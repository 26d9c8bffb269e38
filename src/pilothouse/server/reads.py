"""Reads that both a route and the live socket make: stored rows, put through the views."""

from typing import Any

from sqlalchemy import Connection, Row

from pilothouse.ingest.folds import Folds
from pilothouse.model.session import SessionStatus
from pilothouse.store import runs, spans
from pilothouse.store.state import SessionState
from pilothouse.views import sessions
from pilothouse.views.runs import RunView, run_view
from pilothouse.views.sessions import SessionDetail
from pilothouse.views.timeline import timeline_json

RUNS_IN_DETAIL = 20


class Reads:
    def __init__(self, folds: Folds) -> None:
        self.folds = folds

    def run(self, db: Connection, row: Row[Any]) -> RunView:
        with self.folds.of(db, row.key, row.event_count) as fold:
            return run_view(row.id, SessionStatus(row.status), fold)

    def detail(self, db: Connection, session: Row[Any]) -> SessionDetail:
        latest = runs.latest(db, session.key, RUNS_IN_DETAIL)
        views = [self.run(db, row) for row in reversed(latest)]
        return sessions.detail(session, views, live=bool(latest and runs.live(db, session.key)))

    def timeline(self, db: Connection, session: Row[Any], after: int, version: int) -> bytes | None:
        """A `Timeline` of what changed after a cursor, or of everything. None if nothing did."""
        if after < SessionState.load(session.state).reset:
            after = 0
        origin_ms = session.started_ns // 10**6
        count, columns, traces = spans.timeline(db, session.key, after, origin_ms * 10**6)
        if after and not count:
            return None
        return timeline_json(version, not after, origin_ms, columns, traces)
