"""Finding alert rules, destinations, alerts and their deliveries."""

from collections.abc import Collection
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select

from pilothouse.store.dialect import among
from pilothouse.store.errors import NotFound
from pilothouse.store.paging import Rows
from pilothouse.store.schema import alerts, deliveries, sessions, traces


class DeliveryState(StrEnum):
    PENDING = "pending"
    SENT = "sent"
    FAILED = "failed"


#: Alerts, each with the session that it is in now.
HISTORY = (
    select(alerts, sessions.c.id.label("session_id"), sessions.c.title.label("session_title"))
    .outerjoin_from(alerts, traces, traces.c.key == alerts.c.trace)
    .outerjoin(sessions, sessions.c.key == func.coalesce(traces.c.session, alerts.c.session))
)


def everything(db: Connection, table: Table) -> Rows:
    """All rules or destinations, oldest first."""
    return db.execute(select(table).order_by(table.c.key)).all()


def get(db: Connection, table: Table, id: str) -> Row[Any]:
    """A rule or a destination."""
    if row := db.execute(select(table).where(table.c.id == id)).first():
        return row
    raise NotFound(f"There is no {table.name[:-1].replace('_', ' ')} {id!r}.")


def deliveries_of(db: Connection, batches: Collection[int]) -> Rows:
    query = select(deliveries).where(among(deliveries.c.batch, batches))
    return db.execute(query.order_by(deliveries.c.destination)).all()
