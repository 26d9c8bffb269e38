"""A wrapped tree as the sub-agent of one that is not wrapped with it."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from google.adk.agents import BaseAgent, Context, LlmAgent
from google.adk.events import Event
from google.adk.workflow.utils._transfer_utils import resolve_and_derive_transfer_context
from google.adk.workflow.utils._workflow_graph_utils import build_node

from pilothouse.model.errors import UsageError


def in_place_of(holder: BaseAgent, tree: BaseAgent) -> BaseAgent:
    """A copy of `tree` with the ancestors of `holder`, to inherit from and to transfer to.

    They are copied too, so that a search from their root finds the tree's own agents.
    """
    placed = child = tree.clone()
    parent = holder.parent_agent
    while parent:
        family = [child if agent.name == child.name else agent for agent in parent.sub_agents]
        child.parent_agent = parent.model_copy(update={"sub_agents": family})
        child, parent = child.parent_agent, parent.parent_agent
    return placed


def has_llm_above(agent: BaseAgent) -> bool:
    parent = agent.parent_agent
    return parent is not None and (isinstance(parent, LlmAgent) or has_llm_above(parent))


async def take_over(
    tree: BaseAgent, agent: BaseAgent, ctx: Context, given: Any
) -> AsyncGenerator[Event]:
    """Run `agent` as the node of `ctx`, then whoever in `tree` it transfers to, and so on.

    ADK is left only a transfer out of `tree`, or each agent would be a run, with a new budget.
    """
    while True:
        leaves = False
        async with aclosing(build_node(agent).run(ctx=ctx, node_input=given)) as events:
            async for event in events:
                if event.author == agent.name and (name := event.actions.transfer_to_agent):
                    ctx.actions.transfer_to_agent = name
                    leaves = agent.name == tree.name and not tree.find_sub_agent(name)
                    yield event if leaves else _without_transfer(event)
                else:
                    yield event
        if leaves or not (name := ctx.actions.transfer_to_agent):
            return
        target, related = resolve_and_derive_transfer_context(name, agent, tree, ctx, ctx)
        if not (target and related):
            raise UsageError(f"{agent.name} can't transfer to {name}, which is not next to it.")
        agent, given, ctx.actions.transfer_to_agent = target, None, None


def _without_transfer(event: Event) -> Event:
    """On resuming, ADK skips a node whose history has a transfer, as one that has finished."""
    actions = event.actions.model_copy(update={"transfer_to_agent": None})
    return event.model_copy(update={"actions": actions})
