"""The relay inside `pilothouse serve`. It costs nothing until there is a peer."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from pilothouse.ingest.intake import Intake
from pilothouse.relay.peers import Peer, Peers
from pilothouse.relay.relay import Relay
from pilothouse.relay.topology import Topology
from pilothouse.server.agents import Agents
from pilothouse.server.relay.ownership import StoredTasks
from pilothouse.server.relay.recording import Recording
from pilothouse.server.relay.steering import Steering
from pilothouse.store.counters import Counter
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import peers
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

type Step = Callable[[], Awaitable[None]]

_SIGNS_OF_USE = (Counter.PEERS, Counter.RELAY_ORDERS)


class MountedRelay(Relay):
    """The store is the truth about its peers and their tasks, here and on every other replica."""

    def __init__(self, topology: Topology, store: Store, intake: Intake, agents: Agents) -> None:
        self._store, self._agents = store, agents
        self._recording, self._stored = Recording(intake), StoredTasks(store)
        super().__init__(topology, self._recording.exchange, self._stored)
        self._steering: Steering | None = None

    @property
    def steps(self) -> list[tuple[Step, float]]:
        """Background work to repeat, each with the seconds to wait in between."""
        storing = [(self._recording.step, 0), (self._stored.step, 0)]
        return [*storing, (self._steer, 0), (self._cancel, 0), (self._claim, 1)]

    async def catch_up(self) -> None:
        await self._steered().catch_up()

    async def register(self, peer: Peer) -> None:
        await self._store.write(partial(_add, peer=peer), urgent=True)

    async def remove(self, peer: Peer) -> None:
        job = partial(peers.remove, peer_id=peer.id, digest=peer.digest)
        await self._store.write(job, urgent=True)
        await self.catch_up()

    async def store_tasks(self) -> None:
        """So that a cancel finds them."""
        await self._stored.flush()

    async def close(self) -> None:
        if self._steering:
            await self._steering.cancelling.close()
        await self.line.close()
        with suppress(Unavailable):
            await self._stored.flush()
            await self._recording.flush()

    def _steered(self) -> Steering:
        self._steering = self._steering or Steering(self, self._store, self._stored)
        return self._steering

    async def _once_in_use(self) -> Steering:
        while not any(self._store.writer.counters[name] for name in _SIGNS_OF_USE):
            await asyncio.sleep(0.5)
        return self._steered()

    async def _steer(self) -> None:
        await (await self._once_in_use()).step()

    async def _cancel(self) -> None:
        await (await self._once_in_use()).cancelling.step()

    async def _claim(self) -> None:
        """Its open spans are lost only if the server dies."""
        under_way = self.traffic.under_way()
        self._agents.claim_traces(each.trace_id.hex() for each in under_way if each.notable)


def _add(write: Write, peer: Peer) -> None:
    Peers(map(Peer._make, peers.every_peer(write.db))).add(peer)
    peers.add(write, peer)
