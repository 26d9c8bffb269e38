"""Stores the relay's spans in batches, so that no message waits for the disk."""

import asyncio
import logging
import time
from itertools import islice

from pilothouse.client.config import ClientConfig
from pilothouse.client.encoding import Encoder
from pilothouse.ingest.intake import Intake
from pilothouse.relay.exchange import Exchange
from pilothouse.store.state import RELAYED_PEER

log = logging.getLogger(__name__)

#: Under a burst it gathers for longer, since a batch rewrites each of its sessions' rows.
_GATHER_SECONDS, _BURST_SECONDS = 0.1, 0.25
#: Characters of finished exchanges that may wait to be stored. Past it, they are dropped.
_MAX_WAITING = 64 * 2**20
_BATCH = 512
#: With this many exchanges gathered, search and drift detection give way to the traffic.
_BURST = 20


class Recording:
    def __init__(self, intake: Intake) -> None:
        #: Exchanges that left no spans, since the store could not keep up.
        self.dropped = 0
        self._intake = intake
        self._encoder = Encoder(ClientConfig(), "relay", "a2a")
        #: Each with its size.
        self._exchanges: dict[Exchange, int] = {}
        self._size = 0
        self._wake = asyncio.Event()

    def exchange(self, exchange: Exchange) -> None:
        size = exchange.size if exchange.end_ns else 0
        self._size -= self._exchanges.pop(exchange, 0)
        if self._size + size <= _MAX_WAITING:
            self._exchanges[exchange] = size
            self._size += size
            self._wake.set()
        elif exchange.end_ns:
            self.dropped += 1
            if self.dropped.bit_count() == 1:
                log.warning("The store is behind: %d relayed calls lost their spans.", self.dropped)

    async def step(self) -> None:
        await self._wake.wait()
        await asyncio.sleep(_GATHER_SECONDS)
        if burst := len(self._exchanges) >= _BURST:
            await asyncio.sleep(_BURST_SECONDS - _GATHER_SECONDS)
        await self.flush()
        if burst:
            self._intake.burst(2 * _BURST_SECONDS)

    async def flush(self) -> None:
        """Raises `Unavailable`, and keeps what it could not store."""
        for _ in range(len(self._exchanges) // _BATCH + 1):
            await self._store_spans()
        if not self._exchanges:
            self._wake.clear()

    async def _store_spans(self) -> None:
        # Most that have only just begun will be over by the next batch.
        recent = time.time_ns() - _GATHER_SECONDS * 1e9
        due = (each for each in self._exchanges if each.end_ns or each.start_ns < recent)
        batch = {each: (each.sent_ns, each.end_ns) for each in islice(due, _BATCH)}
        if spans := [span for exchange in batch for span in exchange.spans(RELAYED_PEER)]:
            parcel = await self._intake.offload(lambda: self._encoder.spans([*spans]))
            await self._intake.spans(parcel.payload, watched=True)
        for exchange, stored in batch.items():
            if stored == (exchange.sent_ns, exchange.end_ns):
                self._size -= self._exchanges.pop(exchange, 0)
