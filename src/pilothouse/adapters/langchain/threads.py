"""Gives each run's sync tools and nodes threads of their own.

Async LangChain code hands them to the event loop's small shared pool. There, a few that wait for
a person would stall every other run in the process.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import copy_context
from typing import Any

from langchain_core.runnables import base as runnables
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import base, simple, structured

from pilothouse.adapters.langchain.memory import Memory, memory_of
from pilothouse.adapters.seams import intercept
from pilothouse.runtime.attempt import GRACE_SECONDS
from pilothouse.runtime.gate import Gate, current_gate


def install() -> None:
    for module in (runnables, base, simple, structured):
        intercept(module, "run_in_executor", _unless_chosen)


class _OwnThreads(Executor):
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        work = self._memory.pool.submit(copy_context().run, function, *args, **kwargs)
        self._memory.in_threads.add(work)
        work.add_done_callback(self._memory.in_threads.discard)
        return work


async def in_own_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return await run_in_executor(_OwnThreads(memory_of(current_gate())), function, *args, **kwargs)


async def threads_ended(gate: Gate) -> None:
    """Wait for the threads of a run that was stopped, since cancelling doesn't reach them."""
    if working := [asyncio.wrap_future(work) for work in list(memory_of(gate).in_threads)]:
        await asyncio.wait(
            [asyncio.gather(*working, return_exceptions=True)], timeout=GRACE_SECONDS
        )


def _unless_chosen(original: Callable[..., Any], where: object, /, *args: Any, **kw: Any) -> Any:
    if isinstance(where, Executor):
        return original(where, *args, **kw)
    return in_own_thread(*args, **kw)
