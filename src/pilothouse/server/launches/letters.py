"""What a replica and the dispatcher say to each other."""

from typing import Annotated, Literal

from pydantic import Field

from pilothouse.server.launches.roster import Queue, Roster
from pilothouse.views.shape import Shape
from pilothouse.workers.order import Order
from pilothouse.workers.protocol import FromWorker, Message, Offer


class Launched(Shape):
    session_id: str
    run_id: str
    #: One for each of the first assignees that nobody on call answers to. Their tasks wait.
    warnings: list[str]


# About a worker


class Joined(Message):
    type: Literal["joined"] = "joined"
    worker: str
    offer: Offer
    connected_ns: int
    hosted: bool
    #: It is its replica's first `--agent`.
    first: bool


class Said(Message):
    type: Literal["said"] = "said"
    worker: str
    #: None only asks whether the worker is still known.
    message: Annotated[FromWorker, Field(discriminator="type")] | None = None


class Left(Message):
    type: Literal["left"] = "left"
    worker: str


class Tell(Message):
    type: Literal["tell"] = "tell"
    worker: str
    #: A message for it, encoded.
    data: str
    #: Its id, if that is an `Assignment`.
    assignment: str = ""


class Forgotten(Message):
    """The dispatcher has given up on a worker, and on its tasks."""

    type: Literal["forgotten"] = "forgotten"
    worker: str


# Questions. Each is harmless to repeat, since the dispatcher may die before it answers.


class Launch(Message):
    type: Literal["launch"] = "launch"
    order: Order
    author: str
    run_id: str
    #: The asker's first `--agent`, and whether the work is for a first `--agent` alone.
    first_hosted: str
    hosted_only: bool


class Change(Message):
    type: Literal["change"] = "change"
    run_id: str
    task_id: str
    assignee: str | None
    priority: int | None
    author: str


class ListQueue(Message):
    type: Literal["queue"] = "queue"
    limit: int
    offset: int


class ListWorkers(Message):
    type: Literal["workers"] = "workers"


Question = Launch | Change | ListQueue | ListWorkers
Outcome = Launched | Queue | Roster | None


class Ask(Message):
    type: Literal["ask"] = "ask"
    id: str
    question: Question = Field(discriminator="type")


class Answer(Message):
    type: Literal["answer"] = "answer"
    id: str
    outcome: Outcome = None
    #: The class of error that refused it, and why.
    refusal: tuple[str, str] | None = None


Letter = Joined | Said | Left | Tell | Forgotten | Ask | Answer


class Envelope(Message):
    sender: str
    #: It rises from one sender, so that a letter which was stored twice is read once. Or it is 0.
    number: int
    letter: Letter = Field(discriminator="type")
