"""However spans are ordered, batched and repeated, the store ends up the same."""

from contextlib import closing
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from pilothouse.ingest.spans import SpanWriter
from pilothouse.ingest.upkeep.erase import remove_sessions
from pilothouse.store import schema
from pilothouse.store.queries import spans
from pilothouse.store.store import Store
from pilothouse.views.sessions import summary
from tests.support.databases import location
from tests.support.traces import START, decode, request, span

USAGE = {"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100}
ROLES = [
    {},
    {"gen_ai.operation.name": "chat", **USAGE},
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"},
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "ann", "input.value": "Hi"},
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "bob", **USAGE},
    {"pilothouse.kind": "human"},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(location(tmp_path_factory.mktemp("store")))) as opened:
        yield opened


@st.composite
def forests(draw):
    """Finished spans, and the running records of some. A span's parent may be missing."""
    records = []
    for trace in range(1, draw(st.integers(1, 3)) + 1):
        for number in range(1, draw(st.integers(1, 7)) + 1):
            attrs = draw(st.sampled_from(ROLES)) | draw(
                st.sampled_from([{}, {}, {"session.id": "a"}, {"session.id": "b"}])
            )
            start = START + trace * 100 + number
            parent = draw(st.integers(1, number - 1)) if number > 1 else 0
            make = partial(span, number, parent, attrs, trace_id=bytes([trace]) * 16)
            make = partial(make, start_time_unix_nano=start)
            if draw(st.integers(0, 9)):
                error = draw(st.sampled_from([None, None, "failed"]))
                records.append(make(end_time_unix_nano=start + 50, error=error))
                records += [make(running=True)] * draw(st.integers(0, 1))
    return records


def outcome(store, batches, forgetful):
    writer = SpanWriter()

    def job(write):
        for batch in batches:
            decoded = decode(request(*batch))
            writer.store(write, decoded.rows, decoded.spans, lifted={}, watched=False)
            if forgetful:
                writer.forget()
        found, c = {}, schema.spans.c
        for row in write.db.execute(select(schema.sessions)).all():
            shown = summary(row).model_dump(exclude={"updated_ms"})
            resolved = spans.of_session(row.key, c.start_ns, c.agent, c.kind, c.status, c.counted)
            tags = select(schema.tags.c.tag).where(schema.tags.c.session == row.key)
            rows = sorted(write.db.execute(resolved))
            assert shown["span_count"] == len(rows)
            shown["agents"].sort()
            found[row.id] = shown, rows, set(write.db.scalars(tags))
            remove_sessions(write, [row.key])
        return found

    return store.writer.submit(job).result()


@settings(max_examples=100)
@given(records=forests(), data=st.data())
def test_any_order_and_batching_gives_the_same_sessions(store, records, data):
    shuffled = data.draw(st.permutations(records + records[::3]))
    size = data.draw(st.integers(1, 5))
    batches = [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
    assert outcome(store, batches, data.draw(st.booleans())) == outcome(store, [records], False)
