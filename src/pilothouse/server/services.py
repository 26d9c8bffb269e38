"""The parts of a running server, and how a route gets them."""

import asyncio
import logging
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from pilothouse.ingest import retention
from pilothouse.ingest.erase import Eraser
from pilothouse.ingest.folds import Folds
from pilothouse.ingest.follow import Follower, Following
from pilothouse.ingest.forward import Forwarder, stop_forwarding
from pilothouse.ingest.indexing import Indexer
from pilothouse.ingest.intake import Intake
from pilothouse.ingest.rolling import Roller
from pilothouse.ingest.watching import Watcher
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.server.access.keyring import REFRESH_SECONDS, Keyring
from pilothouse.server.access.passwords import Passwords
from pilothouse.server.agents import Agents
from pilothouse.server.alerts.outbox import Outbox
from pilothouse.server.alerts.sentry import Sentry
from pilothouse.server.launches.service import Launches
from pilothouse.server.live import Live
from pilothouse.server.reads import Reads
from pilothouse.server.relay.mounted import MountedRelay
from pilothouse.server.settings import Settings
from pilothouse.server.watchdog import Watchdog
from pilothouse.store.errors import CannotOpen, Unavailable
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

_TIDY_SECONDS = 60


class Services:
    """Opens the store, or raises `CannotOpen`."""

    def __init__(self, settings: Settings) -> None:
        masker = Masker(settings.mask_patterns, capture_content=settings.capture_content)
        self.settings = settings
        self.store = store = Store(settings.database)
        self.keyring, self.passwords = Keyring(store), Passwords()
        if settings.shared and not self.keyring.has_accounts:
            store.close()
            raise CannotOpen(_needs_account(settings))
        self.intake = Intake(store, masker, Prices(settings.prices))
        self.reads = Reads(Folds())
        self.agents = Agents(store, self.intake)
        self.launches = Launches(settings, store, self.intake, self.agents)
        self.live = Live(store, self.reads)
        self.relay = MountedRelay(settings.topology, store, self.intake, self.agents)
        self.roller = Roller(store, lambda: self.intake.busy)
        self.outbox = Outbox(store)
        self.followers: list[Following] = []
        self._holding_back: list[Following] = []
        self.intake.backlog = lambda: max(each.backlog for each in self._holding_back)

        indexer = Indexer(store)
        self.eraser = Eraser(store, indexer, self.follow("search index", indexer))
        self.watcher = Watcher(store, settings.stall_after)
        self.follow("drift detection", self.watcher)
        if settings.forward:
            forwarder = Forwarder(store, settings.forward, settings.forward_headers)
            self.follow("forwarding", forwarder, holds_back=False)
        else:
            stop_forwarding(store)

    def follow(self, name: str, follower: Follower, *, holds_back: bool = True) -> Following:
        """Start a follower. If it `holds_back`, ingest is refused when it falls too far behind."""
        following = Following(name, self.store, follower, lambda: self.intake.busy)
        self.followers.append(following)
        if holds_back:
            self._holding_back.append(following)
        return following

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Background work goes on inside the block. After it, the store is closed."""
        tidy = partial(retention.enforce, self.settings.retention, self.store, self.eraser)
        steps: list[tuple[Callable[[], Awaitable[None]], float]] = [
            (self.live.step, 0),
            (self.keyring.refresh, REFRESH_SECONDS),
            (self.agents.dispatch, 0),
            (Watchdog(self.store, self.agents).step, 1),
            (partial(asyncio.to_thread, self.watcher.tick), 1),
            (self.roller.step, 0),
            (Sentry(self.store, self.intake.masker, self.agents.wake).step, 0),
            (self.outbox.step, 0.5),
            (tidy, _TIDY_SECONDS),
            *self.relay.steps,
        ]
        tasks = [asyncio.create_task(_repeat(step, pause)) for step, pause in steps]
        try:
            async with self.launches.running():
                yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            self.outbox.close()
            await self.relay.close()
            await asyncio.to_thread(self.close)

    def close(self) -> None:
        for following in self.followers:
            following.close()
        self.intake.close()
        self.store.close()


def _needs_account(settings: Settings) -> str:
    place = ["--db", settings.db] if settings.db else ["--data", str(settings.database.parent)]
    return (
        f"{'--public-url' if settings.public else f'--host {settings.host}'} lets other machines "
        "in, so the server needs accounts. Make the first one:\n\n"
        f"  pilothouse account add YOUR_NAME --role admin {shlex.join(place)}"
    )


async def _repeat(step: Callable[[], Awaitable[None]], pause: float) -> None:
    while True:
        try:
            await step()
        except Unavailable:  # The writer has logged why.
            await asyncio.sleep(1)
        except Exception:
            log.exception("Background work failed, and will be tried again.")
            await asyncio.sleep(1)
        await asyncio.sleep(pause)


async def _services(connection: HTTPConnection) -> Services:
    services: Services = connection.app.state.services
    return services


#: Annotate a route's parameter with this.
Server = Annotated[Services, Depends(_services)]
