"""What `wrap` gives for an ADK tree: an ADK agent that is also a Pilothouse runner."""

import asyncio
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, Unpack

from google.adk.agents import BaseAgent, Context, InvocationContext, LlmAgent, _agent_router
from google.adk.plugins import BasePlugin, PluginManager
from google.adk.runners import Runner as ADKRunner
from google.adk.workflow import BaseNode
from google.adk.workflow.utils._workflow_graph_utils import build_node
from google.genai import types
from pydantic import PrivateAttr

from pilothouse.adapters.adk.content import text_of, user_says
from pilothouse.adapters.adk.placement import has_llm_above, in_place_of, take_over
from pilothouse.adapters.adk.relay import Events, Relay
from pilothouse.model.errors import UsageError
from pilothouse.model.session import Session
from pilothouse.runtime.runner import Runner, RunnerOptions

if TYPE_CHECKING:
    from pilothouse.adapters.adk.adapter import ADKAdapter

#: The key in `session.state` of a run that ADK started: what gives its events.
CALLER = "adk_events"
#: What ADK asks of a sub-agent, to know how it is reached and whether it keeps the next turn.
_AS_SUB_AGENT = ("mode", "disallow_transfer_to_parent", "disallow_transfer_to_peers")
#: What ADK reads from a node and applies around it.
_AS_NODE = ("timeout", "retry_config", "input_schema", "output_schema", "state_schema")


