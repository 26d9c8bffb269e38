"""What only one replica knows, such as who is connected to it, posted for the others to read.

A notice is renewed while its replica lives, and runs out soon after. No run depends on one.
"""

import asyncio
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import orjson
from sqlalchemy import delete, select

from pilothouse.model.ids import new_id
from pilothouse.store.dialect import upsert
from pilothouse.store.schema import notices
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

STEP_SECONDS = 0.5
_RENEW_SECONDS, LIFE_SECONDS = 3, 10
_EMPTY = b"[]"
_POST = upsert(notices, update=["expires_ns", "data"])


class Notices:
    def __init__(self, store: Store) -> None:
        self._store, self._replica = store, new_id()
        self._sources: dict[str, Callable[[], Sequence[Any]]] = {}
        #: By topic: what was last written, and when.
        self._posted: dict[str, tuple[bytes, float]] = {}

    def post(self, topic: str, source: Callable[[], Sequence[Any]]) -> None:
        """`source` gives this replica's items, which must be JSON. It is called on the loop."""
        self._sources[topic] = source

    async def gather(self, topic: str) -> list[Any]:
        """This replica's items as they are now, then those of the others."""
        others = await asyncio.to_thread(self.of_others, topic) if self._store.shared else []
        return [*orjson.loads(orjson.dumps(self._sources[topic]())), *others]

    def of_others(self, topic: str) -> list[Any]:
        """It blocks, so keep it off the event loop."""
        query = select(notices.c.data).where(
            notices.c.topic == topic,
            notices.c.replica != self._replica,
            notices.c.expires_ns > time.time_ns(),
        )
        with self._store.snapshot() as db:
            posted = db.scalars(query.order_by(notices.c.replica))
            return [item for data in posted for item in orjson.loads(data)]

    async def step(self) -> None:
        now, due = time.monotonic(), {}
        for topic, source in self._sources.items() if self._store.shared else ():
            data = orjson.dumps(source())
            posted, at = self._posted.get(topic, (_EMPTY, now))
            if data != posted or (data != _EMPTY and now - at > _RENEW_SECONDS):
                due[topic] = data
        if due:
            await self._store.write(partial(self._save, due=due), urgent=True)
            self._posted |= {topic: (data, now) for topic, data in due.items()}

    async def withdraw(self) -> None:
        if self._posted:
            await self._store.write(partial(self._save, due=dict.fromkeys(self._posted, _EMPTY)))

    def _save(self, write: Write, due: dict[str, bytes]) -> None:
        write.db.execute(delete(notices).where(notices.c.expires_ns < write.now_ns))
        expires_ns = write.now_ns + LIFE_SECONDS * 10**9
        rows = [(self._replica, topic, expires_ns, data) for topic, data in due.items()]
        _POST.run_many(write.db, rows)
