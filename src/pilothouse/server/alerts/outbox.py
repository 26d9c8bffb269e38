"""Sends the stored deliveries that are due: at least once, even across a crash."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, and_, bindparam, func, select, text, update

from pilothouse.model.ids import new_id
from pilothouse.model.paths import to_segment
from pilothouse.server.alerts.senders import Message, Undelivered, send
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries.alerts import HISTORY, DeliveryState
from pilothouse.store.schema import alerts, deliveries, destinations
from pilothouse.store.store import Store
from pilothouse.store.writer import Write
from pilothouse.views.alerts import Alert, alert_views

log = logging.getLogger(__name__)

#: Seconds before each further attempt.
RETRIES = (2, 10, 60, 300, 1800, 7200, 21_600)
#: An attempt that has no outcome after this many seconds was cut short, and is made again.
_LEASE_SECONDS = 60
_SENDERS, _MAX_LISTED = 8, 10
# Spelled as in the index, which a bound parameter would not match.
_PENDING = text("state = 'pending'")
_DUE = select(deliveries.c.destination).where(_PENDING, deliveries.c.due_ns <= bindparam("now"))


class Outbox:
    """Each destination gets one message at a time, so a slow one holds up no other."""

    def __init__(self, store: Store) -> None:
        #: The console's address, for links.
        self.url = ""
        self._store = store
        self._threads = ThreadPoolExecutor(_SENDERS, "pilothouse-alerts")
        self._sending: dict[int, asyncio.Task[None]] = {}

    async def step(self) -> None:
        due = await self._store.read(lambda db: set(db.scalars(_DUE, {"now": time.time_ns()})))
        for key in due.difference(self._sending):
            self._sending[key] = task = asyncio.create_task(self._drain(key))
            task.add_done_callback(partial(self._sending.pop, key))

    async def test(self, destination: Row[Any], author: str) -> Undelivered | None:
        link = f"{self.url}/alerts"
        words = f"{author} is testing the destination {destination.name}.\n{link}"
        fields = {"type": "test", "url": link, "count": 0, "alerts": []}
        return await self._send(destination, Message(new_id(), "Pilothouse test", words, fields))

    def close(self) -> None:
        for task in self._sending.values():
            task.cancel()
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _drain(self, key: int) -> None:
        try:
            while delivery := await self._store.write(partial(_claim, destination=key)):
                destination, message = await self._store.read(partial(self._compose, delivery))
                if destination and message:
                    failure = await self._send(destination, message)
                else:
                    failure = Undelivered("Its destination or session was deleted.", final=True)
                await self._record(partial(_settle, delivery=delivery, failure=failure))
        except Unavailable:  # The lease runs out, and it is taken up again.
            pass

    async def _record(self, outcome: Callable[[Write], None]) -> None:
        """It waits out a restart of the database, or a message that was sent would go again."""
        while True:
            with suppress(Unavailable):
                return await self._store.write(outcome)
            await asyncio.sleep(1)

    async def _send(self, destination: Row[Any], message: Message) -> Undelivered | None:
        try:
            await asyncio.wrap_future(self._threads.submit(send, destination, message))
        except Undelivered as failure:
            return failure
        except Exception:
            log.exception("Could not send an alert to %s.", destination.name)
            return Undelivered("Sending failed. The server's log says why.")
        return None

    def _compose(
        self, delivery: Row[Any], db: Connection
    ) -> tuple[Row[Any] | None, Message | None]:
        to = select(destinations).where(destinations.c.key == delivery.destination)
        batch = alerts.c.batch == delivery.batch
        rows = db.execute(HISTORY.where(batch).order_by(alerts.c.key).limit(_MAX_LISTED)).all()
        if not (found := alert_views(db, rows)):
            return None, None
        count = db.execute(select(func.count()).where(batch)).scalar_one()
        title = f"{found[0].rule}: {found[0].title if count == 1 else f'{count:,} alerts'}"
        parts = [self._words(alert) for alert in found]
        if count > len(found):
            parts.append(f"And {count - len(found):,} more: {self.url}/alerts")
        listed = [
            alert.model_dump(exclude={"deliveries", "grouped"}) | {"url": self._link(alert)}
            for alert in found
        ]
        fields = {"type": "alert", "url": listed[0]["url"], "count": count, "alerts": listed}
        return db.execute(to).first(), Message(delivery.id, title, "\n\n".join(parts), fields)

    def _words(self, alert: Alert) -> str:
        heading = alert.title + (f": {alert.session_title}" if alert.session_title else "")
        return "\n".join(filter(None, (heading, alert.detail, alert.outcome, self._link(alert))))

    def _link(self, alert: Alert) -> str:
        if alert.session_id:
            return f"{self.url}/sessions/{to_segment(alert.session_id)}"
        return f"{self.url}/insights?period=day"


def _claim(write: Write, destination: int) -> Row[Any] | None:
    """Gives the row as it was."""
    due = select(deliveries).where(
        _PENDING, deliveries.c.due_ns <= write.now_ns, deliveries.c.destination == destination
    )
    if row := write.db.execute(due.order_by(deliveries.c.due_ns).limit(1)).first():
        lease = {"attempts": row.attempts + 1, "due_ns": write.now_ns + _LEASE_SECONDS * 10**9}
        write.db.execute(update(deliveries).where(_is(row)).values(lease))
    return row


def _settle(write: Write, delivery: Row[Any], failure: Undelivered | None) -> None:
    state, wait = DeliveryState.FAILED if failure else DeliveryState.SENT, 0
    if failure and not failure.final and delivery.attempts < len(RETRIES):
        state, wait = DeliveryState.PENDING, RETRIES[delivery.attempts]
    # A late outcome must not undo that of a later attempt.
    settled = update(deliveries).where(
        _is(delivery), deliveries.c.attempts == delivery.attempts + 1
    )
    due_ns = write.now_ns + wait * 10**9
    write.db.execute(settled.values(state=state.value, due_ns=due_ns, detail=str(failure or "")))


def _is(row: Row[Any]) -> ColumnElement[bool]:
    return and_(deliveries.c.batch == row.batch, deliveries.c.destination == row.destination)
