"""Whether an app may check or change its user's words before a model reads them.

A guard can't be told from a callback that only logs, so whatever could be one counts.
"""

from collections.abc import Iterable

from google.adk.agents import BaseAgent, LlmAgent, LoopAgent, ParallelAgent, SequentialAgent
from google.adk.plugins import BasePlugin
from google.adk.workflow import START, BaseNode, Workflow

_CALLBACKS = ("before_agent_callback", "before_model_callback")
_PLUGIN_HOOKS = ("on_user_message_callback", "before_run_callback", *_CALLBACKS)


def first_reader(node: BaseNode) -> LlmAgent | None:
    """The agent whose model is given the user's words, unless the app's own code has them first."""
    if isinstance(node, LlmAgent) and _runs_as(node, LlmAgent):
        return node
    firsts: list[BaseNode] = []
    if isinstance(node, Workflow) and node.graph:
        firsts += [edge.to_node for edge in node.graph.edges if edge.from_node.name == START.name]
    elif isinstance(node, BaseAgent) and _runs_as(node, SequentialAgent, LoopAgent, ParallelAgent):
        firsts += node.sub_agents[:1]
    return first_reader(firsts[0]) if firsts else None


def guard_among(nodes: Iterable[BaseNode], plugins: Iterable[BasePlugin]) -> str:
    """The name of the first callback that could be a guard, or nothing."""
    for node in nodes:
        for name in _CALLBACKS:
            if vars(node).get(name):
                return f"{node.name}'s {name}"
    for plugin in plugins:
        for name in _PLUGIN_HOOKS:
            if getattr(getattr(plugin, name), "__func__", None) is not getattr(BasePlugin, name):
                return f"the plugin {plugin.name}'s {name}"
    return ""


def _runs_as(agent: BaseAgent, *kinds: type[BaseAgent]) -> bool:
    return any(type(agent)._run_async_impl is kind._run_async_impl for kind in kinds)
