"""A log in Temporal, of any length and with one writer at a time.

It is a row of workflows, the volumes, that no worker runs: each only collects signals. To start the
next volume is to become the writer, and a write counts only if there is no next volume after it.
"""

import asyncio
from itertools import count

from pilothouse.model.errors import JournalError
from pilothouse.workers.temporal import names
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.stream import CHUNK_BYTES, Inbox, pack

#: Temporal warns of a history at 10 MB or 10,240 events, and ends it at five times that.
VOLUME_BYTES = 8_000_000
VOLUME_SIGNALS = 5000
_UNPOLLED_QUEUE = "pilothouse/journals"


class Deposed(Exception):
    """Another process owns the run now."""


class Volumes:
    def __init__(self, cluster: Cluster, plan_id: str) -> None:
        self._cluster, self._plan_id = cluster, plan_id
        #: The first volume of this writer. A later writer has a higher one.
        self.epoch = 0
        self._number = -1
        self._bytes = self._signals = 0
        #: So that this writer's own next volume is not taken for another's.
        self._turning = asyncio.Lock()

    @property
    def begun(self) -> bool:
        return self._number >= 0

    async def create(self) -> None:
        await self._open_next()

    async def take_over(self) -> list[bytes]:
        """Become the writer, and give every entry so far."""
        while await self._exists(self._number + 1):
            self._number += 1
        await self._open_next()
        self.epoch = self._number
        entries, counts = await self._read()
        # So that what an earlier writer adds from now on is never read.
        await self._signal(counts[: self.epoch])
        return entries

    async def read(self) -> list[bytes]:
        return (await self._read())[0]

    async def append(self, entries: list[bytes]) -> None:
        """Raises `Deposed`."""
        data = pack(entries)
        for start in range(0, len(data), CHUNK_BYTES):
            if self._bytes >= VOLUME_BYTES or self._signals >= VOLUME_SIGNALS:
                await self._open_next()
            chunk = data[start : start + CHUNK_BYTES]
            await self._signal(chunk)
            self._bytes += len(chunk)
        await self.verify()

    async def verify(self) -> None:
        """Raises `Deposed`."""
        async with self._turning:
            if await self._exists(self._number + 1):
                raise Deposed

    async def close(self) -> None:
        """They can still be read, until the namespace's retention ends."""
        for number in range(self._number + 1):
            await self._cluster.close(self._id(number))

    def _id(self, number: int) -> str:
        return f"{self._plan_id}/journal-{number}"

    async def _exists(self, number: int) -> bool:
        return await self._cluster.is_open(self._id(number)) is not None

    async def _open_next(self) -> None:
        async with self._turning:
            following = self._id(self._number + 1)
            if not await self._cluster.start(following, names.JOURNAL, _UNPOLLED_QUEUE):
                raise Deposed
            self._number += 1
        self._bytes = self._signals = 0

    async def _signal(self, value: bytes | list[int]) -> None:
        if not await self._cluster.signal(self._id(self._number), "append", value):
            await self.verify()
            raise JournalError(f"The journal {self._id(self._number)} was ended in Temporal.")
        self._signals += 1

    async def _read(self) -> tuple[list[bytes], list[int]]:
        """The entries, and how many signals of each volume they come from."""
        volumes: list[list[bytes | list[int]]] = []
        counts: list[int] = []
        for number in count():
            if (signals := await self._cluster.signals(self._id(number))) is None:
                break
            volumes.append([value for (value,) in signals])
            if signals and isinstance(signals[0][0], list):
                counts = signals[0][0]
        for volume, kept in zip(volumes, counts, strict=False):
            del volume[kept:]
        entries, inbox = [], Inbox()
        for value in (value for volume in volumes for value in volume):
            if isinstance(value, list):
                inbox = Inbox()  # The writer before may have died in the middle of an entry.
            else:
                entries += inbox.add(inbox.received, value)
        return entries, [len(volume) for volume in volumes]
