"""The follower that keeps the search index."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import takewhile

from pilothouse.otlp import content
from pilothouse.otlp.reader import facts_of
from pilothouse.otlp.wire import Origin, ShallowSpan
from pilothouse.store.queries import blocks
from pilothouse.store.queries.blocks import Block, Signal
from pilothouse.store.search import SHARD_RECORDS, shard_of
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

#: How many messages are remembered, so that a history resent on every turn is indexed once.
_REMEMBERED = 100_000
_REBUILD_STEP = 4096


class Indexer:
    def __init__(self, store: Store) -> None:
        self._store, self._index = store, store.search
        self._seen: set[int] = set()

    @property
    def position(self) -> int:
        return self._index.position

    def follow(self, found: list[Block]) -> None:
        shard = shard_of(found[0].key)
        step = list(takewhile(lambda block: shard_of(block.key) == shard, found))
        # A failed step leaves nothing remembered that the index lacks.
        seen, self._seen = self._seen, set()
        self._index.add(step[-1].key, _texts(step, seen))
        self._seen = seen if len(seen) < _REMEMBERED else set()

    def rebuild(self, shard: int) -> None:
        """Index a shard again from the blocks as they now are. No step may be running."""
        self._index.rebuild(shard, self._parts(shard))

    def _parts(self, shard: int) -> Iterator[tuple[int, dict[int, str]]]:
        seen: set[int] = set()
        last = min(self.position, (shard + 1) * SHARD_RECORDS - 1)
        for start in range(shard * SHARD_RECORDS - 1, last, _REBUILD_STEP):
            with self._store.snapshot() as db:
                step = list(blocks.after(db, start, until=min(last, start + _REBUILD_STEP)))
            if step:
                yield step[-1].key, _texts(step, seen)


def _texts(step: Iterable[Block], seen: set[int]) -> dict[int, str]:
    by_trace = defaultdict(list)
    for block in step:
        for trace, (origin, raw) in block:
            for text in _words(block.signal, origin, raw):
                if (mark := hash((trace, text))) not in seen:
                    seen.add(mark)
                    by_trace[trace].append(text)
    return {trace: "\n".join(texts) for trace, texts in by_trace.items()}


def _words(signal: Signal, origin: Origin, raw: bytes) -> list[str]:
    try:
        if signal is Signal.LOGS:
            return content.log_texts(raw)
        facts = facts_of(ShallowSpan.FromString(raw), origin)
        texts = content.search_texts(content.read(raw, facts.kind))
    except Exception:  # One odd record must not hold up all that came after it.
        log.exception("A record was left out of the search index.")
        return []
    return [facts.name, facts.agent or facts.service, facts.model, *texts]
