"""Keeps guidance in a conversation whose history belongs to somebody else.

Such a history never holds the notes that were added to a request, so a model would forget a steer
after one call. Each note is put back behind the message that it first followed.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

#: What tells one message from another. The rest, such as cache markers, may change between calls.
_TELLING = ("role", "call_id", "tool_call_id", "tool_use_id", "content", "text", "arguments")


def as_messages(notes: Sequence[str]) -> list[Any]:
    return [{"role": "user", "content": note} for note in notes]


@dataclass(slots=True)
class _Pin:
    #: Where the message that it follows stood, and what that said.
    index: int
    anchor: str
    notes: Sequence[str]


class PinnedNotes:
    def __init__(self) -> None:
        self._pins: list[_Pin] = []

    def pin(self, history: Sequence[Any], notes: Sequence[str]) -> None:
        """A model has read `notes` at the end of `history`."""
        if notes and history:
            self._pins.append(_Pin(len(history) - 1, gist(history[-1]), notes))

    def restored(self, history: Sequence[Any]) -> list[Any]:
        """A copy of `history` with its notes. One whose place is gone is left out."""
        messages = list(history)
        if not self._pins:
            return messages
        places = [(_place(pin, history), order) for order, pin in enumerate(self._pins)]
        for place, order in sorted(places, reverse=True):
            if place >= 0:
                messages[place + 1 : place + 1] = as_messages(self._pins[order].notes)
        return messages


def _place(pin: _Pin, history: Sequence[Any]) -> int:
    """Trimming a history moves its messages towards the front."""
    earlier = range(min(pin.index, len(history) - 1), -1, -1)
    return next((index for index in earlier if gist(history[index]) == pin.anchor), -1)


def gist(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return "".join(map(gist, value))
    if isinstance(value, Mapping):
        return "".join(gist(value.get(key)) for key in _TELLING)
    return "" if value is None else gist(getattr(value, "__dict__", None))
