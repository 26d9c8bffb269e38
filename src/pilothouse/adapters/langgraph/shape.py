"""What can be told about a graph without running it."""

from collections.abc import Iterator
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel

from pilothouse.model.text import to_text

type Graph = Pregel[Any, Any, Any, Any]

#: The name of a graph that was given none.
UNNAMED = "LangGraph"


def is_prebuilt(graph: Graph) -> bool:
    """Whether it is from `create_agent` or `create_react_agent`, whose nodes are one agent."""
    first = graph.nodes.get("model") or graph.nodes.get("agent")
    module = getattr(getattr(first and first.bound, "func", None), "__module__", None)
    return module in ("langchain.agents.factory", "langgraph.prebuilt.chat_agent_executor")


def agent_nodes(graph: Graph, lane: str) -> list[str]:
    """The nodes that are agents of their own, when the graph itself works in `lane`."""
    if is_prebuilt(graph):
        return []
    names = [
        name
        for name, node in graph.nodes.items()
        if not (name.startswith("__") or name == "tools" or isinstance(node.bound, ToolNode))
    ]
    # One node and its tools are just the graph's own loop, unless only the node has a name.
    return names if len(names) > 1 or lane == UNNAMED else []


def tool_names(graph: Graph) -> set[str]:
    """Those of its tool nodes and its subgraphs'. A node's own code may call others."""
    return {name for part in _with_subgraphs(graph) for name in own_tools(part)}


def node_names(graph: Graph) -> set[str]:
    """Its own and its subgraphs', other than those that are just a tool."""
    nodes = (item for part in _with_subgraphs(graph) for item in part.nodes.items())
    return {name for name, node in nodes if not isinstance(node.bound, BaseTool)}


def own_tools(graph: Graph) -> dict[str, BaseTool]:
    return {
        name: tool
        for node in graph.nodes.values()
        if isinstance(node.bound, ToolNode)
        for name, tool in node.bound.tools_by_name.items()
    }


def _with_subgraphs(graph: Graph) -> Iterator[Graph]:
    yield graph
    for node in graph.nodes.values():
        for subgraph in node.subgraphs:
            if isinstance(subgraph, Pregel):
                yield from _with_subgraphs(subgraph)


def input_fields(graph: Graph) -> list[str]:
    """The keys of its input. None, if that is not a state with keys."""
    builder = getattr(graph, "builder", None)
    schema = builder.schemas[builder.input_schema] if builder else ()
    return [key for key in schema if key in graph.channels and key != "__root__"]


def has_breakpoints(graph: Graph) -> bool:
    """Whether it can stop between nodes, which raises no interrupt."""
    return any(p.interrupt_before_nodes or p.interrupt_after_nodes for p in _with_subgraphs(graph))


def holds_messages(key: str) -> bool:
    """Whether a key of the state is one that a conversation goes under."""
    return key.endswith("messages") or key == "__root__"


def words(state: object) -> str:
    """The last message of a state or an update, or else all of it as JSON."""
    messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", 0)
    last = (messages or state) if not isinstance(messages, list) else (messages or [state])[-1]
    if isinstance(last, BaseMessage):
        return str(last.text)
    if messages and isinstance(last, tuple | list) and len(last) == 2:  # ("user", "Hello")
        return to_text(last[1])
    return to_text(last.get("content", last) if messages and isinstance(last, dict) else last)
