"""Whose each remote task is. A task that is not known is nobody's.

A peer reads only its own tasks, of the latest `MAX_TASKS`.
"""

from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple, Protocol

from pilothouse.model.a2a import FINAL_STATES

#: Past it, the tasks whose states changed longest ago are forgotten.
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


def updated(known: RemoteTask | None, seen: RemoteTask) -> RemoteTask:
    """`known` itself unless `seen` is news. A task keeps its first owner, and a final state."""
    if known is None:
        return seen
    if known.state in (seen.state, *FINAL_STATES) or known.owner != seen.owner:
        return known
    return known._replace(state=seen.state)


class Tasks(Protocol):
    async def find(self, peer: str, ids: Collection[str]) -> dict[str, RemoteTask]:
        """Those that are known, by id. Raises `Unavailable` if there is no telling."""

    async def note(self, task: RemoteTask, *, new: bool) -> None:
        """Once this returns, a `new` task is found by whoever looks. It never raises."""

    def forget_peer(self, peer: str) -> None: ...


class TasksInMemory:
    def __init__(self) -> None:
        self._tasks: OrderedDict[tuple[str, str], RemoteTask] = OrderedDict()

    async def find(self, peer: str, ids: Collection[str]) -> dict[str, RemoteTask]:
        return {each: task for each in ids if (task := self._tasks.get((peer, each)))}

    async def note(self, task: RemoteTask, *, new: bool) -> None:
        key = task.peer, task.id
        self._tasks[key] = updated(self._tasks.pop(key, None), task)
        if len(self._tasks) > MAX_TASKS:
            self._tasks.popitem(last=False)

    def forget_peer(self, peer: str) -> None:
        for key in [key for key, task in self._tasks.items() if peer in (task.peer, task.sender)]:
            del self._tasks[key]
