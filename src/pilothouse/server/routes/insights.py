"""Figures over a period, as JSON and as CSV."""

import time
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated

from fastapi import APIRouter, Query, Response
from sqlalchemy import Connection

from pilothouse.model.errors import UsageError
from pilothouse.otlp.dialects import FACETS
from pilothouse.server.routes.parameters import nanos
from pilothouse.server.services import Server
from pilothouse.store.paging import Rows
from pilothouse.store.queries import rollups, sessions
from pilothouse.store.queries.rollups import AGENT, LABEL, MINUTE_NS, MODEL, TOOL
from pilothouse.views import spreadsheets
from pilothouse.views.insights import Insights, insights

router = APIRouter(tags=["Insights"])

_DIMENSIONS = (AGENT, TOOL, MODEL, *FACETS)
_CHOICES = f"{', '.join(_DIMENSIONS)} or label:NAME."
By = Annotated[str, Query(description=_CHOICES)]


class Csv(Response):
    media_type = "text/csv"


#: As a route's `response_class`, it would make the schema call errors CSV too.
_CSV: dict[int | str, dict[str, object]] = {200: {"content": {Csv.media_type: {}}}}


@router.get("/api/v1/insights")
def get_insights(
    server: Server,
    by: By = AGENT,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: Annotated[int, Query(ge=1, le=1000, description="How many groups.")] = 50,
) -> Insights:
    """Without `since`, from the first thing stored. A time with no zone is UTC."""
    behind = server.upkeep.rollups_behind
    with server.store.snapshot() as db:
        return insights(db, _dimension(by), _minutes(db, since, until), limit, behind=behind)


@router.get("/api/v1/insights/groups.csv", response_class=Response, responses=_CSV)
def export_groups(
    server: Server, by: By = AGENT, since: datetime | None = None, until: datetime | None = None
) -> Csv:
    """A row for every group."""
    with server.store.snapshot() as db:
        data = spreadsheets.groups_csv(db, _dimension(by), _minutes(db, since, until))
    return _download("insights.csv", data)


@router.get("/api/v1/insights/sessions.csv", response_class=Response, responses=_CSV)
def export_sessions(
    server: Server, since: datetime | None = None, until: datetime | None = None
) -> Csv:
    """A row for every session that the session list gives for this period."""
    filters = sessions.Filters(since_ns=nanos(since), until_ns=nanos(until))

    def pages(db: Connection) -> Iterator[Rows]:
        cursor: str | None = ""
        while cursor is not None:
            rows, cursor = sessions.search(db, server.store.search, filters, 200, cursor)
            yield rows

    with server.store.snapshot() as db:
        return _download("sessions.csv", spreadsheets.sessions_csv(db, pages(db)))


def _download(name: str, data: bytes) -> Csv:
    return Csv(data, headers={"Content-Disposition": f'attachment; filename="{name}"'})


def _dimension(by: str) -> str:
    if by in _DIMENSIONS or (by.startswith(LABEL) and by != LABEL and "\0" not in by):
        return by
    raise UsageError(f"Can't group by {by!r}. Use {_CHOICES}")


def _minutes(db: Connection, since: datetime | None, until: datetime | None) -> range:
    since_ns, until_ns = nanos(since), nanos(until)
    if since_ns is not None and until_ns is not None and since_ns >= until_ns:
        raise UsageError("`since` must be before `until`.")
    now = time.time_ns() // MINUTE_NS
    stored = rollups.extent(db) or range(now, now + 1)
    start = stored.start if since_ns is None else since_ns // MINUTE_NS
    if until_ns is not None:
        stop = -(-until_ns // MINUTE_NS)
        return range(min(start, stop - 1), stop)
    return range(start, stored.stop if since_ns is None else max(now, start) + 1)
