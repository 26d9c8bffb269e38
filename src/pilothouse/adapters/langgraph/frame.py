"""One invocation of one graph: its lanes, and what its nodes have done."""

from contextvars import ContextVar
from typing import Any

from langchain_core.messages import BaseMessage
from langgraph.channels import LastValue
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.types import Interrupt, PregelExecutableTask

from pilothouse.adapters.langchain.endings import end
from pilothouse.adapters.langchain.memory import memory_of
from pilothouse.adapters.langgraph import shape
from pilothouse.adapters.langgraph.shape import UNNAMED, Graph, words
from pilothouse.model.spans import SpanKind
from pilothouse.runtime.gate import Gate, GatedCall, current_gate, install_gate

_current: ContextVar[Frame | None] = ContextVar("pilothouse_graph", default=None)
current_frame = _current.get


class Frame:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        #: What its nodes are waiting for the app to answer, by id.
        self.interrupts: dict[str, Interrupt[Any]] = {}
        self._gate: Gate | None = None
        self._lanes: dict[str, str] = {}
        self._prebuilt = shape.is_prebuilt(graph)
        self._unwritten: dict[str | None, list[BaseMessage]] = {}
        self._last_update: dict[str, Any] = {}

    @classmethod
    def of(cls, graph: Graph) -> Frame:
        """The one that the graph's caller made ready, so as to read it afterwards, or a new one."""
        ready = current_frame()
        return ready if ready and ready.graph is graph and ready._gate is None else cls(graph)

    @property
    def output(self) -> str:
        return words(self._last_update or None)

    def own_call(self, input: object) -> GatedCall | None:
        """The graph's agent call, unless the call that encloses it already stands for it."""
        gate, name = current_gate(), self.graph.get_name()
        outer = gate.enclosing.info if gate.enclosing else None
        if (
            outer
            and outer.kind is SpanKind.AGENT
            and (name in (UNNAMED, outer.name) or self._is_node)
        ):
            return None
        if outer and outer.kind is SpanKind.TOOL and name == UNNAMED:
            name = outer.name
        return gate.agent(name, input=words(input), kind="agent" if self._prebuilt else "graph")

    def begin(self, call: GatedCall | None) -> None:
        gate = self._gate = call.inside if call else current_gate()
        memory = memory_of(gate)
        homes, self._unwritten = memory.node_lanes, memory.unwritten
        for name in shape.agent_nodes(self.graph, gate.lane):
            # Teams often each have a "supervisor", and those are different agents.
            first = homes.setdefault(name, gate.lane) == gate.lane
            self._lanes[name] = name if first else f"{gate.lane}/{name}"

    def installed(self) -> _Installed:
        return _Installed(self)

    def node_call(self, task: PregelExecutableTask) -> GatedCall | None:
        """None for a node whose model or tool calls are all that there is to it."""
        name, gate, node = task.name, current_gate(), self.graph.nodes.get(task.name)
        if lane := self._lanes.get(name):
            return gate.agent(lane, input=words(task.input), kind="node")
        if self._prebuilt or name.startswith("__") or isinstance(node and node.bound, ToolNode):
            return None
        return gate.step(name)

    def node_ended(
        self, task: PregelExecutableTask, call: GatedCall | None, error: BaseException | None
    ) -> None:
        if isinstance(error, GraphInterrupt):
            self.interrupts |= {interrupt.id: interrupt for interrupt in error.args[0]}
            for key in self.interrupts:  # the innermost graph hears of it first
                memory_of(current_gate()).tools_at.setdefault(key, shape.own_tools(self.graph))
        elif error is None:
            if self._unwritten:
                self._write_notes(task)
            update = {key: value for key, value in task.writes if not key.startswith(_INTERNAL)}
            self._last_update = update or self._last_update
            if call and update:
                call.record(words(update))
        if call:
            end(call, error)

    @property
    def _is_node(self) -> bool:
        outer = current_frame()
        return bool(outer) and any(node.bound is self.graph for node in outer.graph.nodes.values())  # type: ignore[union-attr]

    def _write_notes(self, task: PregelExecutableTask) -> None:
        """Put the notes that led to a reply in front of it, so that they are saved with it."""
        unwritten = self._unwritten
        for index, (key, value) in enumerate(list(task.writes)):
            replaces = isinstance(self.graph.channels.get(key), LastValue)
            if not shape.holds_messages(key) or (replaces and not isinstance(value, list)):
                continue
            given = value if isinstance(value, list) else [value]
            noted = []
            for message in given:
                notes = unwritten.pop(message.id, []) if isinstance(message, BaseMessage) else []
                noted += [*notes, message]
            if len(noted) > len(given):
                task.writes[index] = key, noted


class _Installed:
    __slots__ = ("_frame", "_outer")

    def __init__(self, frame: Frame) -> None:
        self._frame = frame

    def __enter__(self) -> None:
        self._outer = _current.get(), current_gate()
        _current.set(self._frame)
        install_gate(self._frame._gate or self._outer[1])

    def __exit__(self, *exception: object) -> None:
        _current.set(self._outer[0])
        install_gate(self._outer[1])


_INTERNAL = ("__", "branch:", "join:")
