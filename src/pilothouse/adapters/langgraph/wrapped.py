"""What `wrap` gives for a graph: a `Runner` that is also that graph."""

import copy
from collections.abc import AsyncGenerator, Generator
from contextlib import asynccontextmanager, closing, contextmanager
from functools import cache
from typing import Any, Self, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.pregel import Pregel
from langgraph.types import Command

from pilothouse.adapters.langgraph import shape
from pilothouse.adapters.langgraph.adapter import LangGraphAdapter
from pilothouse.adapters.langgraph.checkpoints import saved_thread, thread_id
from pilothouse.adapters.langgraph.frame import Frame
from pilothouse.adapters.per_run import work_ended
from pilothouse.adapters.streams import ReaderLeft, carried, in_own_task
from pilothouse.model.text import to_text
from pilothouse.runtime.runner import Runner, RunnerOptions


class WrappedGraph(Runner, Pregel[Any, Any, Any, Any]):
    """Every way of calling a graph ends in one of the methods here, and each call is one run.

    A stop raises `RunStopped` to the caller, and leaves the checkpoint valid.
    """

    agent: LangGraphAdapter
    name = ""  # the graph's own

    def __init__(self, agent: LangGraphAdapter, **options: Unpack[RunnerOptions]) -> None:
        vars(self).update(vars(agent.graph))
        Runner.__init__(self, agent, **options)
        self._share_attributes()

    def copy(self, update: dict[str, Any] | None = None) -> Self:
        clone = copy.copy(self)
        vars(clone).update(update or {})
        clone._share_attributes()
        return clone

    def _share_attributes(self) -> None:
        """The graph that is really called has ours, so that `wrapped.checkpointer = x` works."""
        graph = object.__new__(type(self.agent.graph))
        graph.__dict__ = vars(self)
        self.agent = LangGraphAdapter(graph, type(self))
        self.traits = self.agent.traits

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        call = _Call(self, input, config, options)
        watch, error = call.watch.start(), None
        try:
            with call.installed():
                stream: Any = self.agent.graph.stream(input, config, **options)
            with closing(carried(stream, call.installed)) as chunks:
                yield from chunks
            if latest := call.to_check:
                call.stopped_before(self.get_state(latest).next)
        except BaseException as raised:
            error = raised
            raise
        finally:
            watch.end(call.ended(error))

    def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        @asynccontextmanager
        async def opened() -> AsyncGenerator[Any]:
            async with _Call(self, input, config, options).running():
                yield self.agent.graph.astream(input, config, **options)

        return in_own_task(opened)

    async def ainvoke(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Any:
        async with _Call(self, input, config, options).running():
            return await self.agent.graph.ainvoke(input, config, **options)


@cache
def wrapped_type(graph_type: type) -> type:
    """`WrappedGraph`, with all that this class of graph adds to `Pregel`."""
    return type(WrappedGraph.__name__, (WrappedGraph, graph_type), {"__module__": __name__})


class _Call:
    """One call from the app's own code."""

    def __init__(
        self,
        wrapped: WrappedGraph,
        input: object,
        config: RunnableConfig | None,
        options: dict[str, Any],
    ) -> None:
        self._graph, self._config, self._options = wrapped.agent.graph, config, options
        self._frame = Frame(self._graph)
        self.watch = wrapped.watch(_title(input), session_id=thread_id(self._graph, config))

    @contextmanager
    def installed(self) -> Generator[None]:
        with self.watch.gate.installed(), self._frame.installed():
            yield

    @asynccontextmanager
    async def running(self) -> AsyncGenerator[None]:
        passing = None
        async with self.watch:
            try:
                with self._frame.installed():
                    yield
                if latest := self.to_check:
                    self.stopped_before((await self._graph.aget_state(latest)).next)
            except BaseException as error:
                if self.watch.session.stop_cause:
                    await work_ended()
                if self.ended(error):
                    raise
                passing = error
            self.ended(passing)
        if passing:
            raise passing

    @property
    def to_check(self) -> RunnableConfig | None:
        """Its checkpoint, if only that can tell whether the graph stopped at a breakpoint."""
        asked = self._options.get("interrupt_before") or self._options.get("interrupt_after")
        possible = asked or shape.has_breakpoints(self._graph)
        thread = saved_thread(self._graph, self._config) if possible else None
        return thread[1] if thread else None

    def stopped_before(self, nodes: tuple[str, ...]) -> None:
        self.watch.waiting_for = f"Stopped before {', '.join(nodes)}." if nodes else ""

    def ended(self, error: BaseException | None) -> BaseException | None:
        """Gives the error, if it is one for the run."""
        self.watch.output = self._frame.output
        if asked := [to_text(interrupt.value) for interrupt in self._frame.interrupts.values()]:
            self.watch.waiting_for = "\n".join(asked)
        # An app may well stop reading when it sees an interrupt.
        left = bool(asked) and isinstance(error, GeneratorExit | ReaderLeft)
        return None if left or isinstance(error, GraphBubbleUp) else error


def _title(input: object) -> str:
    if isinstance(input, Command):
        return shape.words(input.update) if input.resume is None else to_text(input.resume)
    return shape.words(input)
