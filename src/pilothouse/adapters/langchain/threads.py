"""Gives each run's sync tools and nodes threads of their own.

Async LangChain code hands them to the event loop's small shared pool. There, a few that wait for
a person would stall every other run in the process.
"""

from asyncio import AbstractEventLoop, get_running_loop
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextvars import copy_context
from typing import Any
from weakref import WeakKeyDictionary

from langchain_core.runnables import base as runnables
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import base, simple, structured

from pilothouse.adapters.per_run import per_run, working
from pilothouse.adapters.seams import intercept
from pilothouse.runtime.gate import Gate, current_gate

#: The most that asyncio's own pool ever has.
_THREADS = 32

#: One for each event loop, or threads that run loops of their own could all wait for a free one.
_pools_of: Callable[[Gate], WeakKeyDictionary[AbstractEventLoop, Executor]]
_pools_of = per_run(WeakKeyDictionary)


def install() -> None:
    for module in (runnables, base, simple, structured):
        intercept(module, "run_in_executor", _unless_chosen)


async def in_own_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    def work() -> Any:
        with working():
            return function(*args, **kwargs)

    pools, loop = _pools_of(current_gate()), get_running_loop()
    if loop not in pools:
        pools[loop] = ThreadPoolExecutor(_THREADS, "pilothouse")
    return await run_in_executor(pools[loop], copy_context().run, work)


def _unless_chosen(original: Callable[..., Any], where: object, /, *args: Any, **kw: Any) -> Any:
    if isinstance(where, Executor):
        return original(where, *args, **kw)
    return in_own_thread(*args, **kw)
