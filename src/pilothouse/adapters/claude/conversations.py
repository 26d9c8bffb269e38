"""Which of the CLI's conversations each session goes on from, and what that one lacks.

A conversation lacks a turn that ran beside it, and a new one lacks them all. Those are retold.
"""

import re
from dataclasses import dataclass

from pilothouse.adapters.prompt import task_prompt
from pilothouse.model.plan import Task
from pilothouse.model.session import Session, Turn
from pilothouse.model.text import to_json
from pilothouse.runtime.conversations import MAX_TURNS

#: How many sessions' conversations are remembered. An older one starts a new one.
MAX_SESSIONS = 100_000

#: The CLI attaches any file that a prompt mentions as @path, and no tool call shows that.
_MENTION = re.compile(r"(?<!\w)@")
_AGAIN = "You were interrupted. Take up the last request again."
_RETOLD = "For context, earlier turns of this conversation that are not shown above:"


def mentions_for_a_model(task: Task, session: Session) -> bool:
    """Whether a planner or an earlier task has put what may be a mention into the task's prompt."""
    prompt = task_prompt(task, session)
    return len(_MENTION.findall(prompt)) > len(_MENTION.findall(session.input))


@dataclass(frozen=True, slots=True)
class Conversation:
    #: The CLI's id for it. Empty if it has not begun.
    id: str = ""
    #: Hashes of the inputs of the turns that it holds, oldest first.
    turns: tuple[int, ...] = ()
    #: The request that its model was working on, if that was cut short.
    unfinished: int | None = None

    def prompt(self, task: Task, session: Session) -> str:
        text = _AGAIN if self.unfinished == _request(task, session) else task_prompt(task, session)
        if not (lacking := self._lacking(session)):
            return text
        turns = to_json([{"user": turn.input, "assistant": turn.output} for turn in lacking])
        return "\n\n".join([text, _RETOLD, _MENTION.sub(r"\\u0040", turns)])

    def after(self, task: Task, session: Session, id: str, *, cut_short: bool) -> Conversation:
        """What it has become, now that it has had the task's `prompt`."""
        inputs = [*(turn.input for turn in self._lacking(session)), session.input]
        new = [*map(hash, inputs)]
        turns = (*(turn for turn in self.turns if turn not in new), *new)[-2 * MAX_TURNS :]
        return Conversation(id, turns, _request(task, session) if cut_short else None)

    def _lacking(self, session: Session) -> list[Turn]:
        return [t for t in session.history if t.success and hash(t.input) not in self.turns]


class Conversations:
    def __init__(self) -> None:
        #: Most recently used last.
        self._latest: dict[str, Conversation] = {}

    def of(self, session: Session) -> Conversation:
        return self._latest.get(session.conversation_id) or Conversation()

    def remember(self, session: Session, conversation: Conversation) -> None:
        self._latest.pop(session.conversation_id, None)
        self._latest[session.conversation_id] = conversation
        if len(self._latest) > MAX_SESSIONS:
            del self._latest[next(iter(self._latest))]


def _request(task: Task, session: Session) -> int:
    return hash((session.run_id, task.id, task_prompt(task, session)))
