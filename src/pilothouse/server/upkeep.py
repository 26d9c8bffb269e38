"""All that follows behind ingest. Each part is done by the one replica that holds its lease."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from pilothouse.ingest.intake import Intake
from pilothouse.ingest.upkeep import forward, retention, strays
from pilothouse.ingest.upkeep.duty import ASK_SECONDS, Duty
from pilothouse.ingest.upkeep.erase import Eraser
from pilothouse.ingest.upkeep.follow import Following
from pilothouse.ingest.upkeep.indexing import Indexer
from pilothouse.ingest.upkeep.pace import Pace
from pilothouse.ingest.upkeep.rolling import Roller
from pilothouse.ingest.upkeep.watching import Watcher
from pilothouse.server.alerts.outbox import Outbox
from pilothouse.server.alerts.sentry import Sentry
from pilothouse.server.settings import Settings
from pilothouse.store.counters import Counter
from pilothouse.store.store import Store

#: Background work to repeat, with the seconds to wait in between.
type Step = tuple[Callable[[], Awaitable[object]], float]

_TIDY_SECONDS = 60


class Upkeep:
    def __init__(self, settings: Settings, store: Store, intake: Intake) -> None:
        pace = Pace(lambda: intake.busy, lambda: intake.steerable())

        def stored(counter: Counter, less: int = 0) -> Callable[[], int]:
            return lambda: store.writer.counters[counter] - less

        self._store, indexer = store, Indexer(store)
        watcher = partial(Watcher, store, settings.stall_after)
        search = Following("search index", store, lambda: indexer, lambda: indexer.position, pace)
        self._drift = Following("drift detection", store, watcher, stored(Counter.WATCHED), pace)
        self.followers: list[Following[Any]] = [search, self._drift]
        # Forwarding is left out: an outage of the other backend must not stop ingest.
        intake.backlog = lambda: max(search.backlog, self._drift.backlog)
        forward.switch(store, on=bool(settings.forward))
        if settings.forward:
            sender = partial(forward.Forwarder, store, settings.forward, settings.forward_headers)
            sent = stored(Counter.FORWARD_FROM, 1)
            apart = Pace(pace.busy)  # Nothing is to wait for its turn behind a slow backend.
            self.followers.append(Following("forwarding", store, sender, sent, apart))

        self.eraser, self.outbox = Eraser(store, indexer, search.turn), Outbox(store)
        self._rolling = Duty(store, "roll-ups", partial(Roller, store, pace))
        self._alerting = Duty(store, "alerts", partial(Sentry, store, intake.masker))
        self._retaining = Duty(store, "retention", lambda: settings.retention)
        self.steps: list[Step] = [
            (self._tick, 1),
            (partial(_on_duty, self._rolling, self._roll), 0),
            (partial(_on_duty, self._alerting, Sentry.step), 0),
            (self._send_alerts, 0.5),
            (self.eraser.finish, _TIDY_SECONDS),  # What a crash has left half deleted.
            (strays.Strays(store, intake).step, strays.STEP_SECONDS),
        ]
        if settings.retention != retention.Retention():
            self.steps.append((partial(_on_duty, self._retaining, self._retain), 0))

    @property
    def rollups_behind(self) -> bool:
        if roller := self._rolling.worker:
            return roller.behind
        return self._store.writer.counters[Counter.ROLLED_UP] < self._store.writer.version

    def close(self) -> None:
        for following in self.followers:
            following.close()

    async def _tick(self) -> None:
        if watcher := self._drift.duty.worker:
            await asyncio.to_thread(watcher.tick)

    async def _roll(self, roller: Roller) -> None:
        await roller.step()
        # The other replicas learn from this that insights are up to date.
        position = roller.position
        if self._store.shared and position > self._store.writer.counters[Counter.ROLLED_UP]:
            await self._store.write(lambda write: write.set(Counter.ROLLED_UP, position))

    async def _send_alerts(self) -> None:
        if self._alerting.worker:
            await self.outbox.step()

    async def _retain(self, limits: retention.Retention) -> None:
        await retention.enforce(limits, self._store, self.eraser, self._retaining.lease.check)
        await asyncio.sleep(_TIDY_SECONDS)


async def _on_duty[T](duty: Duty[T], step: Callable[[T], Awaitable[None]]) -> None:
    if worker := duty.worker or await asyncio.to_thread(duty.take):
        await step(worker)
    else:
        await asyncio.sleep(ASK_SECONDS)
