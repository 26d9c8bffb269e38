"""What steered a session, told from all of its runs, and kept while people look at it."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row

from pilothouse.ingest.folds import Folds
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.store.queries import controls, drift, notes, runs
from pilothouse.views.controls import control_view
from pilothouse.views.interventions import Intervention, interventions
from pilothouse.views.notes import note_view

_CACHED_SESSIONS = 32
_ALL = 2**31
#: Every run has these, they can be large, and they tell of no intervention.
_OPENINGS = ("run_started", "plan_submitted")


@dataclass(slots=True)
class _Kept:
    #: By a run's key and its count of events. A long session has more runs than `Folds` keeps.
    events: dict[tuple[int, int], list[Event]] = field(default_factory=dict)
    #: After the versions of the session and of its controls that they were told at.
    told: tuple[tuple[int, int], list[Intervention]] = ((0, 0), [])


class Stories:
    def __init__(self, folds: Folds) -> None:
        self._folds = folds
        self._cache: OrderedDict[int, _Kept] = OrderedDict()
        self._lock = threading.Lock()

    def events(self, db: Connection, session: Row[Any]) -> list[Event]:
        """Those of its runs' stories, run by run, and then the server's findings."""
        kept = self._kept(session)
        known = kept.events
        kept.events = by_run = {
            run: known[run] if run in known else self._of_run(db, *run)
            for run in runs.event_counts(db, session.key)
        }
        return [event for each in by_run.values() for event in each] + drift.events_of(db, session)

    def interventions(self, db: Connection, session: Row[Any]) -> list[Intervention]:
        kept, sent = self._kept(session), controls.changed(db, session.key, 0, _ALL)
        versions = session.version, max((control.row.version for control in sent), default=0)
        told_at, told = kept.told
        if told_at != versions:
            told = interventions(
                self.events(db, session),
                [control_view(session.id, control) for control in sent],
                [note_view(row) for row in notes.of_session(db, session.key) if not row.reply_to],
            )
            kept.told = versions, told
        return told

    def _of_run(self, db: Connection, run: int, event_count: int) -> list[Event]:
        with self._folds.of(db, run, event_count, once=True) as fold:
            return [event for event in fold.story if event.WhichOneof("payload") not in _OPENINGS]

    def _kept(self, session: Row[Any]) -> _Kept:
        with self._lock:
            kept = self._cache.setdefault(session.key, _Kept())
            self._cache.move_to_end(session.key)
            if len(self._cache) > _CACHED_SESSIONS:
                self._cache.popitem(last=False)
            return kept
