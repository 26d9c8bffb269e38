"""The buffer that the program's threads append to, and its packing into the outbox."""

from collections import Counter, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pilothouse.client.config import ClientConfig
from pilothouse.client.process import process
from pilothouse.client.records import PARCEL_BYTES, ForeignSpan, Parcel
from pilothouse.model.errors import describe
from pilothouse.model.spans import SpanRecord
from pilothouse.model.v1.events_pb2 import Event

if TYPE_CHECKING:
    from pilothouse.client.encoding import Encoder
    from pilothouse.client.outbox import Outbox

#: Past this, records come faster than they are packed, and the caller has to help.
BUFFER_BYTES = 32 * 2**20


class Intake:
    """Appending takes no lock, so it is safe in a signal handler or a finalizer too."""

    def __init__(self, config: ClientConfig, name: str, framework: str) -> None:
        self._settings = (config, name, framework)
        #: Each record after its key (empty for an event) and its rough size.
        self._buffer: deque[tuple[bytes, int, Any]] = deque()
        self._size = 0
        self._encoder: Encoder
        self.loaded: Outbox | None = None

    def __len__(self) -> int:
        return len(self._buffer)

    @property
    def outbox(self) -> Outbox:
        """Loaded on first use, which is normally on a background thread."""
        if self.loaded is None:
            with process.unforkable:
                from pilothouse.client.encoding import Encoder
                from pilothouse.client.outbox import Outbox
                from pilothouse.client.spool import Spool

                if self.loaded is None:
                    self._encoder = Encoder(*self._settings)
                    self.loaded = Outbox(Spool(self._settings[0]))
        return self.loaded

    def append(self, key: bytes, size: int, record: Event | SpanRecord | ForeignSpan) -> None:
        """A span replaces an earlier record with its key, if that has not been packed yet."""
        self._buffer.append((key, size, record))
        self._size += size
        if self._size > BUFFER_BYTES:
            self.pack_all()

    def pack_all(self) -> None:
        """Pack what is here now, however fast other threads add more."""
        with process.unforkable:
            left = len(self._buffer)
            while left > 0 and self._buffer:
                left -= self.pack()[0]

    def pack(self) -> tuple[int, bool]:
        """Pack about a parcel's worth. Returns how many records, and whether it was filled."""
        outbox, buffer = self.outbox, self._buffer
        events: list[Event] = []
        spans: dict[bytes, SpanRecord | ForeignSpan] = {}
        taken = count = 0
        with process.unforkable:
            while buffer and taken < PARCEL_BYTES:
                key, size, record = buffer.popleft()
                taken += size
                count += 1
                if key:
                    spans[key] = record
                else:
                    events.append(record)
            self._size = self._size - taken if buffer else 0
            _pack(events, self._encoder.events, outbox)
            _pack(list(spans.values()), self._encoder.spans, outbox)
        return count, taken >= PARCEL_BYTES


def _pack[Record: (Event, SpanRecord | ForeignSpan)](
    records: list[Record], encode: Callable[[list[Record]], Parcel], outbox: Outbox
) -> None:
    """A record that can't be encoded costs only itself."""
    if not records:
        return
    try:
        parcel = encode(records)
    except Exception as error:
        if len(records) == 1:
            lost = Counter([str(records[0].session_id)])
            outbox.count_drops(lost, f"one could not be encoded ({describe(error)})")
        else:
            for record in records:
                _pack([record], encode, outbox)
    else:
        outbox.add(parcel)
