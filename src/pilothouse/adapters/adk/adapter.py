"""Invokes an ADK tree once for a run, and lends its model to the planner."""

from collections.abc import Iterator, Sequence
from typing import Unpack

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.runners import Runner as ADKRunner
from google.adk.tools.base_toolset import BaseToolset
from google.adk.workflow import BaseNode, Workflow
from pydantic import BaseModel

from pilothouse.adapters.adk import content, plugin
from pilothouse.adapters.adk.briefing import Invocation, current_invocation, reporters
from pilothouse.adapters.adk.conversation import Conversations
from pilothouse.adapters.adk.guards import first_reader, guard_among
from pilothouse.adapters.adk.planning import BorrowedModel
from pilothouse.adapters.adk.wrapped import CALLER, WrappedAgent
from pilothouse.adapters.prompt import task_prompt
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool
from pilothouse.runtime.runner import RunnerOptions

_BUILT_IN = {
    "EnterpriseWebSearchTool",
    "GoogleMapsGroundingTool",
    "GoogleSearchTool",
    "UrlContextTool",
    "VertexAiSearchTool",
}


def adapt(agent: object) -> ADKAdapter | None:
    return ADKAdapter(agent) if isinstance(agent, BaseNode | App | ADKRunner) else None


class ADKAdapter:
    """Takes a tree's root, an `App`, or an ADK `Runner`, whose services and plugins it then uses.

    Nothing in the tree is changed. `reporting_tools=False` is for a model that takes no tools.
    """

    def __init__(self, agent: BaseNode | App | ADKRunner, *, reporting_tools: bool = True) -> None:
        plugin.install()
        if isinstance(agent, ADKRunner):
            self.runner = agent
        elif isinstance(agent, App):
            self.runner = InMemoryRunner(app=agent)
        elif isinstance(agent, BaseNode):
            self.runner = InMemoryRunner(node=agent, app_name=agent.name)
        else:
            raise UsageError(f"ADKAdapter takes an ADK agent, App or Runner, not {agent!r}.")
        self.tree = self.runner.agent
        if isinstance(self.tree, WrappedAgent):
            raise UsageError(f"{self.tree.name} is already wrapped. Give wrap its options once.")
        self._reporting = reporting_tools
        nodes = list(_walk(self.tree, set()))
        tool_nodes = {node.tool.name for node in nodes if hasattr(node, "tool")}
        self.owns_runner = self.runner is not agent
        self.conversations = Conversations(self.runner, tool_nodes, bounded=self.owns_runner)
        lanes = [node.name for node in nodes if isinstance(node, BaseAgent | Workflow)]
        self.available_agents = list(dict.fromkeys([self.tree.name, *lanes]))
        self.traits = AgentTraits(
            framework="adk",
            self_directed=True,
            unsupported={"rewind_to": "An ADK tree chooses its own order."},
            options=("user_id", "state_delta", "run_config", CALLER),
            tool_names=_tool_names(nodes),
            hosted_tools=set(_hosted_tools(nodes)),
        )
        self._nodes, self._reader = nodes, first_reader(self.tree)

    def runner_type(self, adapter: ADKAdapter, **options: Unpack[RunnerOptions]) -> WrappedAgent:
        thinkers = (node for node in self._nodes if isinstance(node, LlmAgent))
        if not options.get("planner") and (lender := self._reader or next(thinkers, None)):
            options["planner"] = borrowed = BorrowedModel(lender, self._guard_of)
            options["goal_deriver"] = options.get("goal_deriver") or borrowed
        wrapped = WrappedAgent.around(adapter, **options)
        if telemetry := plugin.plugin_of(self.runner):
            telemetry.join(wrapped.sinks)
        return wrapped

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        offered = reporters(tuple([tool.name for tool in tools])) if self._reporting else None
        caller = session.state.get(CALLER)
        nested, guarded = bool(caller and caller.nested), bool(self._guard_of(session))
        invocation = Invocation(session, offered, nested=nested, guarded=guarded)
        current_invocation.set(invocation)
        answer = content.Answer()
        if caller:
            await answer.read_all(caller.events())
        else:
            words = task_prompt(task, session)
            await self.conversations.invoke(words, session, invocation, answer)
        raw = self._typed(answer.value, answer.author)
        text, waiting_for = to_text(answer.value), answer.waiting_for
        return InvocationResult(task.id, text, error=answer.error, raw=raw, waiting_for=waiting_for)

    def _typed(self, answer: object, author: str) -> object:
        agent = self.tree.find_agent(author) if isinstance(self.tree, BaseAgent) else None
        schema = agent.output_schema if agent else None
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            try:
                return schema.model_validate_json(to_text(answer))
            except ValueError:  # ADK let it pass, so it is still the answer
                pass
        return answer

    def _guard_of(self, session: Session) -> str:
        """What may stand between a run's words and a model. An app's plugins come with the run."""
        caller = session.state.get(CALLER)
        if caller and caller.nested:
            return "the agents around it"
        if not self._reader:
            return f"the code at the start of {self.tree.name}"
        plugins = caller.plugins if caller else self.runner.plugin_manager.plugins
        return guard_among(self._nodes, plugins)


def _walk(node: BaseNode, seen: set[int]) -> Iterator[BaseNode]:
    """Every node that can be reached: as a sub-agent, along an edge, or as a tool."""
    if id(node) in seen:
        return
    seen.add(id(node))
    yield node
    held = [
        getattr(tool, "agent", None) or getattr(tool, "node", tool)
        for tool in (node.tools if isinstance(node, LlmAgent) else ())
    ]
    graph = node.graph.nodes if isinstance(node, Workflow) and node.graph else ()
    for child in (*getattr(node, "sub_agents", ()), *graph, *held):
        if isinstance(child, BaseNode):
            yield from _walk(child, seen)


def _hosted_tools(nodes: Sequence[BaseNode]) -> Iterator[str]:
    """What runs with no tool call. A search that may bypass the provider's limit becomes one."""
    for agent in (node for node in nodes if isinstance(node, LlmAgent)):
        if agent.code_executor:
            yield "code_execution"
        for tool in agent.tools:
            if type(tool).__name__ in _BUILT_IN and not getattr(
                tool, "bypass_multi_tools_limit", 0
            ):
                yield getattr(tool, "name", "")


def _tool_names(nodes: Sequence[BaseNode]) -> set[str] | None:
    """None if a toolset is among them: it lists its tools only once it runs."""
    tools = [tool for node in nodes if isinstance(node, LlmAgent) for tool in node.tools]
    tools += [node.tool for node in nodes if hasattr(node, "tool")]
    if any(isinstance(tool, BaseToolset) for tool in tools):
        return None
    return {str(getattr(tool, "name", None) or getattr(tool, "__name__", "")) for tool in tools}
