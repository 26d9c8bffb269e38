"""Controls that people send to a run, and the requests that a run puts to people."""

import math
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field
from enum import StrEnum
from typing import Any

import orjson

from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id
from pilothouse.model.text import clean, suggestion, to_json
from pilothouse.model.usage import Resource

MAX_NOTE_BYTES = 8192


class ControlKind(StrEnum):
    PAUSE = "pause"
    RESUME = "resume"
    CANCEL = "cancel"
    STEER = "steer"
    REWIND_TO = "rewind_to"
    APPROVE = "approve"
    REJECT = "reject"
    DISMISS = "dismiss"


class ControlState(StrEnum):
    QUEUED = "queued"
    #: The run has it, and it has not had its effect yet.
    DELIVERED = "delivered"
    APPLIED = "applied"
    FAILED = "failed"
    #: The run ended first.
    EXPIRED = "expired"

    @property
    def final(self) -> bool:
        return self not in (ControlState.QUEUED, ControlState.DELIVERED)

    @classmethod
    def combine(cls, states: Collection[ControlState]) -> ControlState:
        """The state of a control sent to several runs: the slowest, and at the end the best."""
        return next((state for state in cls if state in states), cls.EXPIRED)


class ApprovalKind(StrEnum):
    TOOL = "tool"
    TASK = "task"
    QUESTION = "question"
    BUDGET = "budget"


class Decision(StrEnum):
    """How a request ended. All but the first mean no."""

    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    #: The run has no control channel, so there was nobody to ask.
    UNAVAILABLE = "unavailable"
    #: The call or the run ended while it waited.
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, slots=True)
class ControlMessage:
    """One instruction to a run. Raises `UsageError` if it lacks what its kind needs."""

    kind: ControlKind
    _: KW_ONLY
    #: Sending the same id again has no further effect.
    id: str = field(default_factory=new_id)
    #: Empty means every live run.
    run_id: str = ""
    author: str = ""
    #: A steer's text; otherwise an optional reason.
    note: str = ""
    #: STEER: only this agent's next model call gets the note.
    agent: str = ""
    #: STEER: stop the work in flight and restart it with the note.
    interrupt: bool = False
    #: REWIND_TO: this task and all that depend on it run again.
    task_id: str = ""
    #: DISMISS: the finding that is a false alarm, and must not be acted on again.
    finding_id: str = ""
    #: APPROVE and REJECT: the request being answered.
    approval_id: str = ""
    #: APPROVE of a tool: the fields to change. Each must keep its type.
    arguments: Mapping[str, Any] | None = None
    #: APPROVE of a question.
    answer: str = ""
    #: APPROVE of a budget: how much to add to each limit, by `Resource`.
    top_up: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", ControlKind(self.kind))
        for name in ("author", "note", "answer"):
            object.__setattr__(self, name, clean(getattr(self, name)))
        if (size := len(self.note.encode())) > MAX_NOTE_BYTES:
            raise UsageError(f"The note is {size} bytes; the limit is {MAX_NOTE_BYTES} (8 KiB).")
        if self.kind is ControlKind.STEER and not self.note.strip():
            raise UsageError("A steer needs a note that is not empty.")
        if self.kind is ControlKind.REWIND_TO and not self.task_id:
            raise UsageError("A rewind needs a task_id.")
        if self.kind is ControlKind.DISMISS and not self.finding_id:
            raise UsageError("A dismissal needs a finding_id.")
        if self.kind in (ControlKind.APPROVE, ControlKind.REJECT) and not self.approval_id:
            raise UsageError("An answer needs the approval_id of its request.")
        for resource, amount in (self.top_up or {}).items():
            if resource not in set(Resource):
                raise UsageError(f"Can't top up {resource!r}. Choose from: {', '.join(Resource)}.")
            if not 0 < amount < math.inf:
                raise UsageError(f"The top-up of {resource} is {amount}; it must be above 0.")

    def to_json(self) -> bytes:
        return to_json(asdict(self)).encode()

    @classmethod
    def from_json(cls, data: bytes) -> ControlMessage:
        """Fields that a later version adds are ignored."""
        known = cls.__dataclass_fields__
        return cls(**{name: value for name, value in orjson.loads(data).items() if name in known})


_JSON_TYPES = {str: "a string", int: "a number", float: "a number", bool: "true or false"}


def misfit(approval: ControlMessage, arguments: Mapping[str, Any], kind: str) -> str:
    """Why an APPROVE can't answer a request of this kind with these arguments, if it can't."""
    if approval.arguments and kind != ApprovalKind.TOOL:
        return f"A {kind} request takes no arguments."
    if approval.top_up and kind != ApprovalKind.BUDGET:
        return f"A {kind} request takes no top_up."
    if kind == ApprovalKind.QUESTION and not (approval.answer or approval.note):
        return "A question needs an answer. To give none, reject it."
    if approval.top_up and (spent := arguments.get("resource")) and spent not in approval.top_up:
        return f"It is {spent} that ran out, so the top-up must name it."
    for name, edit in (approval.arguments or {}).items():
        if name not in arguments:
            return f"The call has no argument {name!r}.{suggestion(name, arguments)}"
        wanted = _JSON_TYPES.get(type(arguments[name]))
        if wanted and edit is not None and wanted != _JSON_TYPES.get(type(edit)):
            return f"Argument {name!r} must be {wanted}, not {to_json(edit)[:80]}."
    return ""
