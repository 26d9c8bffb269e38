"""The traces in which each cause of errors, and each value of a facet, was counted.

The roll-ups say how often. These lead from a figure back to its sessions.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Select, delete, select

from pilothouse.store.dialect import among, upsert
from pilothouse.store.queries.rollups import AGENT, ALL, MINUTE_NS, MODEL, TOOL, Share
from pilothouse.store.schema import sightings, traces

#: Sessions are found by these through their tags.
_TAGGED = (ALL, AGENT, TOOL, MODEL)
_ADD = upsert(sightings)


def replace(db: Connection, shares: Mapping[int, Share]) -> None:
    """Make them agree with these shares, which are by the keys of their owners."""
    db.execute(delete(sightings).where(among(sightings.c.trace, shares)))
    add(db, shares)


def add(db: Connection, shares: Mapping[int, Share]) -> None:
    rows = [
        (f"{dimension}:{name}", minute, owner)
        for owner, share in shares.items()
        for minute, dimension, name in share.cells
        if dimension not in _TAGGED
    ]
    _ADD.run_many(db, rows)


def sessions_with(topic: str, since_ns: int | None, until_ns: int | None) -> Select[Any]:
    """Their keys. A topic is a dimension and a name, joined by a colon."""
    query = select(traces.c.session).join(sightings, sightings.c.trace == traces.c.key)
    if since_ns is not None:
        query = query.where(sightings.c.minute >= since_ns // MINUTE_NS)
    if until_ns is not None:
        query = query.where(sightings.c.minute <= (until_ns - 1) // MINUTE_NS)
    return query.where(sightings.c.topic == topic)
