"""The one place that gives launched tasks to workers. It answers every replica's letters."""

import logging
from collections.abc import Collection
from functools import partial

from pilothouse.model.errors import PilothouseError, UsageError
from pilothouse.server.launches import roster
from pilothouse.server.launches.letters import (
    Answer,
    Ask,
    Change,
    Forgotten,
    Joined,
    Launch,
    Left,
    Letter,
    ListQueue,
    ListWorkers,
    Outcome,
    Question,
    Said,
    Tell,
)
from pilothouse.server.launches.post import Post
from pilothouse.server.launches.runs import Runs
from pilothouse.store.errors import Conflict, NotFound, Unavailable
from pilothouse.workers.pool import Worker
from pilothouse.workers.protocol import About, Assignment, Message

log = logging.getLogger(__name__)

_REFUSALS = (UsageError, NotFound, Conflict, Unavailable, PilothouseError)


def address_of(term: int) -> str:
    return f"dispatcher {term}"


def outcome_of(answer: Answer) -> Outcome:
    """Raises what the dispatcher did."""
    if not answer.refusal:
        return answer.outcome
    name, reason = answer.refusal
    raise next(kind for kind in _REFUSALS if kind.__name__ == name)(reason)


class Dispatcher:
    """It lasts for one term, from `open` to `close`."""

    def __init__(self, term: int, runs: Runs, post: Post) -> None:
        self.term, self.address = term, address_of(term)
        self._runs, self._pool, self._post = runs, runs.pool, post
        #: The replica that each worker is connected to, by the worker's id.
        self._replicas: dict[str, str] = {}

    @property
    def replicas(self) -> set[str]:
        return set(self._replicas.values())

    def open(self) -> None:
        self._post.open(self.address, self._receive)

    async def close(self, *, deposed: bool) -> None:
        self._post.close(self.address)
        await self._runs.close(deposed=deposed)

    def give_up(self, replicas: Collection[str]) -> None:
        """Their workers are lost."""
        for worker, replica in list(self._replicas.items()):
            if replica in replicas:
                self._part(worker)
                self._post.send(self.address, replica, Forgotten(worker=worker))

    def _receive(self, replica: str, letter: Letter) -> None:
        match letter:
            case Joined():
                self._join(replica, letter)
            case Said() if letter.worker not in self._replicas:
                self._post.send(self.address, replica, Forgotten(worker=letter.worker))
            case Said(message=About() as message):
                self._pool.workers[letter.worker].hear(message)
            case Left():
                self._part(letter.worker)
            case Ask():
                self._runs.start(self._answer(replica, letter))

    def _join(self, replica: str, joined: Joined) -> None:
        if joined.first and not self._runs.first_hosted:
            self._runs.first_hosted = joined.offer.name
        self._replicas[joined.worker] = replica
        send = partial(self._tell, replica, joined.worker)
        self._pool.join(
            Worker(joined.offer, send, joined.hosted, joined.worker, joined.connected_ns)
        )

    def _part(self, worker: str) -> None:
        if self._replicas.pop(worker, None):
            self._pool.leave(self._pool.workers[worker])

    def _tell(self, replica: str, worker: str, message: Message) -> None:
        assignment = message.id if isinstance(message, Assignment) else ""
        letter = Tell(worker=worker, data=message.encode().decode(), assignment=assignment)
        self._post.send(self.address, replica, letter)

    async def _answer(self, replica: str, ask: Ask) -> None:
        answer = Answer(id=ask.id)
        try:
            answer.outcome = await self._do(ask.question)
        except PilothouseError as error:
            kind = next(kind for kind in _REFUSALS if isinstance(error, kind))
            answer.refusal = kind.__name__, str(error)
        except Exception:
            log.exception("A request about launched work failed.")
            answer.refusal = PilothouseError.__name__, f"It failed in {self.address}."
        self._post.send(self.address, replica, answer)

    async def _do(self, question: Question) -> Outcome:
        runs = self._runs
        match question:
            case Launch():
                return await runs.launch(question)
            case Change():
                await runs.change(question)
                return None
            case ListQueue(limit=limit, offset=offset):
                return roster.queue_view(runs.live.values(), self._pool, limit, offset, runs.quote)
            case ListWorkers():
                return roster.roster(self._pool, runs.quote)
