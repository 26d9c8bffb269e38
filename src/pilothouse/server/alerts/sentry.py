"""Looks at what has changed, behind ingest, and fires the rules that it meets."""

import asyncio
import time
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from pilothouse.ingest.folds import Folds
from pilothouse.model.masking import Masker
from pilothouse.server.alerts import firing, triggers
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.queries import alerts, audit
from pilothouse.store.queries.changes import changed_sessions
from pilothouse.store.schema import alert_rules
from pilothouse.store.store import Store
from pilothouse.store.writer import Write
from pilothouse.views.alerts import THRESHOLDS, Rule

type Job = Callable[[Write], object]

_PAUSE_SECONDS, _SAVE_SECONDS, _TIDY_SECONDS = 0.5, 30, 3600
#: It rests for this many times as long as it worked, up to a limit in seconds.
_REST_FACTOR, _MAX_REST = 30, 3


class Sentry:
    def __init__(self, store: Store, masker: Masker) -> None:
        self._store, self._masker = store, masker
        self._folds = Folds(keep_ended=False)
        self._saved_at = self._tidied_at = time.monotonic()
        with store.snapshot() as db:
            # Looking at something twice is harmless, so this is saved only now and then.
            self._position = self._saved = counters.read(db)[Counter.ALERTED]

    async def step(self) -> None:
        jobs, position, rest = await self._store.read(self._look)
        for start in range(0, len(jobs), 100):
            await asyncio.gather(*map(self._store.write, jobs[start : start + 100]))
        self._position = position
        await self._keep_house()
        await asyncio.sleep(rest)

    def _look(self, db: Connection) -> tuple[list[Job], int, float]:
        started, now_ns = time.thread_time(), time.time_ns()
        jobs: list[Job] = []
        on_events = []
        for row in alerts.everything(db, alert_rules):
            if not (rule := Rule.model_validate_json(row.rule)).enabled:
                continue
            if rule.when not in THRESHOLDS:
                on_events.append((row, rule))
            elif bool(what := triggers.breach(db, rule, now_ns)) != bool(row.breached):
                jobs.append(partial(firing.judge, read=row, what=what, masker=self._masker))
        position = latest = counters.read(db)[Counter.VERSION]
        if on_events and self._position < latest:
            changed, position = changed_sessions(db, self._position)
            jobs += [
                partial(firing.fire, read=row, what=what, masker=self._masker)
                for what in triggers.occurrences(db, self._folds, changed, self._position, now_ns)
                for row, rule in on_events
                if what.concerns(rule)
                and what.at_ns >= row.since_ns
                and not firing.has_fired(db, row.id, what)
            ]
        worked = time.thread_time() - started
        rest = min(max(worked * _REST_FACTOR, _PAUSE_SECONDS), _MAX_REST)
        return jobs, position, rest if position == latest else worked

    async def _keep_house(self) -> None:
        now, position = time.monotonic(), self._position
        if position != self._saved and now - self._saved_at > _SAVE_SECONDS:
            await self._store.write(lambda write: write.set(Counter.ALERTED, position))
            self._saved, self._saved_at = position, now
        if now - self._tidied_at > _TIDY_SECONDS:
            await self._store.write(firing.forget_old)
            await self._store.write(audit.forget_old)
            self._tidied_at = now
