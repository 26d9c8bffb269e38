"""Puts each graph and node that a run reaches behind the gate, however deep it is."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, closing, nullcontext
from copy import copy
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import run_in_executor
from langgraph._internal._runnable import RunnableCallable
from langgraph.errors import ParentCommand
from langgraph.pregel import Pregel, _runner
from langgraph.types import PregelExecutableTask

from pilothouse.adapters import langchain
from pilothouse.adapters.langchain.endings import end
from pilothouse.adapters.langchain.threads import in_own_thread
from pilothouse.adapters.langgraph.checkpoints import aclose_open_calls, close_open_calls
from pilothouse.adapters.langgraph.frame import Frame, current_frame
from pilothouse.adapters.langgraph.shape import Graph
from pilothouse.adapters.seams import intercept
from pilothouse.adapters.streams import acarried, carried
from pilothouse.model.errors import RunStopped
from pilothouse.runtime.gate import GatedCall, current_gate

_STOPS = (RunStopped, asyncio.CancelledError, KeyboardInterrupt)
_IN_PLACE = nullcontext()


def install() -> None:
    langchain.install()
    intercept(Pregel, "stream", _stream)
    intercept(Pregel, "astream", _astream)
    intercept(_runner, "run_with_retry", _node)
    intercept(_runner, "arun_with_retry", _anode)
    intercept(RunnableCallable, "ainvoke", _sync_node_in_own_thread)


def _stream(
    original: Callable[..., Any],
    graph: Graph,
    /,
    input: Any,
    config: RunnableConfig | None = None,
    **options: Any,
) -> Iterator[Any]:
    frame = Frame.of(graph)
    call = frame.own_call(input)
    frame.begin(call and call.start_sync())
    try:
        with closing(carried(original(graph, input, config, **options), frame.installed)) as chunks:
            yield from chunks
    except BaseException as error:
        _graph_ended(frame, call, error)
        if isinstance(error, _STOPS):
            close_open_calls(graph, config)
        raise
    _graph_ended(frame, call, None)


async def _astream(
    original: Callable[..., Any],
    graph: Graph,
    /,
    input: Any,
    config: RunnableConfig | None = None,
    **options: Any,
) -> AsyncIterator[Any]:
    frame = Frame.of(graph)
    call = frame.own_call(input)
    frame.begin(call and await call.start())
    try:
        stream = original(graph, input, config, **options)
        in_place = call is None and frame is current_frame()
        async with aclosing(stream if in_place else acarried(stream, frame.installed)) as chunks:
            async for chunk in chunks:
                yield chunk
    except BaseException as error:
        _graph_ended(frame, call, error)
        if isinstance(error, _STOPS):
            await asyncio.shield(aclose_open_calls(graph, config))
        raise
    _graph_ended(frame, call, None)


def _graph_ended(frame: Frame, call: GatedCall | None, error: BaseException | None) -> None:
    if isinstance(error, ParentCommand) and isinstance(to := error.args[0].goto, str):
        (call.inside if call else current_gate()).handoff(to).start_unchecked().end()
    if call:
        call.record(frame.output)
        end(call, error)


def _node(
    original: Callable[..., Any], task: PregelExecutableTask, /, *args: Any, **kw: Any
) -> Any:
    if (frame := current_frame()) is None:
        return original(task, *args, **kw)
    call = frame.node_call(task)
    try:
        with call.start_sync().inside.installed() if call else _IN_PLACE:
            result = original(task, *args, **kw)
    except BaseException as error:
        frame.node_ended(task, call, error)
        raise
    frame.node_ended(task, call, None)
    return result


async def _anode(
    original: Callable[..., Any], task: PregelExecutableTask, /, *args: Any, **kw: Any
) -> Any:
    if (frame := current_frame()) is None:
        return await original(task, *args, **kw)
    call = frame.node_call(task)
    try:
        with (await call.start()).inside.installed() if call else _IN_PLACE:
            result = await original(task, *args, **kw)
    except BaseException as error:
        frame.node_ended(task, call, error)
        raise
    frame.node_ended(task, call, None)
    return result


def _sync_node_in_own_thread(
    original: Callable[..., Any], node: RunnableCallable, /, *args: Any, **kw: Any
) -> Any:
    if isinstance(pooled := node.afunc, partial) and pooled.func is run_in_executor:
        node = copy(node)
        node.afunc = partial(in_own_thread, *pooled.args[1:])
    return original(node, *args, **kw)
