"""Steers and nudges, from when they are given until a model has read them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pilothouse.model.control import ControlState
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.channel import Report
from pilothouse.runtime.owner import Call

if TYPE_CHECKING:
    from pilothouse.runtime.run import Run


@dataclass(slots=True)
class Note:
    text: str
    #: Empty means whichever agent calls a model next.
    agent: str = ""
    #: A nudge is only for the attempt that earned it.
    attempt: int | None = None
    report: Report | None = None
    #: The call that has it now.
    reader: Call | None = None
    #: An agent has had it before, so it may already be in that agent's history.
    offered: bool = False

    def suits(self, call: Call) -> bool:
        return (
            self.agent in ("", call.agent)
            and self.attempt in (None, call.attempt)
            # One that went into an agent's prompt is still open to the model calls inside.
            and (self.reader is None or (self.reader.kind, call.kind) == _NESTED)
        )

    def is_in(self, call: Call) -> bool:
        text = call.input or ""
        return self.offered and (self.text in text or to_json(self.text)[1:-1] in text)


_NESTED = (SpanKind.AGENT, SpanKind.LLM)


class Guidance:
    """A note is read when the call that took it succeeds. If that fails, the next call gets it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        #: By the id of the control or finding that gave rise to each.
        self.notes = {
            control_id: Note(steer.note, steer.agent)
            for control_id, steer in run.session.unread_steers.items()
        }

    def take(self, call: Call) -> list[str]:
        taken = []
        for note in self.notes.values():
            if note.suits(call):
                if not note.is_in(call):
                    taken.append(note.text)
                note.reader, note.offered = call, True
                if note.report:
                    note.report(ControlState.DELIVERED, f"{call.agent} is reading it.")
        return taken

    def settle(self, call: Call, *, succeeded: bool) -> None:
        for cause_id, note in list(self.notes.items()):
            if note.reader is None or note.reader.id != call.id:
                continue
            note.reader = None
            if succeeded:
                del self.notes[cause_id]
                read = pb.GuidanceRead(agent=call.agent, span_id=call.id)
                self._run.emit(cause_id, guidance_read=read)
                if note.report:
                    note.report(ControlState.APPLIED, f"Read by {call.agent}.")

    def expire(self) -> None:
        for note in self.notes.values():
            if note.report:
                who = f"{note.agent}'s model" if note.agent else "any model"
                note.report(ControlState.EXPIRED, f"The run ended before {who} read it.")
        self.notes.clear()
