"""Where alerts are sent. Whoever may use these routes can make the server call any address."""

import asyncio
from functools import partial

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import update

from pilothouse.server.access.auditing import mention
from pilothouse.server.alerts import senders
from pilothouse.server.identity import Author
from pilothouse.server.routes.alerts import DESTINATIONS, create, remove
from pilothouse.server.services import Server
from pilothouse.store.queries import alerts
from pilothouse.store.schema import alert_rules, destinations
from pilothouse.store.writer import Write
from pilothouse.views.alerts import DestinationView, Name, Rule, destination_view
from pilothouse.views.shape import Shape

router = APIRouter(tags=["Alerts"])


class DestinationRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    name: Name
    url: str = Field(
        max_length=4000,
        pattern=r"^[^\x00-\x1f]+$",
        description="A webhook's address, or an Apprise URL.",
    )


class NewDestination(DestinationView):
    #: What a webhook's messages are signed with. It is given only this once.
    secret: str | None


class TestResult(Shape):
    delivered: bool
    #: Why not.
    detail: str


@router.post(DESTINATIONS, status_code=201)
async def add_destination(server: Server, body: DestinationRequest) -> NewDestination:
    kind, hint = await asyncio.to_thread(senders.examine, body.url)
    secret = senders.new_secret() if kind == senders.WEBHOOK else ""
    name = server.intake.masker.text(body.name)
    mention(name, hint)
    values = {"name": name, "url": body.url, "kind": kind, "hint": hint, "secret": secret}
    row = await server.store.write(partial(create, table=destinations, values=values), urgent=True)
    return NewDestination(**dict(destination_view(row)), secret=secret or None)


@router.delete(DESTINATIONS + "/{destination_id:id}", status_code=204)
async def delete_destination(server: Server, destination_id: str) -> None:
    """Rules that used it go on without it."""

    def job(write: Write) -> str:
        name: str = remove(write, destinations, destination_id).name
        for row in alerts.everything(write.db, alert_rules):
            rule = Rule.model_validate_json(row.rule)
            rule.destinations = [id for id in rule.destinations if id != destination_id]
            revised = update(alert_rules).where(alert_rules.c.key == row.key)
            write.db.execute(revised.values(rule=rule.model_dump_json()))
        return name

    mention(await server.store.write(job, urgent=True))


@router.post(DESTINATIONS + "/{destination_id:id}/test")
async def test_destination(server: Server, author: Author, destination_id: str) -> TestResult:
    """Sends a message now, once."""
    row = await server.store.read(partial(alerts.get, table=destinations, id=destination_id))
    failure = await server.upkeep.outbox.test(row, author)
    return TestResult(delivered=not failure, detail=str(failure or ""))
