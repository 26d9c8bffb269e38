"""The one way in for telemetry: admit it, decode and mask it off the event loop, and store it."""

import asyncio
import time
from collections import Counter
from collections.abc import (
    AsyncGenerator,
    Callable,
    Generator,
    Iterable,
    Iterator,
    Sequence,
)
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from functools import partial

from pilothouse.ingest.events import EventWriter, flaw
from pilothouse.ingest.spans import SpanWriter, store_logs
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.otlp.blobs import MIN_BYTES, split
from pilothouse.otlp.decode import Decoded, decode_traces
from pilothouse.otlp.logs import decode_logs
from pilothouse.otlp.problems import Rejections
from pilothouse.store.compression import compress
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import WRITE_DEADLINE, Store

MAX_REQUEST_BYTES = 64 * 2**20
#: Bytes of requests that may be held at once, from their first byte to their commit.
MAX_HELD_BYTES = 96 * 2**20
#: Stored records that search and other followers may be behind by.
MAX_BACKLOG = 1_000_000
#: Requests above this size take turns. Two threads that share the interpreter are no faster
#: than one, and would stretch each transaction that a control may have to wait for.
_LARGE_BYTES = 64 * 2**10
#: One job stores at most this much, since a control may have to wait for it.
_JOB_RECORDS, _JOB_BYTES = 512, 4 * 2**20
#: While there are runs to steer, jobs are shorter, at the price of more commits.
_SHORT_JOB_RECORDS = 128
_GIVE_WAY_SECONDS = 0.015
_NOT_ITS_RUN = "its run was begun with other credentials"


@dataclass(slots=True)
class Accepted:
    count: int = 0
    sessions: set[str] = field(default_factory=set)
    rejected: Rejections = field(default_factory=Rejections)
    #: Sound log records that hold no model or tool content.
    ignored: int = 0


