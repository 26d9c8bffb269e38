"""What one LangChain call of a run leaves for the later ones.

A steer is saved in `messages`, before the reply that it led to. If that reply is not saved, as a
router's often is not, the steer stays in that agent's prompts for the rest of the run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from langchain_core.messages import BaseMessage, HumanMessage
from langchain_core.tools import BaseTool

from pilothouse.adapters.notes import PinnedNotes
from pilothouse.adapters.per_run import per_run
from pilothouse.model.ids import new_id
from pilothouse.runtime.gate import Gate

_NOTE_ID = "pilothouse-"


def as_messages(notes: Sequence[str]) -> list[BaseMessage]:
    return [_as_message(note) for note in notes]


def _as_message(note: str) -> BaseMessage:
    return HumanMessage(note, id=_NOTE_ID + new_id())


class Memory:
    def __init__(self) -> None:
        #: The notes that led to each reply, by its id, until a graph has put them in its state.
        self.unwritten: dict[str | None, list[BaseMessage]] = {}
        #: For each node name that has become a lane, the lane of the graph that it is in.
        self.node_lanes: dict[str, str] = {}
        #: The tools of the graph that raised each interrupt, by the interrupt's id.
        self.tools_at: dict[str, Mapping[str, BaseTool]] = {}
        self._pinned: dict[str, tuple[PinnedNotes, PinnedNotes]] = {}
        self._speakers: set[str] = set()
        #: The name and the lane of each tool call that a model has asked for, by its id.
        self._wanted: dict[str | None, tuple[str, str]] = {}

    def with_notes(self, lane: str, history: list[BaseMessage]) -> list[BaseMessage]:
        """`history`, with the notes that this lane has read and that it lacks."""
        for pinned in self._pinned.get(lane, ()):
            held = {message.text for message in history if (message.id or "").startswith(_NOTE_ID)}
            history = [
                message if isinstance(message, BaseMessage) else _as_message(message["content"])
                for message in pinned.restored(history)
                if isinstance(message, BaseMessage) or message["content"] not in held
            ]
        return history

    def replied(
        self, lane: str, history: list[BaseMessage], notes: list[BaseMessage], reply: BaseMessage
    ) -> None:
        self._speakers.add(lane)
        for use in getattr(reply, "tool_calls", ()):
            self._wanted[use["id"]] = use["name"], lane
        if notes:
            at_end, before_end = self._pinned.setdefault(lane, (PinnedNotes(), PinnedNotes()))
            at_end.pin(history, texts := [note.text for note in notes])
            # A prompt's closing words, such as "Who acts next?", move on as the history grows.
            if len(history) > 1 and history[-1].type != "tool" and history[-2].type != "system":
                before_end.pin(history[:-1], texts)
            self.unwritten[reply.id] = notes

    def asker(self, gate: Gate, tool: str, call_id: str | None) -> Gate | None:
        """The gate of the agent whose model asked for this call, if one did.

        A graph often runs its tools in a node of their own, but they are the asker's work, and a
        nudge about them must reach the asker's model.
        """
        if call_id is None:
            wanted = list(self._wanted.items())
            call_id = next((id for id, (name, _) in reversed(wanted) if name == tool), None)
        _, lane = self._wanted.pop(call_id, (tool, ""))
        if not lane:
            return None
        return gate if gate.lane in self._speakers else replace(gate, lane=lane)


memory_of = per_run(Memory)
