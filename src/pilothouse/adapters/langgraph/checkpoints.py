"""Keeps a thread's saved conversation valid when its graph is stopped in the middle of a tool."""

from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph._internal._constants import CONFIG_KEY_CHECKPOINTER
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END
from langgraph.types import StateSnapshot

from pilothouse.adapters.langgraph.shape import Graph, holds_messages
from pilothouse.adapters.wording import INTERRUPTED

_ADDRESS = ("thread_id", "checkpoint_ns", CONFIG_KEY_CHECKPOINTER)


def thread_id(graph: Graph, config: RunnableConfig | None) -> str | None:
    if not (config or (graph.config or {}).get("configurable")):
        return None
    found = ensure_config(graph.config, config)["configurable"].get("thread_id")
    return None if found is None else str(found)


def saved_thread(
    graph: Graph, config: RunnableConfig | None
) -> tuple[BaseCheckpointSaver[Any], RunnableConfig] | None:
    """Its saver, and the config of its latest checkpoint, if a later turn would start from that."""
    if not graph.checkpointer:
        return None
    config = ensure_config(graph.config, config)
    given = config["configurable"]
    if CONFIG_KEY_CHECKPOINTER in given:  # a subgraph, which starts afresh unless told otherwise
        saver = given[CONFIG_KEY_CHECKPOINTER] if graph.checkpointer is True else None
    else:
        saver = graph.checkpointer
    if not isinstance(saver, BaseCheckpointSaver) or "thread_id" not in given:
        return None
    address = {key: given[key] for key in _ADDRESS if key in given}
    return saver, {"configurable": address, "metadata": config["metadata"]}


def close_open_calls(graph: Graph, config: RunnableConfig | None) -> None:
    """Answer the calls on behalf of the node that was to, and end the turn there."""
    if thread := saved_thread(graph, config):
        saver, latest = thread
        state = graph.get_state(latest)
        if answers := _answers(graph, state):
            saver.put_writes(state.config, *answers)
            graph.update_state(latest, None, as_node=END)


async def aclose_open_calls(graph: Graph, config: RunnableConfig | None) -> None:
    if thread := saved_thread(graph, config):
        saver, latest = thread
        state = await graph.aget_state(latest)
        if answers := _answers(graph, state):
            await saver.aput_writes(state.config, *answers)
            await graph.aupdate_state(latest, None, as_node=END)


def _answers(graph: Graph, state: StateSnapshot) -> tuple[list[tuple[str, Any]], str] | None:
    """What to write, and the id of the unfinished task to write it as."""
    values = state.values if isinstance(state.values, dict) else {"__root__": state.values}
    writes = []
    for key, history in values.items():
        if holds_messages(key) and isinstance(history, list) and (missing := _missing(history)):
            replaces = isinstance(graph.channels[key], LastValue)
            writes.append((key, history + missing if replaces else missing))
    unfinished = [task for task in state.tasks if not task.result]
    return (writes, unfinished[0].id) if writes and unfinished else None


def _missing(history: list[Any]) -> list[ToolMessage]:
    answered = set()
    for message in reversed(history):
        if not isinstance(message, ToolMessage):
            return [
                ToolMessage(INTERRUPTED, name=use["name"], tool_call_id=use["id"], status="error")
                for use in (message.tool_calls if isinstance(message, AIMessage) else ())
                if use["id"] not in answered
            ]
        answered.add(message.tool_call_id)
    return []
