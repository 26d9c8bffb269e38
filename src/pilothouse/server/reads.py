"""Reads that both a route and the live socket make: stored rows, put through the views."""

from typing import Any

from sqlalchemy import Connection, Row

from pilothouse.ingest.folds import Folds
from pilothouse.model.session import SessionStatus
from pilothouse.server.stories import Stories
from pilothouse.store.queries import runs, spans
from pilothouse.store.state import SessionState
from pilothouse.views import sessions
from pilothouse.views.runs import RunView, run_view
from pilothouse.views.sessions import SessionDetail
from pilothouse.views.timeline import timeline_json

RUNS_IN_DETAIL = 20

#: The runs that a viewer has been shown: the key of each, and its count of events then.
type Seen = frozenset[tuple[int, int]]


class Reads:
    def __init__(self, folds: Folds) -> None:
        self.folds, self.stories = folds, Stories(folds)

    def run(self, db: Connection, row: Row[Any]) -> RunView:
        with self.folds.of(db, row.key, row.event_count) as fold:
            return run_view(row.id, SessionStatus(row.status), fold)

    def detail(self, db: Connection, session: Row[Any]) -> SessionDetail:
        return self.news(db, session, frozenset())[0]

    def news(self, db: Connection, session: Row[Any], seen: Seen) -> tuple[SessionDetail, Seen]:
        """Its detail, without the tasks that are as the viewer has `seen` them."""
        latest, before, views, shown = (
            runs.latest(db, session.key, RUNS_IN_DETAIL),
            dict(seen),
            [],
            set(),
        )
        for row in reversed(latest):
            with self.folds.of(db, row.key, row.event_count) as fold:
                events = None
                # Not if it has a gap, which a late event may fill, or is ahead of this snapshot.
                if fold.count == fold.last_sequence + 1 == row.event_count:
                    shown.add((row.key, fold.count))
                    if (known := before.get(row.key)) is not None:
                        events = runs.events_after(db, row.key, known - 1)
                views.append(run_view(row.id, SessionStatus(row.status), fold, events))
        live = any(row.claimed_ns for row in latest) or bool(latest and runs.live(db, session.key))
        return sessions.detail(session, views, live=live), frozenset(shown)

    def timeline(self, db: Connection, session: Row[Any], after: int, version: int) -> bytes | None:
        """A `Timeline` of what changed after a cursor, or of everything. None if nothing did."""
        if after < SessionState.load(session.state).reset:
            after = 0
        origin_ms = session.started_ns // 10**6
        count, columns, traces = spans.timeline(db, session.key, after, origin_ms * 10**6)
        if after and not count:
            return None
        return timeline_json(version, not after, origin_ms, columns, traces)
