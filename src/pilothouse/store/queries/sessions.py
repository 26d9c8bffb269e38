"""Finding sessions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import starmap
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, exists, func, or_, select

from pilothouse.model.session_ids import stored_id
from pilothouse.store.dialect import among
from pilothouse.store.errors import NotFound
from pilothouse.store.paging import Rows, page
from pilothouse.store.queries.sightings import sessions_with
from pilothouse.store.schema import sessions, tags, traces
from pilothouse.store.search import SearchIndex, shard_of, terms

_FEW_MATCHES = 2000
_LEADING_PAGES = 4
_ORDER = (sessions.c.attention, sessions.c.active_ns, sessions.c.key)
_BY_ID = select(sessions).where(sessions.c.id == bindparam("id"))
_CHANGED = (
    select(sessions).where(sessions.c.version > bindparam("cursor")).limit(bindparam("limit"))
)


@dataclass(frozen=True, slots=True)
class Filters:
    """A session must pass them all."""

    text: str = ""
    statuses: Sequence[str] = ()
    tags: Sequence[str] = ()
    since_ns: int | None = None
    until_ns: int | None = None
    #: A topic of `sightings`, seen in that period.
    having: str = ""


def find(db: Connection, session_id: str) -> Row[Any] | None:
    return db.execute(_BY_ID, {"id": stored_id(session_id)}).first()


def get(db: Connection, session_id: str) -> Row[Any]:
    if row := find(db, session_id):
        return row
    raise NotFound(f"There is no session {session_id!r}.")


def changed(db: Connection, cursor: int, limit: int) -> Rows:
    return db.execute(_CHANGED, {"cursor": cursor, "limit": limit}).all()


def count(db: Connection) -> tuple[int, int]:
    """How many sessions, and how many spans in them."""
    query = select(func.count(), func.coalesce(func.sum(sessions.c.span_count), 0))
    session_count, span_count = db.execute(query).one()
    return session_count, span_count


def search(
    db: Connection, index: SearchIndex, filters: Filters, limit: int, cursor: str | None
) -> tuple[Rows, str | None]:
    """Those that need a person first, then the latest to start a run or trace."""
    query = select(sessions)
    if filters.statuses:
        query = query.where(sessions.c.status.in_(filters.statuses))
    for tag in filters.tags:
        query = query.where(exists().where(tags.c.session == sessions.c.key, tags.c.tag == tag))
    if filters.since_ns is not None:
        query = query.where(sessions.c.last_ns >= filters.since_ns)
    if filters.until_ns is not None:
        query = query.where(sessions.c.started_ns < filters.until_ns)
    if filters.having:
        seen = sessions_with(filters.having, filters.since_ns, filters.until_ns)
        query = query.where(sessions.c.key.in_(seen))
    paged = partial(page, db, order=_ORDER, cursor=cursor, descending=True)
    if not (words := terms(filters.text)):
        return paged(query, limit=limit)
    # Common words cost the most to look up, but fill a page from the first few sessions,
    # whose text lies in few shards.
    leading, more = paged(query.with_only_columns(*_ORDER), limit=_LEADING_PAGES * limit)
    keys = [row.key for row in leading]
    shards = _shards_of(db, keys)
    found = {word: index.find(word, lambda shard: shard in shards) for word in words}
    holding = query.where(among(sessions.c.key, keys), *starmap(_holds, found.items()))
    rows, following = paged(holding, limit=limit)
    if following or not more:
        return rows, following
    for word in found:
        found[word] |= index.find(word, lambda shard: shard not in shards)
    return paged(query.where(*starmap(_holds, found.items())), limit=limit)


def _shards_of(db: Connection, keys: Sequence[int]) -> set[int]:
    ranges = select(func.min(traces.c.first_block), func.max(traces.c.last_block))
    found = db.execute(ranges.where(among(traces.c.session, keys)).group_by(traces.c.session))
    return {shard for first, last in found for shard in range(shard_of(first), shard_of(last) + 1)}


def _holds(term: str, trace_keys: set[int]) -> ColumnElement[bool]:
    part = term.rstrip("*") or term
    found = sorted(trace_keys)
    in_spans: ColumnElement[bool]
    if len(found) <= _FEW_MATCHES:
        in_spans = sessions.c.key.in_(select(traces.c.session).where(among(traces.c.key, found)))
    else:  # Adding 0 keeps the database from looking up every match: a page needs only its own.
        matches = among(traces.c.key + 0, found)
        in_spans = exists().where(traces.c.session == sessions.c.key, matches)
    return or_(
        in_spans,
        sessions.c.title.icontains(part, autoescape=True),
        sessions.c.id.icontains(part, autoescape=True),
    )
