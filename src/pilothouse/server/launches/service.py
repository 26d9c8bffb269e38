"""Launched work, as each replica offers it: it seats workers, and asks the dispatcher the rest."""

import asyncio
import hashlib
import logging
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import partial
from typing import cast

import orjson
from pydantic import ValidationError

from pilothouse.ingest.intake import Intake
from pilothouse.model.ids import new_id
from pilothouse.otlp.problems import BadRequest
from pilothouse.runtime.background import Background
from pilothouse.server.agents import Agents, Connection
from pilothouse.server.changes import Changes
from pilothouse.server.launches import letters
from pilothouse.server.launches.dispatcher import address_of, outcome_of
from pilothouse.server.launches.election import Election
from pilothouse.server.launches.hosted import host
from pilothouse.server.launches.letters import Answer, Launched, Letter, Outcome, Question
from pilothouse.server.launches.post import Post
from pilothouse.server.launches.roster import AgentView, Queue, Roster
from pilothouse.server.launches.runs import Runs
from pilothouse.server.launches.seats import Seat, Seats
from pilothouse.server.settings import Settings
from pilothouse.store.errors import Unavailable
from pilothouse.store.store import Store
from pilothouse.workers.order import Order
from pilothouse.workers.protocol import Offer, read_from_worker

log = logging.getLogger(__name__)

_STEP_SECONDS = 0.25
#: Longer than it takes to replace a dispatcher that has frozen.
_ANSWER_SECONDS = 15


class Launches:
    """Starts the hosted agents, or raises `UsageError`. The rest is for the server's event loop."""

    def __init__(
        self, settings: Settings, store: Store, intake: Intake, agents: Agents, changes: Changes
    ) -> None:
        self._post, self._seats = Post(store, changes), Seats(self._send)
        runs_for = partial(Runs, settings, store, intake, agents)
        self._election = Election(store, self._post, self._seats, runs_for, self._new_term)
        self._address = self._election.address
        #: The worker on each connection that has made an offer.
        self._connected: dict[Connection, Seat] = {}
        #: By the question's id. None means that there is a new dispatcher to ask.
        self._answers: dict[str, asyncio.Future[Answer | None]] = {}
        self._hosted = host(settings.agents, settings.slots)
        agents.on_work, agents.on_leave = self._hear, self._part

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        self._post.open(self._address, self._receive)
        await self._step()
        work = Background()
        work.start(self._post.run())
        work.start(self._keep_stepping())
        for hosted in self._hosted:
            work.start(hosted.run(self._seats, first=hosted is self._hosted[0]))
        try:
            yield
        finally:
            await work.close()
            await self._election.resign()
            self._post.close(self._address)
            for hosted in self._hosted:
                hosted.close()

    async def launch(
        self, order: Order, author: str, key: str = "", *, hosted_only: bool = False
    ) -> Launched:
        """Once it is on disk. The same order, author and `key` give the same run again."""
        named = [author, key, order.model_dump()] if key else new_id()
        digest = hashlib.sha256(orjson.dumps(named, option=orjson.OPT_SORT_KEYS)).hexdigest()
        question = letters.Launch(
            order=order,
            author=author,
            run_id=digest[:24],
            first_hosted=self._hosted[0].name if self._hosted else "",
            hosted_only=hosted_only,
        )
        return cast(Launched, await self._ask(question))

    async def change(self, change: letters.Change) -> None:
        await self._ask(change)

    async def queue(self, limit: int, offset: int) -> Queue:
        return cast(Queue, await self._ask(letters.ListQueue(limit=limit, offset=offset)))

    async def workers(self) -> list[AgentView]:
        return cast(Roster, await self._ask(letters.ListWorkers())).workers

    async def _ask(self, question: Question) -> Outcome:
        ask, answer = letters.Ask(id=new_id(), question=question), None
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                while not answer:
                    coming = self._answers[ask.id] = asyncio.get_running_loop().create_future()
                    if term := self._election.term:
                        await self._post.send_now(self._address, address_of(term), ask)
                    answer = await coming
        except TimeoutError:
            raise Unavailable(
                "The server that owns launched work did not answer in time, and may yet do this."
            ) from None
        finally:
            del self._answers[ask.id]
        return outcome_of(answer)

    async def _keep_stepping(self) -> None:
        while True:
            await asyncio.sleep(_STEP_SECONDS)
            await self._step()

    async def _step(self) -> None:
        try:
            await self._election.step()
        except Unavailable:  # The writer has logged why.
            pass
        except Exception:
            log.exception("Launched work could not be taken up, and will be tried again.")

    def _new_term(self) -> None:
        self._seats.introduce()
        for coming in self._answers.values():
            _settle(coming, None)

    def _send(self, letter: Letter) -> None:
        if term := self._election.term:
            self._post.send(self._address, address_of(term), letter)

    def _receive(self, sender: str, letter: Letter) -> None:
        if isinstance(letter, letters.Tell | letters.Forgotten):
            self._seats.receive(letter)
        elif isinstance(letter, Answer) and letter.id in self._answers:
            _settle(self._answers[letter.id], letter)

    def _hear(self, connection: Connection, data: bytes) -> None:
        try:
            message = read_from_worker(data)
        except ValidationError as error:
            raise BadRequest("That is no worker's message. Do the versions match?") from error
        seat = self._connected.get(connection)
        if isinstance(message, Offer) and not seat:
            connection.caller.require_names([message.name, *message.groups])
            seat = self._connected[connection] = Seat(message, connection.post)
            self._seats.join(seat)
        elif seat and not isinstance(message, Offer):
            self._seats.hear(seat, message)
        else:
            raise BadRequest("A worker makes one offer, before anything else.")

    def _part(self, connection: Connection) -> None:
        if seat := self._connected.pop(connection, None):
            self._seats.leave(seat)


def _settle(coming: asyncio.Future[Answer | None], answer: Answer | None) -> None:
    if not coming.done():
        coming.set_result(answer)
