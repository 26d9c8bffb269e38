"""Writes spans and log records, with the lanes and totals that follow from them."""

import hashlib
import time
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import bindparam, update

from pilothouse.ingest import tally
from pilothouse.ingest.ledger import Ledger, TraceEntry
from pilothouse.model.spans import SpanStatus
from pilothouse.otlp.logs import JoinedLog
from pilothouse.otlp.rows import SpanRow
from pilothouse.otlp.trace import Trace
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import ByKeys, pipelined, upsert
from pilothouse.store.queries import blobs, blocks, spans
from pilothouse.store.queries.blocks import Record, Signal
from pilothouse.store.schema import logs
from pilothouse.store.schema import spans as spans_table
from pilothouse.store.state import Sums
from pilothouse.store.writer import Write

#: Spans of recent traces that stay resolved in memory, at about 700 bytes each.
CACHED_SPANS = 100_000
#: A finished trace smaller than this is quick to read back, so it is not kept.
_WORTH_KEEPING = 1000
#: Nor is any other as small, once it has been quiet for one or two of these periods.
_QUIET_SECONDS = 10

_LOGS, _ADD_LOG = ByKeys(logs), upsert(logs)
_OPEN_SPANS = update(spans_table).where(
    spans_table.c.trace == bindparam("of"), spans_table.c.end_ns == 0
)


class SpanWriter:
    """Used on the writer's thread only."""

    def __init__(self) -> None:
        self._cache: OrderedDict[int, tuple[int, Trace]] = OrderedDict()
        self._cached_spans = 0
        #: When quiet traces were last dropped, and the store's version then.
        self._swept = time.monotonic(), 0

    def forget(self) -> None:
        self._cache.clear()
        self._cached_spans = 0

    def store(
        self,
        write: Write,
        rows: Sequence[SpanRow],
        records: Sequence[Record],
        *,
        lifted: Mapping[bytes, Mapping[str, bytes]],
        watched: bool,
        packed: bytes | None = None,
    ) -> set[str]:
        """Store what is new, and return the ids of the sessions that these spans are in.

        `lifted` has compressed blobs by trace id. `watched` spans are lost if their sender dies.
        `packed` is a request of exactly these records, if there is one at hand.
        """
        by_trace: defaultdict[bytes, list[SpanRow]] = defaultdict(list)
        first = write.counters[Counter.RECORDS] + 1
        for number, row in enumerate(rows, first):
            row.record = number
            by_trace[row.trace_id].append(row)
        ledger = Ledger(write)
        entries = ledger.traces([trace_id.hex() for trace_id in by_trace])

        named, owners = set(), [0] * len(rows)
        added, revised, placed = [], [], []
        for trace_id, arrived in by_trace.items():
            entry = entries[trace_id.hex()]
            key, trace = entry.key, self._take(write, entry, trace_id)
            reopened, changed = _finished(trace), trace.add(arrived)
            session_id = None if trace.constructs_only else trace.session
            if session_id:
                named.add(session_id)
            if not changed:
                self._keep(key, entry.version, trace, reopened)
                continue
            version, new = write.version, []
            revision = _revision(version, len(trace))
            for row in changed:
                if (index := row.record - first) >= 0:
                    owners[index] = key
                    new.append((row, records[index]))
                    added.append(spans.to_values(key, row, version, revision))
                else:
                    revised.append(spans.to_values(key, row, version, revision))
            if entry.tally.lost:
                mark_open_spans(write, entry, lost=False)
            if trace_id in lifted:
                blobs.save(write.db, key, lifted[trace_id])
            claimed = write.now_ns if watched else entry.claimed_ns or int(entry.tally.lost)
            entry.claimed_ns = claimed if trace.totals.running else 0
            placed.append((entry, tally.updated(entry.tally, trace, changed, new), session_id))
            self._keep(key, version, trace, reopened)
        self._drop_quiet(write.counters[Counter.VERSION])
        if not placed:
            return named

        ledger.prefetch(named)
        appending = blocks.appending(write, Signal.TRACES, owners, records, packed)
        with pipelined(write.db), appending as block:
            spans.SAVE.run_many(write.db, added)
            spans.REVISE.run_many(write.db, revised)
            for entry, new_tally, session_id in placed:
                entry.first_block, entry.last_block = entry.first_block or block, block
                ledger.place(entry, new_tally, ledger.session(session_id) if session_id else None)
            ledger.save()
        return named

    def _take(self, write: Write, entry: TraceEntry, trace_id: bytes) -> Trace:
        if cached := self._cache.pop(entry.key, None):
            version, trace = cached
            self._cached_spans -= _weight(trace)
            if version == entry.version:
                return trace
        trace = Trace(trace_id)
        if entry.version:
            trace.add(spans.of_trace(write.db, entry.key, trace_id))
        return trace

    def _keep(self, key: int, version: int, trace: Trace, reopened: bool) -> None:
        """One that got more after it had finished is likely to get more again."""
        size = _weight(trace)
        if _finished(trace) and not reopened and size < _WORTH_KEEPING:
            return
        self._cache[key] = version, trace
        self._cached_spans += size
        # The oldest is not counted, so a small trace never pushes out a huge one in progress.
        while self._cached_spans - _weight(next(iter(self._cache.values()))[1]) > CACHED_SPANS:
            self._cached_spans -= _weight(self._cache.popitem(last=False)[1][1])

    def _drop_quiet(self, latest: int) -> None:
        if (now := time.monotonic()) - self._swept[0] >= _QUIET_SECONDS:
            for key, (version, trace) in list(self._cache.items()):
                if version <= self._swept[1] and _weight(trace) < _WORTH_KEEPING:
                    self._cached_spans -= _weight(self._cache.pop(key)[1])
            self._swept = now, latest


def _finished(trace: Trace) -> bool:
    return bool(trace.outermost and not trace.totals.running)


def _weight(trace: Trace) -> int:
    """An empty trace takes about as much memory as three spans."""
    return len(trace) + 3


def _revision(version: int, span_count: int) -> int:
    return version if span_count >= spans.LARGE else 0


def mark_open_spans(write: Write, trace: TraceEntry, *, lost: bool) -> None:
    status = SpanStatus.LOST.value if lost else spans_table.c.own_status
    revision = _revision(write.version, Sums(*trace.tally.sums).span_count)
    marking = _OPEN_SPANS.values(status=status, version=write.version, revision=revision)
    write.db.execute(marking, {"of": trace.key})


def store_logs(write: Write, records: Sequence[JoinedLog]) -> None:
    """They may come before their spans. Until then their trace is in no session."""
    ledger = Ledger(write)
    entries = ledger.traces({record.trace_id.hex() for record in records})
    new = {
        (entries[log.trace_id.hex()].key, log.key.hex(), _digest(log.raw)): log for log in records
    }
    for *known, _ in _LOGS.rows(write.db, list(new)):
        del new[tuple(known)]
    if not new:
        return
    numbered = enumerate(new, write.counters[Counter.RECORDS] + 1)
    _ADD_LOG.run_many(write.db, [(*key, number) for number, key in numbered])
    owners, kept = [key[0] for key in new], [(log.origin, log.raw) for log in new.values()]
    with blocks.appending(write, Signal.LOGS, owners, kept) as block:
        for trace_id in {log.trace_id for log in new.values()}:
            entry = entries[trace_id.hex()]
            entry.first_block, entry.last_block = entry.first_block or block, block
            ledger.touch(entry)
        ledger.save()


def _digest(record: bytes) -> str:
    return hashlib.blake2b(record, digest_size=12).hexdigest()
