"""What an adapter keeps for the length of a run, where it has no object of its own to hold it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import ContextDecorator

from pilothouse.runtime.execution.attempt import GRACE_SECONDS
from pilothouse.runtime.gate import Gate, current_gate


def per_run[T](make: Callable[[], T]) -> Callable[[Gate], T]:
    """Gives each run its own value."""

    def of(gate: Gate) -> T:
        kept = gate.owner.kept
        value: T = kept[of] if of in kept else kept.setdefault(of, make())
        return value

    return of


_work_of: Callable[[Gate], set[object]] = per_run(set)


class working(ContextDecorator):
    """Around, or decorating one call of, work that its framework leaves running when cancelled."""

    def __enter__(self) -> None:
        self._work = _work_of(current_gate())
        self._work.add(self)

    def __exit__(self, *exception: object) -> None:
        self._work.remove(self)


async def work_ended() -> None:
    """Keep a stopped run cancelling until that work is over, or its grace is."""
    work, deadline = _work_of(current_gate()), time.monotonic() + GRACE_SECONDS
    while work and time.monotonic() < deadline:
        try:
            await asyncio.sleep(0.002)
        except asyncio.CancelledError:
            # A stop can be met at the gate before its cancel arrives. A second one abandons.
            if (task := asyncio.current_task()) and task.cancelling() > 1:
                return
