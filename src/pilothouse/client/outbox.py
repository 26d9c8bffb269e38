"""Every parcel that the server has not acknowledged: in memory, on disk or on its way."""

import logging
import threading
import time
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import chain, count

from pilothouse.client.records import PARCEL_BYTES, Cargo, Parcel
from pilothouse.client.spool import Spool
from pilothouse.model.text import clean
from pilothouse.model.v1.stream_pb2 import AgentFrame, Batch, Presence

log = logging.getLogger("pilothouse.client")

#: Parcels past this go to the spool or, if it has no room, are dropped: spans first.
MEMORY_BYTES = 16 * 2**20
#: A parcel that has waited this long in memory goes to the spool, in case the process is killed.
MEMORY_SECONDS = 1.0
_DROPS = "drops"


@dataclass(slots=True)
class _Lane:
    """One cargo's parcels. Those on disk are older than those in memory."""

    #: How many may be unacknowledged at once.
    window: int
    #: How full the spool may be made.
    share: float
    #: Whether new parcels overtake those on disk.
    overtake: bool
    memory: deque[Parcel] = field(default_factory=deque)
    disk: deque[Parcel] = field(default_factory=deque)
    sent: dict[int, Parcel] = field(default_factory=dict)
    held_until: float = 0.0


class Outbox:
    """Thread-safe. Events keep their order and never wait for spans."""

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self._lock = threading.RLock()
        self._lanes = {
            Cargo.EVENTS: _Lane(window=1, share=1.0, overtake=False),
            # The live view comes before the backlog, and a tenth of the spool is kept for events.
            Cargo.SPANS: _Lane(window=4, share=0.9, overtake=True),
        }
        self._ids = count(1)
        self._memory = 0
        self._dropped: Counter[str] = Counter()
        self._reported: Counter[str] = Counter()

    @property
    def dropped(self) -> Counter[str]:
        with self._lock:
            return self._dropped.copy()

    def add(self, parcel: Parcel) -> None:
        with self._lock:
            memory = self._lanes[parcel.cargo].memory
            parcel.packed_at = time.monotonic()
            self._memory += parcel.size
            memory.append(parcel)
            if self._memory > MEMORY_BYTES:
                self.save()
                self._shed(MEMORY_BYTES, alone=parcel.size)

    def holds(self, *, packed_by: float = float("inf")) -> bool:
        """Whether anything packed by that time is still unacknowledged."""
        with self._lock:
            return any(
                parcel.packed_at <= packed_by
                for lane in self._lanes.values()
                for parcel in chain(lane.sent.values(), lane.disk, lane.memory)
            )

    def awaits_ack(self) -> bool:
        return any(lane.sent for lane in self._lanes.values())

    def next_due(self) -> float:
        """When there may be something to send, though nothing new has happened."""
        now = time.monotonic()
        held = (lane.held_until for lane in self._lanes.values() if lane.held_until > now)
        return min(held, default=float("inf"))

    def has_unsent(self) -> bool:
        return any(lane.memory or lane.disk for lane in self._lanes.values())

    def take(self) -> bytes | None:
        """The next frame to send, if a lane has one and its window is open."""
        with self._lock:
            for cargo, lane in self._lanes.items():
                if self._ready(lane):
                    from_memory = lane.memory and (lane.overtake or not lane.disk)
                    parcel = self._join(lane.memory) if from_memory else lane.disk.popleft()
                    lane.sent[batch_id := next(self._ids)] = parcel
                    saved = b"".join(self.spool.read(parcel.path)) if parcel.path else b""
                    return _frame(batch_id, cargo, parcel.payload or saved)
        return None

    def settle(self, batch_id: int) -> None:
        """The server has dealt with this batch for good."""
        with self._lock:
            for lane in self._lanes.values():
                if parcel := lane.sent.pop(batch_id, None):
                    self._discard(parcel)

    def retry(self, batch_id: int, delay: float) -> None:
        with self._lock:
            for lane in self._lanes.values():
                if parcel := lane.sent.pop(batch_id, None):
                    (lane.disk if parcel.path else lane.memory).appendleft(parcel)
                    lane.held_until = time.monotonic() + delay

    def recall(self) -> None:
        """The connection is gone, so all that is unacknowledged will be sent again."""
        with self._lock:
            for batch_id in sorted(chain(*(lane.sent for lane in self._lanes.values())))[::-1]:
                self.retry(batch_id, 0)

    def drop_largest_sent(self) -> None:
        """Something on the way refuses a frame for its size, and would do so every time."""
        with self._lock:
            sent = dict(chain(*(lane.sent.items() for lane in self._lanes.values())))
            if sent:
                batch_id = max(sent, key=lambda key: sent[key].size)
                self.count_drops(sent[batch_id].records or Counter({"": 1}), "they were too large")
                self.settle(batch_id)

    def save(self) -> None:
        """Move what is in memory to the spool, as far as it has room."""
        with self._lock:
            for lane in self._lanes.values():
                if all(parcel.path or self._write(parcel, None) for parcel in lane.sent.values()):
                    self._save_unsent(lane)

    def save_if_stale(self) -> None:
        limit = time.monotonic() - MEMORY_SECONDS
        with self._lock:
            for lane in self._lanes.values():
                waiting = chain(lane.sent.values(), lane.memory)
                if next((p.packed_at < limit for p in waiting if not p.path), False):
                    return self.save()
        return None

    def adopt(self) -> None:
        """Take on what processes that have ended left in the spool."""
        with self._lock:
            for kind, path, size in reversed(self.spool.adopt()):
                if kind == _DROPS:
                    for payload in self.spool.read(path):
                        self._dropped.update(dict(Presence.FromString(payload).dropped))
                    self.spool.remove(path)
                elif kind in self._lanes:
                    parcel = Parcel(Cargo(kind), b"", path=path)
                    parcel.size = size
                    self._lanes[parcel.cargo].disk.appendleft(parcel)

    def count_drops(self, records: Counter[str], reason: str) -> None:
        with self._lock:
            if not self._dropped:
                log.warning("Pilothouse is dropping records: %s. The console counts them.", reason)
            for session_id, number in records.items():
                self._dropped[clean(session_id)] += number

    def mark_reported(self, dropped: Counter[str]) -> None:
        self._reported = dropped

    def close(self) -> None:
        """Leave all that is unacknowledged, and the count of what was lost, to the next process."""
        with self._lock:
            self.save()
            self.recall()
            self._shed(0)
            if unreported := self._dropped - self._reported:
                payload = Presence(dropped=unreported).SerializeToString()
                self.spool.write(_DROPS, payload, None, share=float("inf"))
                self._reported = self._dropped.copy()
            for lane in self._lanes.values():
                lane.disk.clear()
            self.spool.release()

    def disown(self) -> None:
        """For a forked child, in which the lock may be held for ever."""
        self.spool.close_lock()

    def _ready(self, lane: _Lane) -> bool:
        waiting = bool(lane.memory or lane.disk)
        return waiting and len(lane.sent) < lane.window and lane.held_until <= time.monotonic()

    def _join(self, memory: deque[Parcel]) -> Parcel:
        """Remove the oldest parcels, as one."""
        first = memory.popleft()
        payloads = [first.payload]
        while memory and first.size + memory[0].size <= PARCEL_BYTES:
            following = memory.popleft()
            payloads.append(following.payload)
            first.size += following.size
            first.records += following.records
        first.payload = b"".join(payloads)
        return first

    def _save_unsent(self, lane: _Lane) -> None:
        while lane.memory:
            parcel, last = lane.memory[0], lane.disk[-1] if lane.disk else None
            # Another process's segment may end in half an entry.
            if last and not (last.packed_at and last.size + parcel.size <= PARCEL_BYTES):
                last = None
            if not self._write(parcel, last):
                return
            lane.memory.popleft()
            if last:
                last.size += parcel.size
                last.records += parcel.records
            else:
                lane.disk.append(parcel)

    def _write(self, parcel: Parcel, after: Parcel | None) -> bool:
        share = self._lanes[parcel.cargo].share
        path = after.path if after else None
        parcel.path = self.spool.write(parcel.cargo, parcel.payload, path, share=share)
        if parcel.path:
            parcel.payload = b""
            self._memory -= parcel.size
        return parcel.path is not None

    def _shed(self, limit: int, *, alone: int = 0) -> None:
        """Drop the oldest spans, then the newest events: a run is read up to its first gap."""
        spans, events = self._lanes[Cargo.SPANS].memory, self._lanes[Cargo.EVENTS].memory
        # One record may be larger than the limit, and can still be sent if it is alone.
        while self._memory > limit and (spans or events) and self._memory != alone:
            parcel = spans.popleft() if spans else events.pop()
            self._discard(parcel)
            self.count_drops(parcel.records, f"the spool in {self.spool.folder} has no room")

    def _discard(self, parcel: Parcel) -> None:
        if parcel.path:
            self.spool.remove(parcel.path)
        else:
            self._memory -= parcel.size


def _frame(batch_id: int, cargo: Cargo, payload: bytes) -> bytes:
    batch = Batch.FromString(payload) if cargo is Cargo.EVENTS else Batch(spans=payload)
    batch.id = batch_id
    return AgentFrame(batch=batch).SerializeToString()
