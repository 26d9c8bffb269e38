"""The conversation of each launched session. The store has it masked; this process, exactly."""

import threading
from dataclasses import asdict
from typing import NamedTuple

import orjson
from sqlalchemy import Connection

from pilothouse.model.masking import Masker
from pilothouse.model.session import Session, Turn
from pilothouse.runtime.conversations import MAX_TURNS
from pilothouse.store.queries import launches

#: Characters of unmasked turns to keep. They never reach a disk, so older ones come back masked.
_EXACT_SIZE = 32 * 2**20


class Ended(NamedTuple):
    """A run, as a turn of its session."""

    session_id: str
    run_id: str
    turn: Turn

    @classmethod
    def of(cls, run: Session) -> Ended:
        return cls(
            run.id, run.run_id, Turn(run.input, run.output, not run.stop_cause, run.transcript)
        )


class History:
    """Both methods block. With no `masker`, no words are stored."""

    def __init__(self, masker: Masker | None) -> None:
        self._masker = masker
        #: By run id, the turns that masking has changed.
        self._exact: dict[str, Turn] = {}
        self._size, self._lock = 0, threading.Lock()

    def row(self, ended: Ended) -> launches.TurnRow:
        turn, masked = ended.turn, None
        if self._masker:
            text = self._masker.text
            masked = Turn(text(turn.input), text(turn.output), turn.success, text(turn.transcript))
        if masked != turn:
            self._keep(ended.run_id, turn)
        return ended.session_id, ended.run_id, orjson.dumps(masked and asdict(masked))

    def of(self, db: Connection, session_id: str) -> list[Turn]:
        """The latest turns, oldest first."""
        turns = []
        for run_id, data in launches.turns_of(db, session_id, MAX_TURNS):
            if exact := self._exact.get(run_id):
                turns.append(exact)
            elif stored := orjson.loads(data):
                turns.append(Turn(**stored))
        return turns

    def _keep(self, run_id: str, turn: Turn) -> None:
        with self._lock:
            if run_id not in self._exact:
                self._exact[run_id] = turn
                self._size += _size(turn)
            while self._size > _EXACT_SIZE:
                self._size -= _size(self._exact.pop(next(iter(self._exact))))


def _size(turn: Turn) -> int:
    return 500 + len(turn.input) + len(turn.output) + len(turn.transcript)