class WrappedAgent(BaseAgent):
    """Put it in an `App`, a `Runner` or another tree, or call `run`.

    Each invocation is one run. Everything else that a `pilothouse.Runner` has, this has too.
    """

    _runner: Runner = PrivateAttr()
    _adapter: ADKAdapter = PrivateAttr()
    #: In a copy that stands for an agent further down the tree, that agent.
    _entry: BaseAgent | None = PrivateAttr(None)

    @classmethod
    def around(cls, adapter: ADKAdapter, **options: Unpack[RunnerOptions]) -> Self:
        tree = adapter.tree
        wrapped = cls(name=tree.name, description=tree.description)
        wrapped._runner, wrapped._adapter = Runner(adapter, **options), adapter
        if isinstance(tree, BaseAgent):
            # For ADK's graph view. Given to the constructor, the tree would get a new parent.
            wrapped.sub_agents = [tree]
        return wrapped.model_copy(update=_node_fields(tree))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return super().__getattr__(name)  # type: ignore[misc]
        if name not in _AS_SUB_AGENT or not self.parent_agent:
            return getattr(self._runner, name)
        if name == "disallow_transfer_to_parent" and self._entry:
            return not _agent_router.is_transferable_across_agent_tree(self._entry)
        return getattr(self._adapter.tree, name)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name == "parent_agent" and value and getattr(self._adapter.tree, "sub_agents", None):
            # As a sub-agent it also runs those that its root transfers to, which these don't cover.
            self.timeout = self.retry_config = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the sinks, and the tree's toolsets unless it came in a `Runner` of the user's."""
        await self._runner.close()
        if self._adapter.owns_runner:
            await self._adapter.runner.close()

    def run(self, *args: Any, **options: Any) -> Any:  # type: ignore[misc]
        """`pilothouse.Runner.run`, which also takes `user_id`, `state_delta` and `run_config`.

        Given `ctx`, it is ADK's own method of this name.
        """
        if "ctx" in options:
            return self._run_as_node(**options)
        return self._runner.run(*args, **options)

    def run_async(self, parent_context: InvocationContext | None = None, **options: Any) -> Events:
        """An agent's `run_async` or, given no context, that of an ADK `Runner`.

        With no `user_id`, the session has the user that `run` would give it.
        """
        if parent_context is None:
            if not options.get("session_id"):
                raise UsageError(f"{self.name}.run_async needs a session_id.")
            return self._serve_own(**options)
        _, first = self._placed(copied=has_llm_above(self))
        return self._within(parent_context, lambda: first.run_async(parent_context))

    def find_sub_agent(self, name: str) -> Self | None:
        """A copy of this that starts at that agent, which by itself would be outside any run."""
        tree = self._adapter.tree
        if not (isinstance(tree, BaseAgent) and (found := tree.find_sub_agent(name))):
            return None
        stand_in = self.model_copy()
        stand_in._entry = _agent_router._resolve_task_delegator(found, tree)
        return stand_in

    def serve(self, host: ADKRunner, **options: Any) -> Events:
        """Do what `host.run_async` would do if its agent were the tree, as one run."""
        own = self._adapter.runner
        runner = copy.copy(host)
        runner.agent = self._adapter.tree
        runner.app = host.app.model_copy(update={"root_agent": runner.agent})
        plugins = [*host.plugin_manager.plugins, *own.plugin_manager.plugins]
        runner.plugin_manager = PluginManager(list({p.name: p for p in plugins}.values()))
        relay = Relay(self.name, options.pop("abort_signal", None))
        message = options.get("new_message")

        def source(signal: asyncio.Event) -> Events:
            events = ADKRunner.run_async(runner, **options, abort_signal=signal)
            # If the run restarts, the state is already set, and an answer already given.
            again = user_says(words_of(message)) if not text_of(message) else message
            options.update(new_message=again, state_delta=None, invocation_id=None)
            return events

        caller = Caller(lambda: relay.forward(source), plugins=plugins)
        return self._stream(relay, caller, message, options["session_id"])

    async def _serve_own(self, *, user_id: str | None = None, **options: Any) -> Events:
        user_id = user_id or await self._adapter.conversations.user_of(options["session_id"])
        async with aclosing(self.serve(self._adapter.runner, user_id=user_id, **options)) as events:
            async for event in events:
                yield event

    def _run_as_node(self, *, ctx: Context, node_input: Any) -> Events:
        context = ctx.get_invocation_context()
        if self.parent_agent:
            tree, first = self._placed(copied=True)
            return self._within(context, lambda: take_over(tree, first, ctx, node_input))
        node = build_node(self._adapter.tree)  # a workflow's agent reads its input, not the history
        return self._within(context, lambda: node.run(ctx=ctx, node_input=node_input))

    def _placed(self, *, copied: bool) -> tuple[BaseAgent, BaseAgent]:
        """The tree as a sub-agent, and the agent in it to start at."""
        tree = self._adapter.tree
        if not isinstance(tree, BaseAgent):
            raise UsageError(f"{tree.name} is a workflow, so it can't be a sub-agent.")
        tree = in_place_of(self, tree) if copied else tree
        entry, self._entry = self._entry, None  # from here on, it answers for the whole tree
        return tree, (entry and tree.find_agent(entry.name)) or tree

    def _within(self, context: InvocationContext, source: Callable[[], Events]) -> Events:
        relay = Relay(self.name)
        caller = Caller(lambda: relay.forward(lambda _: source()), nested=True)
        return self._stream(relay, caller, context.user_content, context.session.id)

    def _stream(
        self, relay: Relay, caller: Caller, message: types.Content | None, session_id: str
    ) -> Events:
        async def run() -> Session:
            options: dict[str, Any] = {CALLER: caller}
            outcome = await self._runner.run(words_of(message), session_id=session_id, **options)
            return outcome.session

        return relay.stream(run)

    def _iter_static_children(self) -> Iterator[BaseNode]:
        yield self._adapter.tree

    def _run_live_impl(self, ctx: InvocationContext) -> Events:
        raise UsageError("A wrapped agent can't run live: Pilothouse can't gate a live model.")


@dataclass(frozen=True, slots=True)
class Caller:
    """The ADK code that started a run."""

    events: Callable[[], Events]
    #: The tree is running in an invocation that is not its own.
    nested: bool = False
    plugins: Sequence[BasePlugin] = ()


def _node_fields(node: BaseNode) -> dict[str, Any]:
    """The fields that make ADK schedule a wrapper as it would `node`."""
    each_item = isinstance(node, LlmAgent) and node.parallel_worker  # ADK applies them inside
    return {name: None if each_item else getattr(node, name) for name in _AS_NODE} | {
        "rerun_on_resume": isinstance(node, BaseAgent) or node.rerun_on_resume,
        "wait_for_output": node.wait_for_output or getattr(node, "mode", None) in ("task", "chat"),
    }


def words_of(message: types.Content | None) -> str:
    """A message can also be a file, or the answer to a tool's request."""
    return text_of(message) or "Go on with the conversation."
