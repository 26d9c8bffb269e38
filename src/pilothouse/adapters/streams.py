"""Streams whose own work is inside a run, while the code that reads them is not."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any

#: Entered around each step of a stream, such as a gate's `installed`.
type Place = Callable[[], AbstractContextManager[Any]]

_END = sentinel("END")


class ReaderLeft(asyncio.CancelledError):
    """The reader closed a stream before its end."""


def carried[T](items: Generator[T, None, Any], place: Place) -> Generator[T]:
    """A generator shares its reader's context, so `place` is left before each item is given."""
    try:
        while True:
            with place():
                item = next(items, _END)
            if item is _END:
                return
            yield item
    finally:
        with place():
            items.close()


async def acarried[T](items: AsyncGenerator[T], place: Place) -> AsyncGenerator[T]:
    try:
        while True:
            with place():
                item = await anext(items, _END)
            if item is _END:
                return
            yield item
    finally:
        with place():
            await items.aclose()


async def in_own_task[T](
    open_stream: Callable[[], AbstractAsyncContextManager[AsyncGenerator[T]]],
) -> AsyncGenerator[T]:
    """Step a stream in a task that a stop can cancel without touching what its reader awaits.

    It advances only when it is read, as it would on its own.
    """
    wanted: asyncio.Queue[asyncio.Future[T] | None] = asyncio.Queue()

    async def produce() -> None:
        async with open_stream() as items:
            while True:
                try:
                    taker = await wanted.get()
                except asyncio.CancelledError as stop:
                    await items.athrow(stop)
                    raise
                if taker is None:
                    await items.aclose()
                    raise ReaderLeft
                if (item := await anext(items, _END)) is _END:
                    return
                _give(taker, item)

    loop = asyncio.get_running_loop()
    producer = loop.create_task(produce())
    producer.add_done_callback(lambda _: _give(taker, _END))
    try:
        while not producer.done():
            wanted.put_nowait(taker := loop.create_future())
            if (item := await taker) is not _END:
                yield item
    except BaseException as leaving:
        if isinstance(leaving, GeneratorExit):
            wanted.put_nowait(None)
        else:
            producer.cancel()
        await asyncio.shield(asyncio.gather(producer, return_exceptions=True))
        raise
    producer.result()


def _give[T](taker: asyncio.Future[T], item: T) -> None:
    if not taker.done():
        taker.set_result(item)
