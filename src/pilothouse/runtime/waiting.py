"""Logic that may have to wait is written once, as a generator, and driven by either kind of caller.

It yields a future whenever it can't go on. Closing it, as a cancelled caller does, runs its
`finally` blocks.
"""

import asyncio
import contextvars
import functools
import inspect
import logging
import threading
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Any

type Steps[T] = Generator[Future[Any], None, T]


def promise() -> Future[Any]:
    """A future that no waiter's cancellation can spoil for the others."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future


def resolve(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)


def block[T](steps: Steps[T]) -> T:
    try:
        while True:
            pending = next(steps)
            if asyncio._get_running_loop():
                _warn_of_blocking()
            pending.result()
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    finally:
        steps.close()


@functools.cache
def _warn_of_blocking() -> None:
    logging.getLogger("pilothouse").warning(
        "A sync call is waiting at the gate, and blocks its event loop until it is answered from "
        "the console or another thread. In async code, make the tool async or use "
        "asyncio.to_thread."
    )


async def wait[T](steps: Steps[T], pending: Future[Any] | None = None) -> T:
    """`pending` is what `steps` has yielded, if the caller took its first step."""
    try:
        if pending:
            await asyncio.wrap_future(pending)
        while True:
            await asyncio.wrap_future(next(steps))
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    finally:
        steps.close()


def is_interrupt(error: BaseException) -> bool:
    """Whether this task was cancelled from outside, as by Ctrl-C or a loop that shuts down."""
    if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()):
        return task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt)


def is_async(function: object) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
        type(function).__call__
    )


async def call_either(function: Callable[..., Any], *arguments: object) -> Any:
    """Await an async function, or run a sync one in a thread of its own, with this context.

    A thread can't be stopped, so the first cancellation waits for it, and a second abandons it.
    """
    if is_async(function):
        return await function(*arguments)
    done, outcome = promise(), promise()

    def work() -> None:
        try:
            outcome.set_result(function(*arguments))
        except BaseException as error:
            outcome.set_exception(error)
        done.set_result(None)

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), daemon=True).start()
    try:
        await asyncio.wrap_future(done)
    except asyncio.CancelledError:
        await asyncio.wrap_future(done)
        raise
    result = outcome.result()
    return await result if inspect.isawaitable(result) else result
