"""Whose each remote task is. A task that is not here is nobody's."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pilothouse.model.a2a import FINAL_STATES

#: Past it, the task whose state changed longest ago is forgotten.
MAX_TASKS = 100_000


class RemoteTask(NamedTuple):
    #: The id of the peer that works on it.
    peer: str
    id: str
    #: The id of the peer that asked for it, and that peer's digest.
    sender: str
    owner: str
    context_id: str
    state: str
    #: 1 if it was made in protocol 0.3.
    legacy: int


#: Hears of a task that is new or changed, or with None of one that is forgotten.
OnChange = Callable[[tuple[str, str], RemoteTask | None], None]


class Tasks:
    def __init__(self, known: Iterable[RemoteTask] = (), on_change: OnChange | None = None) -> None:
        self._tasks = OrderedDict(((task.peer, task.id), task) for task in known)
        self._on_change = on_change or (lambda key, task: None)

    def find(self, peer: str, task_id: str) -> RemoteTask | None:
        return self._tasks.get((peer, task_id))

    def unfinished(self, context_id: str) -> list[RemoteTask]:
        mine = (task for task in self._tasks.values() if task.context_id == context_id)
        return [task for task in mine if task.state not in FINAL_STATES]

    def note(self, task: RemoteTask) -> bool:
        """Say whether this is news. A task keeps its first owner, and a final state."""
        key = task.peer, task.id
        if known := self._tasks.get(key):
            if known.state in (task.state, *FINAL_STATES) or known.owner != task.owner:
                return False
            task = known._replace(state=task.state)
            self._tasks.move_to_end(key)
        self._tasks[key] = task
        self._on_change(key, task)
        if len(self._tasks) > MAX_TASKS:
            self._on_change(self._tasks.popitem(last=False)[0], None)
        return True

    def forget_peer(self, peer: str) -> None:
        for key in [key for key, task in self._tasks.items() if peer in (task.peer, task.sender)]:
            del self._tasks[key]
            self._on_change(key, None)
