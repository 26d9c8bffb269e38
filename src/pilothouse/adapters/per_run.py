"""What an adapter keeps for the length of a run, where it has no object of its own to hold it."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TypeVar
from weakref import WeakKeyDictionary

from pilothouse.runtime.attempt import GRACE_SECONDS
from pilothouse.runtime.gate import Gate, current_gate
from pilothouse.runtime.owner import Owner
from pilothouse.runtime.waiting import promise

T = TypeVar("T")


def per_run(make: Callable[[], T]) -> Callable[[Gate], T]:
    """Gives each run its own value. That must not refer to the run, or neither is ever freed."""
    values: WeakKeyDictionary[Owner, T] = WeakKeyDictionary()

    def of(gate: Gate) -> T:
        value = values.get(gate.owner)
        return values.setdefault(gate.owner, make()) if value is None else value

    return of


_work_of: Callable[[Gate], set[Future[None]]] = per_run(set)


@contextmanager
def working() -> Iterator[None]:
    """Around, or decorating, work that its framework leaves running when it is cancelled."""
    work, done = _work_of(current_gate()), promise()
    work.add(done)
    try:
        yield
    finally:
        work.remove(done)
        done.set_result(None)


async def work_ended() -> None:
    """Keep a stopped run cancelling until that work is over, or its grace is."""
    work, deadline = _work_of(current_gate()), time.monotonic() + GRACE_SECONDS
    while (left := list(work)) and (seconds := deadline - time.monotonic()) > 0:
        try:
            await asyncio.wait([asyncio.wrap_future(left[0])], timeout=seconds)
        except asyncio.CancelledError:
            # A stop can be met at the gate before its cancel arrives. A second one abandons.
            if (task := asyncio.current_task()) and task.cancelling() > 1:
                return
