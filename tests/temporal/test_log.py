"""The log that decides who owns a run, and the streams that carry everything."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilothouse.model.ids import new_id
from pilothouse.workers.temporal.cluster import Cluster
from pilothouse.workers.temporal.stream import Inbox, Outbox, pack
from pilothouse.workers.temporal.volumes import Deposed, Volumes


@given(st.lists(st.binary(max_size=20)), st.lists(st.tuples(st.integers(0, 30), st.booleans())))
def test_a_stream_gives_each_message_once_however_it_is_cut_and_repeated(messages, turns):
    outbox, inbox, got = Outbox(), Inbox(), []
    for message in messages:
        outbox.add(message)
    for size, answered in [*turns, (10**6, True)]:
        got += inbox.add(outbox.offset, outbox.chunk()[:size])
        if answered:
            outbox.confirm(inbox.received)
    assert (got, len(outbox)) == (messages, 0)


@pytest.fixture
async def log(temporal):
    cluster, name = Cluster(temporal.address), new_id()
    await cluster.connect()
    return lambda: Volumes(cluster, name)


async def test_what_a_deposed_writer_adds_or_left_half_written_is_never_read(log):
    old, new = log(), log()
    await old.create()
    await old.append([b"a", b"b"])
    await old._signal(pack([b"cut short"])[:-3])
    assert await new.take_over() == [b"a", b"b"]
    with pytest.raises(Deposed):
        await old.append([b"late"])
    await new.append([b"c"])
    assert await log().read() == await log().take_over() == [b"a", b"b", b"c"]


async def test_of_several_that_take_over_at_once_one_is_left_and_no_write_is_lost(log):
    await log().create()
    stored = []

    async def contend(name):
        await (writer := log()).take_over()
        await writer.append([name])
        stored.append(name)
        return writer

    ended = await asyncio.gather(*(contend(b"%d" % n) for n in range(4)), return_exceptions=True)
    writers = [each for each in ended if not isinstance(each, Deposed)]
    checked = await asyncio.gather(*(each.verify() for each in writers), return_exceptions=True)
    assert checked.count(None) == 1
    assert set(stored) <= set(await log().read())
