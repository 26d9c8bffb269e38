"""Carries letters: by a call within this process, and to any other through a table."""

import asyncio
import itertools
import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

from pilothouse.server.agents import RETRY_SECONDS
from pilothouse.server.changes import Changes
from pilothouse.server.launches.letters import Envelope, Letter
from pilothouse.server.launches.pump import Pump
from pilothouse.store.counters import Counter
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import letters
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

#: Takes the sender's address, and the letter.
type Receive = Callable[[str, Letter], None]


@dataclass(slots=True)
class _Box:
    receive: Receive
    reading: asyncio.Task[None] | None = None
    #: The key of the last letter that was read, and that was deleted.
    read: int = 0
    deleted: int = 0
    #: The number of the last letter from each sender.
    numbers: dict[str, int] = field(default_factory=dict)


class Post:
    """For the server's event loop. An address belongs to one process, and is never used again."""

    def __init__(self, store: Store, changes: Changes) -> None:
        self._store, self._changes = store, changes
        self._boxes: dict[str, _Box] = {}
        self._outgoing = Pump(self._keep)
        self._numbers = itertools.count(1)
        self.run = self._outgoing.run

    def open(self, address: str, receive: Receive) -> None:
        box = self._boxes[address] = _Box(receive)
        box.reading = asyncio.create_task(self._read(address, box))

    def close(self, address: str) -> None:
        if reading := self._boxes.pop(address).reading:
            reading.cancel()

    def send(self, sender: str, to: str, letter: Letter) -> None:
        """It arrives once and in order, however long the database is away."""
        if box := self._boxes.get(to):
            box.receive(sender, letter)
        else:
            self._outgoing.add(_row(sender, to, letter, next(self._numbers)))

    async def send_now(self, sender: str, to: str, letter: Letter) -> None:
        """For what must not arrive long after its sender gave up. Raises `Unavailable`."""
        if to in self._boxes:
            self.send(sender, to, letter)
        else:
            await self._keep([_row(sender, to, letter, 0)])

    async def discard_read(self) -> None:
        """Letters hold unmasked words, so they are not kept."""
        for address, box in list(self._boxes.items()):
            if (read := box.read) > box.deleted:
                job = partial(letters.discard, addressee=address, up_to=read)
                await self._store.write(job, urgent=True)
                box.deleted = read

    async def _keep(self, rows: Iterable[tuple[str, bytes]]) -> None:
        await self._store.write(partial(letters.add, rows=list(rows)), urgent=True)

    async def _read(self, address: str, box: _Box) -> None:
        seen = 0
        while True:
            await self._changes.after(Counter.LETTERS, seen)
            try:
                rows, seen = await self._store.read(
                    partial(letters.waiting, addressee=address, after=seen)
                )
            except Unavailable:
                await asyncio.sleep(RETRY_SECONDS)
                continue
            for box.read, data in rows:
                try:
                    _open(box, Envelope.model_validate_json(data))
                except Exception:
                    log.exception("A replica's message was left out. Do the versions match?")


def _row(sender: str, to: str, letter: Letter, number: int) -> tuple[str, bytes]:
    return to, Envelope(sender=sender, number=number, letter=letter).model_dump_json().encode()


def _open(box: _Box, envelope: Envelope) -> None:
    if envelope.number:
        if envelope.number <= box.numbers.get(envelope.sender, 0):
            return
        box.numbers[envelope.sender] = envelope.number
    box.receive(envelope.sender, envelope.letter)
