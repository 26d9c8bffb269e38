"""LangGraph: any compiled graph, hand-built or from `create_agent`."""

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol

from pilothouse.adapters.langgraph.adapter import LangGraphAdapter
from pilothouse.adapters.langgraph.hooks import install
from pilothouse.adapters.langgraph.wrapped import WrappedGraph, wrapped_type
from pilothouse.model.errors import UsageError

__all__ = ["WrappedGraph", "adapt", "install"]


def adapt(agent: object) -> LangGraphAdapter | None:
    if isinstance(agent, WrappedGraph):
        raise UsageError("This graph is already wrapped. Give all of its options to one wrap().")
    if isinstance(agent, Pregel):
        install()
        return LangGraphAdapter(agent, wrapped_type(type(agent)))
    if isinstance(agent, StateGraph):
        raise UsageError("This graph has not been compiled. Use wrap(graph.compile()).")
    if isinstance(agent, PregelProtocol):
        raise UsageError("A remote graph's calls can't be gated from here. Wrap it where it runs.")
    return None
