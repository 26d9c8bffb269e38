"""Remote tasks' owners, in the store, so that every replica knows them."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection

from pilothouse.relay.tasks import MAX_TASKS, RemoteTask, updated
from pilothouse.server.relay.turns import Turns
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import peers
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

_GATHER_SECONDS = 0.25
#: The oldest are forgotten each time that this many more have been stored.
_TRIM_EVERY = MAX_TASKS // 10


class StoredTasks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[tuple[str, str], RemoteTask] = {}
        self._saving, self._wake = Turns(self._save), asyncio.Event()
        self._until_trim = 0

    async def find(self, peer: str, ids: Collection[str]) -> dict[str, RemoteTask]:
        newer = [task for each in ids if (task := self._unsaved.get((peer, each)))]
        found = await self._store.read(partial(_stored, peer=peer, ids=ids))
        return found | {task.id: updated(found.get(task.id), task) for task in newer}

    async def note(self, task: RemoteTask, *, new: bool) -> None:
        key = task.peer, task.id
        self._unsaved[key] = updated(self._unsaved.get(key), task)
        if len(self._unsaved) > MAX_TASKS:
            del self._unsaved[next(iter(self._unsaved))]
        self._wake.set()
        if new and self._store.shared:  # Its sender's next call may go to another replica.
            with suppress(Unavailable):  # The peer has done the work, so its answer must pass.
                await self._saving.take()

    def forget_peer(self, peer: str) -> None:
        self._unsaved = {k: t for k, t in self._unsaved.items() if peer not in (t.peer, t.sender)}

    async def step(self) -> None:
        await self._wake.wait()
        await asyncio.sleep(_GATHER_SECONDS)
        await self.flush()
        if not self._unsaved:
            self._wake.clear()
        if self._until_trim <= 0:
            if oldest := await self._store.read(partial(peers.oldest_kept, count=MAX_TASKS)):
                await self._store.write(partial(peers.forget_tasks, before_ns=oldest))
            self._until_trim = _TRIM_EVERY

    async def flush(self) -> None:
        """Raises `Unavailable`, and keeps what it could not store."""
        if self._unsaved:
            await self._saving.take()

    async def _save(self) -> None:
        if batch := dict(self._unsaved):
            await self._store.write(partial(_merge, seen=batch.values()), urgent=True)
            self._unsaved = {k: t for k, t in self._unsaved.items() if batch.get(k) is not t}
            self._until_trim -= len(batch)


def latest(db: Connection, seen: Iterable[RemoteTask]) -> list[RemoteTask]:
    """Each task as it is stored, with whatever is news in what was seen of it."""
    by_peer = defaultdict(list)
    for task in seen:
        by_peer[task.peer].append(task)
    merged = []
    for peer, own in by_peer.items():
        known = _stored(db, peer, [task.id for task in own])
        merged += [updated(known.get(task.id), task) for task in own]
    return merged


def _merge(write: Write, seen: Iterable[RemoteTask]) -> None:
    peers.save_tasks(write, latest(write.db, seen))


def _stored(db: Connection, peer: str, ids: Collection[str]) -> dict[str, RemoteTask]:
    return {task.id: task for task in map(RemoteTask._make, peers.tasks(db, peer, ids))}
