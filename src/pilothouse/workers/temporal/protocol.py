"""A line between one task's activity and the run's owner: two streams, sent a chunk at a time.

The worker's begins with a `Claim`. The rest, both ways, is what any worker and its server say.
"""

from pilothouse.runtime.owner import Call
from pilothouse.workers.protocol import Message, Offer


class Header(Message):
    """Goes with a chunk. Either may be sent again, or never arrive."""

    line: str
    #: Of the owner that the streams belong to. None until the worker has heard from one.
    epoch: int | None
    #: Where the chunk begins, and how much of the other stream has come.
    offset: int = 0
    received: int = 0
    #: The sender has hung up.
    over: bool = False


class Turn(Header):
    """From the worker."""

    #: It has nothing to do but wait for the answer.
    waits: bool = False


class Answer(Header):
    """From the owner, once all that it has done so far is in the journal."""

    #: How much of the worker's stream it has acted on.
    kept: int = 0
    #: The sequence number of the attempt's `task_started`.
    attempt: int = 0


class Underway(Message):
    """An attempt that an earlier owner started."""

    attempt: int
    invocation_id: str
    #: Those that were let through and have not ended.
    calls: list[Call]
    span_ids: list[bytes]


class Claim(Message):
    task_id: str
    assignee: str
    offer: Offer
    underway: Underway | None = None
