"""Steers and nudges, from when they are given until a model has read them.

If the call that took a steer fails, the next one gets it, unless it is already in that call's
input. A function of `(prompt)` gets it in its next prompt, unless its model calls take guidance.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from pilothouse.model.control import ControlState
from pilothouse.model.spans import SpanKind
from pilothouse.model.text import to_json
from pilothouse.model.v1 import events_pb2 as pb
from pilothouse.runtime.owner import Call
from pilothouse.runtime.steering.channel import Report

if TYPE_CHECKING:
    from pilothouse.runtime.ownership.run import Run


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
    #: How often its text was in the input of the first call that took it. More means that the
    #: agent has kept it in its history.
    mentions: int | None = None

    def suits(self, call: Call) -> bool:
        if call.aside and self.agent in ("", call.aside):
            return False
        return (
            self.agent in ("", call.agent)
            and self.attempt in (None, call.attempt)
            # One that went into an agent's prompt is open to a model call that shows it missing.
            and (
                self.reader is None
                or ((self.reader.kind, call.kind) == _NESTED and call.input is not None)
            )
        )

    def is_new_to(self, call: Call) -> bool:
        text = call.input or ""
        count = max(text.count(self.text), text.count(to_json(self.text)[1:-1]))
        if self.mentions is None:
            self.mentions = count
        return count <= self.mentions


_NESTED = (SpanKind.AGENT, SpanKind.LLM)


class Guidance:
    """A note is read when the call that took it succeeds. If that fails, the next call gets it."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._models_listen = False
        #: By the id of the control or finding that gave rise to each.
        self.notes = {
            control_id: Note(steer.note, steer.agent)
            for control_id, steer in run.session.unread_steers.items()
        }

    def take(self, call: Call) -> list[str]:
        self._models_listen |= call.kind is SpanKind.LLM
        if self._models_listen and call.kind is SpanKind.AGENT:
            return []
        taken = []
        for note in self.notes.values():
            if note.suits(call):
                if note.is_new_to(call):
                    taken.append(note.text)
                note.reader = call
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
