"""The relay inside `pilothouse serve`. It costs nothing until there is a peer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from pilothouse.ingest.intake import Intake
from pilothouse.relay.peers import Peer, Peers
from pilothouse.relay.relay import Relay
from pilothouse.relay.tasks import RemoteTask, Tasks
from pilothouse.relay.topology import Topology
from pilothouse.server.agents import Agents
from pilothouse.server.relay.recording import Recording
from pilothouse.server.relay.steering import Steering
from pilothouse.store import peers
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store

Step = Callable[[], Awaitable[None]]


class MountedRelay:
    def __init__(self, topology: Topology, store: Store, intake: Intake, agents: Agents) -> None:
        self._topology, self._store, self._agents = topology, store, agents
        self._intake, self._recording = intake, Recording(store, intake)
        self._relay: Relay | None = None
        self._steering: Steering | None = None
        self._opening, self._open = asyncio.Lock(), asyncio.Event()

    @property
    def steps(self) -> list[tuple[Step, float]]:
        """Background work to repeat, each with the seconds to wait in between."""
        return [(self._recording.step, 0), (self._steer, 0), (self._claim, 1)]

    async def opened(self) -> Relay:
        if self._relay:
            return self._relay
        async with self._opening:
            if not self._relay:
                known, tasks = await self._store.read(self._load)
                record = self._recording.exchange
                self._relay = Relay(self._topology, record, peers=known, tasks=tasks, registry=self)
                self._steering = Steering(self._relay, self._store, self._intake)
                self._open.set()
            return self._relay

    async def save(self, peer: Peer) -> None:
        await self._store.write(partial(peers.add, peer=peer), urgent=True)

    async def erase(self, peer: Peer) -> None:
        await self._store.write(partial(peers.remove, peer_id=peer.id), urgent=True)

    async def close(self) -> None:
        if self._relay:
            await self._relay.line.close()
            with suppress(Unavailable):
                await self._recording.flush()

    def _load(self, db: Connection) -> tuple[Peers, Tasks]:
        tasks = Tasks(map(RemoteTask._make, peers.every_task(db)), self._recording.task)
        return Peers(map(Peer._make, peers.every_peer(db))), tasks

    async def _steer(self) -> None:
        if self._steering:
            await self._steering.step()
        elif await self._store.read(peers.every_peer):  # Their tasks may need cancelling.
            await self.opened()
        else:
            await self._open.wait()

    async def _claim(self) -> None:
        """Its open spans are lost only if the server dies."""
        await self._open.wait()
        under_way = (await self.opened()).traffic.under_way()
        self._agents.claim_traces(each.trace_id.hex() for each in under_way if each.notable)
