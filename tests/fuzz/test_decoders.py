"""Damaged input is read, or refused with an error of ours."""

import asyncio
import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilothouse import ClientConfig, wrap
from pilothouse.client.spool import Spool
from pilothouse.model.errors import PilothouseError
from tests.fuzz import odd, samples
from tests.fuzz.decoders import DECODERS, journal, saved


def spoiled(random, data, words):
    """Mostly, JSON stays JSON, so that it gets past the parser."""
    for documents in ([data], data.splitlines()) if random.random() < 0.8 else ():
        with suppress(ValueError):
            parsed = list(map(json.loads, documents))
            at = random.randrange(len(parsed))
            parsed[at] = odd.spoiled(random, parsed[at], words)
            return "".join(f"{json.dumps(each)}\n" for each in parsed).encode()
    return odd.damaged(random, data)


@pytest.mark.parametrize("name", DECODERS)
def test_decoder(name):
    read, sample = DECODERS[name].read, DECODERS[name].sample()
    read(sample)

    @odd.examples(25)
    @given(st.randoms(use_true_random=True))
    def attempt(random):
        data = spoiled(random, sample, samples.CONTENT_WORDS)
        with suppress(PilothouseError):
            read(data)

    attempt()


@odd.fuzzed(15)
def test_a_damaged_journal_is_resumed_or_refused(random):
    unfinished = b"".join(journal().splitlines(keepends=True)[: random.randrange(2, 6)])
    with saved(spoiled(random, unfinished, samples.EVENT_WORDS)) as path, suppress(PilothouseError):
        outcome = asyncio.run(asyncio.wait_for(wrap(str.upper).resume(path), 30))
        assert outcome.success or outcome.reason


@odd.fuzzed(40)
def test_a_damaged_spool_gives_only_what_was_written(random):
    written = [random.randbytes(random.randrange(1, 50)) for _ in range(5)]
    with saved() as folder:
        spool, path = Spool(ClientConfig(spool_dir=folder.parent)), None
        for payload in written:
            path = spool.write("spans", payload, path, share=1)
        whole = path.read_bytes()
        path.write_bytes(odd.damaged(random, whole))
        assert set(spool.read(path)) <= set(written)
        path.write_bytes(whole[:8] + bytes([whole[8] ^ 1]) + whole[9:])
        assert spool.read(path) == written[1:]
        spool.release()
