"""Alert rules, and the history of what they fired."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from sqlalchemy import Row, Table, delete, func, insert, select, update

from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id
from pilothouse.server.access.auditing import mention
from pilothouse.server.identity import Author
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.server.services import Server, Services
from pilothouse.store import paging, schema
from pilothouse.store.errors import Conflict
from pilothouse.store.queries import alerts
from pilothouse.store.schema import alert_rules, destinations
from pilothouse.store.writer import Write
from pilothouse.views.alerts import (
    Alert,
    DestinationView,
    Rule,
    RuleView,
    alert_views,
    destination_view,
    rule_view,
)
from pilothouse.views.shape import Page, page_of

router = APIRouter(tags=["Alerts"])

RULES, DESTINATIONS = "/api/v1/alerts/rules", "/api/v1/alerts/destinations"
#: Of rules, and of destinations.
MAX_EACH = 200


@router.get("/api/v1/alerts")
def list_alerts(server: Server, limit: Limit = 50, cursor: str | None = None) -> Page[Alert]:
    """Newest first."""
    order = [schema.alerts.c.key]
    with server.store.snapshot() as db:
        rows, following = paging.page(db, alerts.HISTORY, order, limit, cursor, descending=True)
        return Page(items=alert_views(db, rows), next_cursor=following)


@router.get(RULES)
def list_rules(server: Server, limit: Limit = MAX_EACH, cursor: Offset = 0) -> Page[RuleView]:
    with server.store.snapshot() as db:
        rows = alerts.everything(db, alert_rules)
    return page_of([rule_view(row) for row in rows], limit, cursor)


@router.post(RULES, status_code=201)
async def add_rule(server: Server, author: Author, body: Rule) -> RuleView:
    """It fires for what happens from now on."""
    return await _save(server, None, body, author)


@router.put(RULES + "/{rule_id:id}")
async def replace_rule(server: Server, author: Author, rule_id: str, body: Rule) -> RuleView:
    return await _save(server, rule_id, body, author)


@router.delete(RULES + "/{rule_id:id}", status_code=204)
async def delete_rule(server: Server, rule_id: str) -> None:
    """Its history stays."""
    row = await server.store.write(partial(remove, table=alert_rules, id=rule_id), urgent=True)
    mention(rule_view(row).rule.name)


@router.get(DESTINATIONS)
def list_destinations(
    server: Server, limit: Limit = MAX_EACH, cursor: Offset = 0
) -> Page[DestinationView]:
    """Without their URLs or secrets, so that anyone who writes a rule can choose among them."""
    with server.store.snapshot() as db:
        rows = alerts.everything(db, destinations)
    return page_of([destination_view(row) for row in rows], limit, cursor)


def create(write: Write, table: Table, values: dict[str, Any]) -> Row[Any]:
    if write.db.execute(select(func.count()).select_from(table)).scalar_one() >= MAX_EACH:
        raise Conflict(f"There are {MAX_EACH} already, which is the limit. Delete one first.")
    write.db.execute(insert(table), values | {"key": write.new_key(), "id": (id := new_id())})
    return alerts.get(write.db, table, id)


def remove(write: Write, table: Table, id: str) -> Row[Any]:
    row = alerts.get(write.db, table, id)
    write.db.execute(delete(table).where(table.c.key == row.key))
    return row


async def _save(server: Services, rule_id: str | None, rule: Rule, author: str) -> RuleView:
    rule.name = server.intake.masker.text(rule.name)[:100]
    mention(rule.name, rule.when, rule.action, None if rule.enabled else "off")

    def job(write: Write) -> Row[Any]:
        known = {row.id for row in alerts.everything(write.db, destinations)}
        if unknown := [id for id in rule.destinations if id not in known]:
            raise UsageError(f"There is no destination with the id {unknown[0]!r}.")
        values = {"rule": rule.model_dump_json(), "author": author, "since_ns": write.now_ns}
        if rule_id is None:
            return create(write, alert_rules, values)
        # Alerts from now on must not join a message that goes to the old destinations.
        afresh = values | {"breached": 0, "batch_due_ns": 0}
        write.db.execute(update(alert_rules).where(alert_rules.c.id == rule_id).values(afresh))
        return alerts.get(write.db, alert_rules, rule_id)

    return rule_view(await server.store.write(job, urgent=True))
