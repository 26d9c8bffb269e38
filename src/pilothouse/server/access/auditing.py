"""The audit entry of the request in hand. The checkpoint begins and stores it."""

import asyncio
import logging
from contextvars import ContextVar
from functools import partial

from pilothouse.model.masking import Masker
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries import audit
from pilothouse.store.queries.audit import Entry
from pilothouse.store.store import Store

log = logging.getLogger(__name__)

#: Seconds that a reply waits for its entry to be stored.
_PATIENCE = 1


class Draft:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry

    async def store(self, store: Store, masker: Masker, status: int) -> None:
        """An entry with no author is dropped, or a stranger could fill the disk."""
        if self.entry.author:
            entry = self.entry._replace(status=status, subject=masker.text(self.entry.subject))
            await asyncio.wait([asyncio.create_task(_write(store, entry))], timeout=_PATIENCE)


draft: ContextVar[Draft] = ContextVar("draft")


def mention(*words: str | None, author: str = "") -> None:
    """Add to the entry what its path does not say. Never pass content or a secret."""
    if current := draft.get(None):
        subject = " · ".join(filter(None, (current.entry.subject, *words)))
        current.entry = current.entry._replace(
            subject=subject, author=author or current.entry.author
        )


async def _write(store: Store, entry: Entry) -> None:
    try:
        await store.write(partial(audit.record, entry=entry), urgent=True)
    except Unavailable:  # A full disk must not keep anyone from stopping an agent.
        log.warning("The audit log could not take this: %r", entry)
