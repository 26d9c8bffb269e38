"""What the span writer keeps: on disk, and in memory."""

import gc
from contextlib import closing

import pytest

from pilothouse.ingest import spans
from pilothouse.otlp.trace import Trace
from pilothouse.store.queries import blocks
from pilothouse.store.store import Store
from tests.support.databases import location
from tests.support.traces import decode, request, span


@pytest.fixture
def store(tmp_path):
    with closing(Store(location(tmp_path))) as opened:
        yield opened


def put(store, writer, *sent):
    decoded = decode(request(*sent))
    options = {"lifted": {}, "watched": False, "packed": decoded.packed}
    job = store.writer.submit(lambda w: writer.store(w, decoded.rows, decoded.spans, **options))
    job.result()


def test_a_repeat_beside_a_new_span_leaves_no_copy_that_a_deletion_would_miss(store):
    writer, first, second = spans.SpanWriter(), span(1), span(2, 1)
    put(store, writer, first)
    put(store, writer, first, second)
    with store.snapshot() as db:
        stored = [raw for block in blocks.after(db, 0) for _, raw in block.records() if raw]
    assert stored == [first.SerializeToString(), second.SerializeToString()]


def test_traces_that_never_end_leave_memory_once_they_are_quiet(store, monkeypatch):
    monkeypatch.setattr(spans, "_QUIET_SECONDS", 0)
    writer, ids = spans.SpanWriter(), [b"never ends %5d" % number for number in range(20)]
    for trace_id in ids:
        put(store, writer, span(2, 1, trace_id=trace_id))
    held = [each.id for each in gc.get_objects() if type(each) is Trace and each.id in ids]
    assert held == ids[-1:]
