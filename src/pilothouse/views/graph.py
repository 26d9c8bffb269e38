"""Who called whom: agents, and the tools and models that they use."""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pilothouse.model.a2a import FORWARD_SPAN, REJECT_SPAN
from pilothouse.model.spans import SpanKind
from pilothouse.store.queries.calls import FAILED, OPEN, CallSum, Crossing
from pilothouse.views.shape import Shape

NodeKind = Literal["request", "agent", "tool", "llm"]
Way = Literal["call", "handoff", "refusal"]

#: The most nodes of each kind. The busiest are kept.
MAX_NODES = 40


class Load(Shape):
    calls: int = 0
    #: Those that failed or were lost.
    failed: int = 0
    #: Those that run or wait now.
    open: int = 0
    #: Summed over those that have ended.
    total_ms: float = 0


class GraphNode(Load):
    id: str
    #: `request` stands for whatever started an agent from outside the session.
    kind: NodeKind
    name: str
    #: An agent's own tool and model calls.
    tool_calls: int = 0
    llm_calls: int = 0
    failed_steps: int = 0
    #: It, or one of its own calls, runs now.
    active: bool = False


class GraphEdge(Load):
    source: str
    target: str
    #: The source passed the work on, and did not wait for it.
    handoff: bool
    #: The relay would not pass these on.
    refused: bool


class CallGraph(Shape):
    #: In order of first appearance.
    nodes: list[GraphNode]
    edges: list[GraphEdge]
    #: How many nodes, the least busy, are left out with their edges.
    omitted: int


class Passage(NamedTuple):
    """Work passes between two agents. A `source` of None is outside the session."""

    source: str | None
    target: str
    way: Way
    span: Crossing


def passages(crossings: Iterable[Crossing]) -> Iterator[Passage]:
    """An agent that starts under the one that handed off to it is not also called by it."""
    handed: dict[str, str] = {}
    for span in crossings:
        if _enters(span) and span.caller != handed.pop(span.agent, span.agent):
            yield Passage(span.caller, span.agent, "call", span)
        if span.name == REJECT_SPAN:
            yield Passage(span.agent, span.handoff_to, "refusal", span)
        elif span.handoff_to and span.handoff_to != span.agent:
            handed[span.handoff_to] = span.agent
            yield Passage(span.agent, span.handoff_to, "handoff", span)


def _enters(span: Crossing) -> bool:
    """A hand-off, or the relay's span for a message, is work that its agent sends out."""
    sends = span.kind == SpanKind.HANDOFF or span.name in (FORWARD_SPAN, REJECT_SPAN)
    return span.caller != span.agent and not sends


def call_graph(crossings: list[Crossing], sums: Iterable[CallSum]) -> CallGraph:
    graph = _Graph()
    for span in filter(_enters, crossings):
        _count(graph.node("agent", span.agent, span.start_ns), span)
    for source, target, way, span in passages(crossings):
        kind: NodeKind = "request" if source is None else "agent"
        caller = graph.node(kind, source or "", span.start_ns - 1)
        _count(graph.edge(caller, graph.node("agent", target, span.start_ns), way), span)
    for total in sums:
        agent = graph.node("agent", total.agent, total.first_ns - 1)
        is_tool = total.kind == SpanKind.TOOL
        callee = graph.node("tool" if is_tool else "llm", total.name, total.first_ns)
        for load in (callee, graph.edge(agent, callee, "call")):
            load.calls += total.calls
            load.failed += total.failed
            load.open += total.open
            load.total_ms += total.total_ms
        agent.tool_calls += total.calls * is_tool
        agent.llm_calls += total.calls * (not is_tool)
        agent.failed_steps += total.failed
        agent.active |= total.open > 0
    return graph.view()


def _count(load: Load, span: Crossing) -> None:
    load.calls += 1
    load.failed += span.status in FAILED
    load.open += span.status in OPEN
    load.total_ms += (span.end_ns - span.start_ns) / 1e6 if span.end_ns else 0


class _Graph:
    def __init__(self) -> None:
        self._nodes: dict[str, GraphNode] = {}
        self._first_ns: dict[str, int] = {}
        self._edges: dict[tuple[str, str, Way], GraphEdge] = {}

    def node(self, kind: NodeKind, name: str, time_ns: int) -> GraphNode:
        if (id := f"{kind}:{name}") not in self._nodes:
            self._nodes[id] = GraphNode(id=id, kind=kind, name=name)
        self._first_ns[id] = min(time_ns, self._first_ns.get(id, time_ns))
        return self._nodes[id]

    def edge(self, source: GraphNode, target: GraphNode, way: Way) -> GraphEdge:
        if (key := (source.id, target.id, way)) not in self._edges:
            self._edges[key] = GraphEdge(
                source=source.id,
                target=target.id,
                handoff=way == "handoff",
                refused=way == "refusal",
            )
        return self._edges[key]

    def view(self) -> CallGraph:
        kept: dict[str, list[GraphNode]] = {}
        for node in sorted(self._nodes.values(), key=_importance, reverse=True):
            node.active |= node.open > 0
            kept.setdefault(node.kind, []).append(node)
        nodes = [node for same in kept.values() for node in same[:MAX_NODES]]
        nodes.sort(key=lambda node: (self._first_ns[node.id], node.id))
        place = {node.id: at for at, node in enumerate(nodes)}
        edges = [e for e in self._edges.values() if e.source in place and e.target in place]
        edges.sort(key=lambda edge: (place[edge.source], place[edge.target]))
        return CallGraph(nodes=nodes, edges=edges, omitted=len(self._nodes) - len(nodes))


def _importance(node: GraphNode) -> tuple[bool, int]:
    return node.failed + node.failed_steps > 0, node.calls + node.tool_calls + node.llm_calls
