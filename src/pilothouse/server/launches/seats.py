"""The workers that are connected to this replica, whichever replica gives them their tasks."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pilothouse.model.ids import new_id
from pilothouse.model.v1.stream_pb2 import ServerFrame
from pilothouse.server.launches.letters import Forgotten, Joined, Left, Letter, Said, Tell
from pilothouse.workers.protocol import Done, FromWorker, Offer, Stop

_ORPHANED = "The server that gave this task has given it up."


@dataclass(eq=False, slots=True)
class Seat:
    offer: Offer
    send: Callable[[ServerFrame], None]
    #: A child process of this server; and its first.
    hosted: bool = False
    first: bool = False
    connected_ns: int = field(default_factory=time.time_ns)
    #: What the dispatcher knows it as. Empty while it ends tasks that nobody waits for.
    id: str = ""
    #: Those that it has not ended.
    assignments: set[str] = field(default_factory=set)


class Seats:
    """`send` writes to the dispatcher."""

    def __init__(self, send: Callable[[Letter], None]) -> None:
        self._send = send
        self._known: dict[str, Seat] = {}

    def join(self, seat: Seat) -> None:
        seat.id = new_id()
        self._known[seat.id] = seat
        self._send(
            Joined(
                worker=seat.id,
                offer=seat.offer,
                connected_ns=seat.connected_ns,
                hosted=seat.hosted,
                first=seat.first,
            )
        )

    def hear(self, seat: Seat, message: FromWorker) -> None:
        if isinstance(message, Done):
            seat.assignments.discard(message.assignment)
        if seat.id:
            self._send(Said(worker=seat.id, message=message))
        elif not seat.assignments:
            self.join(seat)

    def leave(self, seat: Seat) -> None:
        if self._known.pop(seat.id, None):
            self._send(Left(worker=seat.id))

    def receive(self, letter: Tell | Forgotten) -> None:
        if not (seat := self._known.get(letter.worker)):
            return
        if isinstance(letter, Forgotten):
            self._join_afresh(seat)
            return
        if letter.assignment:
            seat.assignments.add(letter.assignment)
        seat.send(ServerFrame(work=letter.data.encode()))

    def introduce(self) -> None:
        """There is a new dispatcher, to which whatever they were doing is lost."""
        for seat in list(self._known.values()):
            self._join_afresh(seat)

    def check(self) -> None:
        """This replica has been out of touch, so the dispatcher may have given up on them."""
        for worker in list(self._known):
            self._send(Said(worker=worker))

    def _join_afresh(self, seat: Seat) -> None:
        """Under a new id, so that no late letter about the old one can reach it."""
        del self._known[seat.id]
        seat.id = ""
        for assignment in seat.assignments:
            seat.send(ServerFrame(work=Stop(assignment=assignment, reason=_ORPHANED).encode()))
        if not seat.assignments:
            self.join(seat)