class Intake:
    """Each method returns once its records are on disk, or raises `Unavailable`."""

    def __init__(self, store: Store, masker: Masker, prices: Prices) -> None:
        self.masker = masker
        #: How many records the slowest follower has yet to read.
        self.backlog: Callable[[], int] = int
        #: Whether any run could be sent a control.
        self.steerable: Callable[[], bool] = bool
        #: Since the start: spans `accepted` and `rejected`, and requests `refused` for now.
        self.counts: Counter[str] = Counter()
        self._store, self._prices = store, prices
        self._spans, self._events = SpanWriter(), EventWriter()
        store.writer.on_rollback += [self._spans.forget, self._events.forget]
        self._decoders = ThreadPoolExecutor(2, "pilothouse-decode")
        self._large = asyncio.Lock()
        self._last_large = self._yield_until = 0.0
        self._held = 0

    @property
    def busy(self) -> bool:
        """Whether large requests are arriving back to back."""
        return self._held > _LARGE_BYTES or time.monotonic() - self._last_large < 0.05

    def burst(self, seconds: float) -> None:
        """Count as busy for this long, though the requests are small."""
        self._last_large = time.monotonic() + seconds

    def give_way(self) -> None:
        """Hold large writes back for a moment, so that a control's receipt waits behind none."""
        self._yield_until = time.monotonic() + _GIVE_WAY_SECONDS

    @contextmanager
    def holding(self) -> Generator[Callable[[int], None]]:
        """Gives a function that counts more bytes against the memory for requests."""
        mine = 0

        def hold(size: int) -> None:
            nonlocal mine
            if self._held + size > MAX_HELD_BYTES:
                raise Unavailable("The server is taking in as much as it can.")
            mine += size
            self._held += size

        try:
            yield hold
        except Unavailable:
            self.counts["refused"] += 1
            raise
        finally:
            self._held -= mine

    async def spans(self, body: bytes, *, json: bool = False, watched: bool = False) -> Accepted:
        """Open spans that are `watched` become lost if their sender stops claiming them."""
        async with self._turn(len(body)):
            decoded, lifted = await self.offload(lambda: self._decode(body, json))
            accepted = Accepted(len(decoded.rows), rejected=decoded.rejected)
            store = partial(self._spans.store, lifted=lifted, watched=watched)
            most = _SHORT_JOB_RECORDS if self.steerable() else _JOB_RECORDS
            if len(decoded.rows) > most:
                decoded.gather_traces()  # A job pays for each trace that it touches.
            for part in _parts((len(raw) for _, raw in decoded.spans), most):
                if len(body) > _LARGE_BYTES and (wait := self._yield_until - time.monotonic()) > 0:
                    await asyncio.sleep(wait)
                rows, records = decoded.rows[part], decoded.spans[part]
                packed = decoded.packed if len(rows) == accepted.count else None
                job = partial(store, rows=rows, records=records, packed=packed)
                accepted.sessions |= await self._store.write(job)
            self.counts.update(accepted=accepted.count, rejected=accepted.rejected.count)
            return accepted

    async def logs(self, body: bytes, *, json: bool = False) -> Accepted:
        async with self._turn(len(body)):
            found = await self.offload(lambda: decode_logs(body, json=json, masker=self.masker))
            for part in _parts(len(record.raw) for record in found.records):
                await self._store.write(partial(store_logs, records=found.records[part]))
            return Accepted(len(found.records), rejected=found.rejected, ignored=found.ignored)

    async def events(
        self, events: Sequence[Event], *, watched: bool = True, sender: str = ""
    ) -> Accepted:
        """They go ahead of spans, and no backlog refuses them."""
        accepted = Accepted()
        mask = partial(self._masked, events, accepted.rejected)
        # For a few small events, going to a thread and back takes far longer than the work.
        few = len(events) <= 16 and sum(event.ByteSize() for event in events) <= 4096
        sound = mask() if few else await asyncio.to_thread(mask)
        for start in range(0, len(sound), _JOB_RECORDS):
            batch = sound[start : start + _JOB_RECORDS]
            job = partial(self._events.store, batch=batch, watched=watched, sender=sender)
            sessions, refused = await self._store.write(job, urgent=True)
            accepted.sessions |= sessions
            accepted.count += len(batch) - len(refused)
            for event in refused:
                accepted.rejected.add(event.WhichOneof("payload") or "", _NOT_ITS_RUN)
        return accepted

    async def offload[T](self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._decoders.submit(work))

    def close(self) -> None:
        self._decoders.shutdown(cancel_futures=True)

    @asynccontextmanager
    async def _turn(self, size: int) -> AsyncGenerator[None]:
        if self.backlog() > MAX_BACKLOG:
            raise Unavailable("The server is catching up with what it has already stored.")
        if size <= _LARGE_BYTES:
            yield
            return
        try:
            async with asyncio.timeout(WRITE_DEADLINE):
                await self._large.acquire()
        except TimeoutError:
            raise Unavailable("The server is taking in as much as it can.") from None
        try:
            yield
        finally:
            self._last_large = time.monotonic()
            self._large.release()

    def _decode(self, body: bytes, json: bool) -> tuple[Decoded, dict[bytes, dict[str, bytes]]]:
        decoded = decode_traces(body, json=json, masker=self.masker, prices=self._prices)
        lifted: dict[bytes, dict[str, bytes]] = {}
        for index, (_, raw) in enumerate(decoded.spans):
            if len(raw) >= MIN_BYTES and (cut := split(raw))[1]:
                decoded.replace(index, cut[0])
                known = lifted.setdefault(decoded.rows[index].trace_id, {})
                known |= {d: compress(uri) for d, uri in cut[1].items() if d not in known}
        return decoded, lifted

    def _masked(self, events: Sequence[Event], rejected: Rejections) -> list[Event]:
        sound = []
        for event in events:
            if problem := flaw(event):
                rejected.add(event.WhichOneof("payload") or "", problem)
                continue
            if self.masker.suspects(event.SerializeToString()):
                self.masker.mask(event)
            sound.append(event)
        return sound


def _parts(sizes: Iterable[int], most: int = _JOB_RECORDS) -> Iterator[slice]:
    start = end = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if end - start >= most or total >= _JOB_BYTES:
            yield slice(start, end)
            start, total = end, 0
    if end > start:
        yield slice(start, end)
