"""Takes a graph through one `run`, from the user's words to its answer.

With no checkpointer, earlier turns are passed as text, and an interrupting steer restarts the graph
from the top.
"""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.types import Command, Interrupt, StateSnapshot

from pilothouse.adapters.langchain.threads import in_own_thread
from pilothouse.adapters.langgraph import shape
from pilothouse.adapters.langgraph.checkpoints import (
    aclose_open_calls,
    close_open_calls,
    saved_thread,
    thread_id,
)
from pilothouse.adapters.langgraph.frame import Frame
from pilothouse.adapters.langgraph.interrupts import resumption
from pilothouse.adapters.langgraph.shape import Graph
from pilothouse.adapters.per_run import work_ended
from pilothouse.model.errors import RunStopped, UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.gated import ask_human
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

#: In a checkpoint's metadata: the run that saved it.
_RUN = "pilothouse_run_id"
_POINTS = ("checkpoint_id", "checkpoint_map")


class LangGraphAdapter:
    """`run` takes the graph's `config`, its `context` and, in place of the words, its `input`.

    The words become `messages`, or the input's only field. An `interrupt()` needs a checkpointer.
    """

    def __init__(self, graph: Graph, runner_type: type) -> None:
        self.graph, self.runner_type = graph, runner_type
        self.available_agents = [graph.get_name(), *shape.agent_nodes(graph, graph.get_name())]
        self._kind = "agent" if shape.is_prebuilt(graph) else "graph"
        self.traits = AgentTraits(
            framework="langgraph",
            self_directed=True,
            unsupported={"rewind_to": "A graph chooses its own order."},
            options=("input", "config", "context"),
            tool_names=shape.tool_names(graph),
            not_tools=shape.node_names(graph),
            session_of=self._session_of,
        )

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        gate, graph = current_gate(), self.graph
        async with gate.agent(graph.get_name(), input=session.input, kind=self._kind) as call:
            try:
                state = await _Turn(graph, session).take()
            except asyncio.CancelledError, RunStopped:
                await work_ended()
                raise
            typed = state.get("structured_response") if isinstance(state, dict) else None
            call.record(text := shape.words(state) if typed is None else to_text(typed))
        return InvocationResult(task.id, text, raw=state)

    def _session_of(self, options: Mapping[str, Any]) -> str | None:
        return thread_id(self.graph, options.get("config"))


class _Turn:
    def __init__(self, graph: Graph, session: Session) -> None:
        self._graph, self._session = graph, session
        self._config: RunnableConfig = {"configurable": {"thread_id": session.conversation_id}}
        if graph.checkpointer:
            self._config["metadata"] = {_RUN: session.run_id}
        if given := session.state.get("config"):
            self._config = merge_configs(self._config, given)
        self._thread = saved_thread(graph, self._config)
        self._invoke: Any = graph.ainvoke
        self._get_state: Any = graph.aget_state
        self._close_calls: Any = aclose_open_calls

    async def take(self) -> Any:
        """Invoke the graph, and again after each of its interrupts. Gives its last state."""
        saved = await self._state()
        input, config = self._input(saved), self._onward if self._is_ours(saved) else self._config
        context = self._session.state.get("context")
        while True:
            with Frame(self._graph).installed():
                result = await self._invoke(input, config, context=context, version="v2")
            config = self._onward
            if result.interrupts and not self._thread:
                raise UsageError("The graph called interrupt(), but has no checkpointer to resume.")
            if result.interrupts:
                input = await self._answers(result.interrupts)
            elif shape.has_breakpoints(self._graph) and (s := await self._state()) and s.next:
                nodes = ", ".join(s.next)
                await ask_human(f"The graph stopped before {nodes}. Any answer lets it go on.")
                input = None
            else:
                return result.value

    @property
    def _onward(self) -> RunnableConfig:
        """A checkpoint that the caller named is only where the run starts."""
        given = self._config["configurable"]
        return {**self._config, "configurable": {k: given[k] for k in given if k not in _POINTS}}

    def _is_ours(self, saved: StateSnapshot | None) -> bool:
        """After a restart or a crash, the thread already holds this run's request."""
        return bool(saved and (saved.metadata or {}).get(_RUN) == self._session.run_id)

    async def _answers(self, interrupts: Collection[Interrupt[Any]]) -> Command[Any]:
        try:
            return await resumption(interrupts)
        except BaseException:
            await asyncio.shield(self._close_calls(self._graph, self._config))
            raise

    async def _state(self) -> StateSnapshot | None:
        if not self._thread:
            return None
        try:
            return await self._get_state(self._thread[1])  # type: ignore[no-any-return]
        except NotImplementedError:  # a saver such as `SqliteSaver` has no async methods
            self._invoke = partial(in_own_thread, self._graph.invoke)
            self._get_state = partial(in_own_thread, self._graph.get_state)
            self._close_calls = partial(in_own_thread, close_open_calls)
            return await self._get_state(self._thread[1])  # type: ignore[no-any-return]

    def _input(self, saved: StateSnapshot | None) -> Any:
        session, fields = self._session, shape.input_fields(self._graph)
        again = self._is_ours(saved)
        if again and saved and saved.next:
            return None
        if again and "messages" in fields:
            return {}
        if "input" in session.state:
            return session.state["input"]
        if "messages" in fields:
            return {"messages": [*self._history(), HumanMessage(session.input)]}
        if len(fields) == 1:
            return {fields[0]: session.input}
        if not fields:
            return session.input
        raise UsageError(
            f"The graph's input has no 'messages', so say which of {', '.join(fields)} to fill: "
            f"run(text, input={{{fields[0]!r}: text}})."
        )

    def _history(self) -> list[BaseMessage]:
        """The session's earlier turns, for a graph that saves none itself."""
        turns = [] if self._thread else [turn for turn in self._session.history if turn.success]
        return [m for turn in turns for m in (HumanMessage(turn.input), AIMessage(turn.output))]
