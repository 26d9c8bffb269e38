"""The conversation of each launched session. The store has it masked; this process, exactly."""

from dataclasses import asdict
from typing import NamedTuple

import orjson
from sqlalchemy import Connection

from pilothouse.model.masking import Masker
from pilothouse.model.session import Session, Turn
from pilothouse.runtime.conversations import MAX_TURNS, Conversations
from pilothouse.store.queries import launches


class Ended(NamedTuple):
    """A run, as a turn of its session."""

    session_id: str
    run_id: str
    turn: Turn

    @classmethod
    def of(cls, run: Session) -> "Ended":
        return cls(
            run.id, run.run_id, Turn(run.input, run.output, not run.stop_cause, run.transcript)
        )


class History:
    """Both methods block. With no `masker`, no words are stored."""

    def __init__(self, masker: Masker | None) -> None:
        self._masker = masker
        #: By run id, the turns that masking has changed.
        self._exact = Conversations()

    def row(self, ended: Ended) -> launches.TurnRow:
        turn, masked = ended.turn, None
        if self._masker:
            text = self._masker.text
            masked = Turn(text(turn.input), text(turn.output), turn.success, text(turn.transcript))
        if masked != turn:
            self._exact.add(ended.run_id, turn)
        return ended.session_id, ended.run_id, orjson.dumps(masked and asdict(masked))

    def of(self, db: Connection, session_id: str) -> list[Turn]:
        """The latest turns, oldest first."""
        turns = []
        for run_id, data in launches.turns_of(db, session_id, MAX_TURNS):
            if exact := self._exact.history(run_id):
                turns.append(exact[0])
            elif stored := orjson.loads(data):
                turns.append(Turn(**stored))
        return turns
