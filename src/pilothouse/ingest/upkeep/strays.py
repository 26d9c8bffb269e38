"""Log records whose spans never came, as when their process was killed in the middle of a call.

Their trace is in no session, so nobody could read, export or delete them. Each is given an open
span, which turns lost, and which the real one replaces if it comes after all.
"""

import time
from functools import partial

from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from sqlalchemy import Connection, select

from pilothouse.ingest.intake import Intake
from pilothouse.model.spans import Attr, SpanKind
from pilothouse.otlp import dialects, wire
from pilothouse.otlp.logs import note
from pilothouse.store.queries import blocks
from pilothouse.store.schema import logs, traces
from pilothouse.store.store import Store

#: The time between steps. Records wait at least this long for their spans.
STEP_SECONDS = 600
_TRACES_AT_ONCE = 100


class Strays:
    """Any replica may take a step, and two may at once."""

    def __init__(self, store: Store, intake: Intake) -> None:
        self._store, self._intake = store, intake
        self._versions = range(0)

    async def step(self) -> None:
        """Deal with the traces that have not changed since the last step."""
        keys = await self._store.read(partial(_stray_traces, versions=self._versions))
        for start in range(0, len(keys), _TRACES_AT_ONCE):
            some = keys[start : start + _TRACES_AT_ONCE]
            request = await self._store.read(partial(_stand_ins, keys=some))
            await self._intake.spans(request, watched=True)
        self._versions = range(self._versions.stop, self._store.writer.version + 1)


def _stray_traces(db: Connection, versions: range) -> list[int]:
    quiet = traces.c.version.between(versions.start, versions.stop - 1)
    logged = select(logs.c.trace).where(logs.c.trace == traces.c.key).exists()
    return list(db.scalars(select(traces.c.key).where(traces.c.session == 0, quiet, logged)))


def _stand_ins(db: Connection, keys: list[int]) -> bytes:
    numbers = db.scalars(select(logs.c.record).where(logs.c.trace.in_(keys))).all()
    made: dict[bytes, tuple[wire.Origin, bytes]] = {}
    for _, (origin, raw) in blocks.fetch(db, numbers):
        span = _stand_in(LogRecord.FromString(raw))
        made.setdefault(span.trace_id + span.span_id, (origin, span.SerializeToString()))
    return wire.pack(made.values())


def _stand_in(record: LogRecord) -> Span:
    name, _, time_ns = note(record)
    span = Span(
        trace_id=record.trace_id,
        span_id=record.span_id if len(record.span_id) == 8 and any(record.span_id) else b"\xff" * 8,
        name=name,
        start_time_unix_nano=time_ns if 0 < time_ns < 2**63 else time.time_ns(),
        attributes=[each for each in record.attributes if each.key in dialects.SESSION],
    )
    if name.startswith("gen_ai."):
        span.attributes.add(key=Attr.KIND).value.string_value = SpanKind.LLM.value
    return span
