"""The parts of a running server, and how a route gets them."""

import asyncio
import logging
import shlex
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

from fastapi import Depends
from starlette.requests import HTTPConnection

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.intake import Intake
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.runtime.background import Background
from pilothouse.server.access.keyring import REFRESH_SECONDS, Keyring
from pilothouse.server.access.passwords import Passwords
from pilothouse.server.agents import Agents
from pilothouse.server.changes import Changes
from pilothouse.server.launches.roster import observed
from pilothouse.server.launches.service import Launches
from pilothouse.server.live import Live
from pilothouse.server.masks import agree_on_masks
from pilothouse.server.notices import STEP_SECONDS, Notices
from pilothouse.server.reads import Reads
from pilothouse.server.relay.mounted import MountedRelay
from pilothouse.server.settings import Settings
from pilothouse.server.upkeep import Step, Upkeep
from pilothouse.server.watchdog import Watchdog
from pilothouse.store.errors import CannotOpen, Unavailable
from pilothouse.store.store import Store

log = logging.getLogger(__name__)


class Services:
    """Opens the store, or raises `CannotOpen`."""

    def __init__(self, settings: Settings) -> None:
        masker = Masker(settings.mask_patterns, capture_content=settings.capture_content)
        self.settings = settings
        self.store = store = Store(settings.database)
        self.keyring, self.passwords = Keyring(store), Passwords(store)
        self.changes, self.notices = Changes(store), Notices(store)
        try:
            if settings.shared and not self.keyring.has_accounts:
                raise CannotOpen(_needs_account(settings))
            if store.shared:
                agree_on_masks(settings, self.notices)
        except CannotOpen:
            store.close()
            raise
        self.intake = Intake(store, masker, Prices(settings.prices))
        self.reads = Reads(Folds())
        self.agents = Agents(store, self.intake)
        self.intake.steerable = lambda: any(each.run_ids for each in [*self.agents.connections])
        self.launches = Launches(settings, store, self.intake, self.agents, self.changes)
        self.live = Live(store, self.reads)
        self.relay = MountedRelay(settings.topology, store, self.intake, self.agents)
        self.upkeep = Upkeep(settings, store, self.intake)
        self.notices.post("agents", lambda: observed(self.agents.connections))
        self.notices.post("viewers", lambda: sorted(set(self.live.viewers), key=str))
        self.notices.post(
            "dropped", lambda: [each for each in self.agents.dropped.items() if each[1]]
        )

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        """Background work goes on inside the block. After it, the store is closed."""
        steps: list[Step] = [
            (self.live.step, 0),
            (self.keyring.refresh, REFRESH_SECONDS),
            (self.agents.dispatch, 0),
            (Watchdog(self.store, self.agents).step, 1),
            (self.notices.step, STEP_SECONDS),
            *self.upkeep.steps,
            *self.relay.steps,
        ]
        work = Background()
        for step, pause in steps:
            work.start(_repeat(step, pause))
        try:
            async with self.launches.running():
                yield
        finally:
            await work.close()
            self.upkeep.outbox.close()
            await self.relay.close()
            with suppress(Unavailable):
                await self.notices.withdraw()
            await asyncio.to_thread(self.close)

    def close(self) -> None:
        self.upkeep.close()
        self.intake.close()
        self.store.close()


def _needs_account(settings: Settings) -> str:
    hint = ""
    if not isinstance(database := settings.database, Path):
        place, hint = ["--db", str(database)], ", with the database's password in PGPASSWORD"
    else:
        place = ["--db", settings.db] if settings.db else ["--data", str(database.parent)]
    return (
        f"{'--public-url' if settings.public else f'--host {settings.host}'} lets other machines "
        f"in, so the server needs accounts. Make the first one{hint}:\n\n"
        f"  pilothouse account add YOUR_NAME --role admin {shlex.join(place)}"
    )


async def _repeat(step: Callable[[], Awaitable[object]], pause: float) -> None:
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
