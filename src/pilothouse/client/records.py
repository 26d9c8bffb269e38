"""What a client is given to send, and the parcels that it is sent in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol, Self

if TYPE_CHECKING:
    from pathlib import Path

#: Records are packed until a parcel reaches this size. A receipt waits for at most one parcel.
PARCEL_BYTES = 512 * 1024


class ForeignSpan(Protocol):
    """The start or end of a span that another library records. Fields are as in `SpanRecord`."""

    trace_id: bytes
    span_id: bytes
    parent_id: bytes
    end_ns: int

    @property
    def session_id(self) -> str: ...

    @classmethod
    def to_otlp(cls, records: Sequence[Self], /) -> bytes:
        """An ExportTraceServiceRequest that holds them."""


class Cargo(StrEnum):
    """What a parcel holds. In each encoding, two payloads joined end to end are one payload."""

    #: A Batch with only events.
    EVENTS = "events"
    #: An ExportTraceServiceRequest.
    SPANS = "spans"


@dataclass(slots=True, eq=False)
class Parcel:
    """Encoded and masked records, kept until the server acknowledges them."""

    cargo: Cargo
    #: Empty once it is on disk.
    payload: bytes
    #: How many records it holds, by session id.
    records: Counter[str] = field(default_factory=Counter)
    #: When its oldest records were packed, by `time.monotonic`. 0 for another process's.
    packed_at: float = 0.0
    path: Path | None = None
    size: int = field(init=False)

    def __post_init__(self) -> None:
        self.size = len(self.payload)
