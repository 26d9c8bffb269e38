"""The follower that passes finished spans, and their log records, to another OTLP backend."""

import gzip
import logging
import urllib.error
import urllib.request
from collections.abc import Mapping
from itertools import takewhile

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.otlp import wire
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.queries import blobs
from pilothouse.store.queries.blocks import Block, Record, Signal
from pilothouse.store.store import Store
from pilothouse.store.writer import Write

log = logging.getLogger(__name__)

_TIMEOUT = 10
_MAX_RECORDS = 512
#: The backend will never take these records. After any other failure they are sent again.
_REFUSED = (400, 413)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """Following one would drop the body, and hand the headers' credentials to another host."""

    def redirect_request(self, *args: object, **kwargs: object) -> None:
        return None


def switch(store: Store, *, on: bool) -> None:
    """What is stored while it is off is not sent, even if it is turned on again."""

    def job(write: Write) -> None:
        start = write.counters[Counter.FORWARD_FROM] or write.counters[Counter.RECORDS] + 1
        write.set(Counter.FORWARD_FROM, start * on)

    if bool(_saved(store)) != on:
        store.writer.submit(job).result()


class Forwarder:
    """Starts with what arrives after it is first turned on. An outage only delays records."""

    def __init__(self, store: Store, url: str, headers: Mapping[str, str]) -> None:
        self._store, self._headers = store, headers
        self._base = url.rstrip("/").removesuffix("/v1/traces")
        self._opener = urllib.request.build_opener(_NoRedirects)
        switch(store, on=True)
        self.position = _saved(store) - 1

    def follow(self, found: list[Block]) -> None:
        signal, limit = found[0].signal, found[0].first + _MAX_RECORDS
        step = list(takewhile(lambda b: b.signal is signal and b.first < limit, found))
        pairs = [pair for block in step for pair in block]
        if signal is Signal.LOGS:
            records = [record for _, record in pairs]
        else:
            with self._store.snapshot() as db:
                records = [
                    (origin, blobs.restore(db, trace, raw))
                    for trace, (origin, raw) in pairs
                    if Span.FromString(raw).end_time_unix_nano
                ]
        if records:
            self._send(signal, records)
        self.position = _save(self._store, step[-1].key + 1) - 1

    def _send(self, signal: Signal, records: list[Record]) -> None:
        headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
        body = gzip.compress(wire.pack(records), 1)
        url = f"{self._base}/v1/{signal}"
        request = urllib.request.Request(url, body, {**self._headers, **headers})
        try:
            self._opener.open(request, timeout=_TIMEOUT).close()
        except urllib.error.HTTPError as error:
            error.close()
            takes_no_logs = signal is Signal.LOGS and error.code in (404, 405, 415, 501)
            if error.code not in _REFUSED and not takes_no_logs:
                raise
            if error.code == 413 and (half := len(records) // 2):
                self._send(signal, records[:half])
                self._send(signal, records[half:])
            else:
                log.warning("The forwarding backend refused %d records: %s", len(records), error)


def _saved(store: Store) -> int:
    with store.snapshot() as db:
        return counters.read(db)[Counter.FORWARD_FROM]


def _save(store: Store, record: int) -> int:
    return store.writer.submit(lambda write: write.set(Counter.FORWARD_FROM, record)).result()
