"""Pydantic AI: an agent, and every agent that its tools and output functions run.

It is gated at seams and not by a capability. The framework's dispatch to one more capability alone
costs as much as the gate, and sees neither the final request nor a tool's final arguments.
"""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from inspect import currentframe, signature
from typing import Any

from pydantic_ai import Agent, AgentRun, DeferredToolRequests
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import abstract, combined
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import FunctionToolset

from pilothouse.adapters.pydantic_ai import direct, messages, models, tools
from pilothouse.adapters.pydantic_ai.tools import Approvals, approvals
from pilothouse.adapters.pydantic_ai.turns import Turn
from pilothouse.adapters.seams import aside, intercept
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

_OPTIONS = frozenset(signature(AbstractAgent.run).parameters.keys() - {"self", "user_prompt"})


@dataclass(slots=True)
class _Invocation:
    """The run that the adapter starts. The first agent to start inside it is the wrapped one."""

    lane: str
    taken: bool = False
    run: AgentRun[Any, Any] | None = None


_invocation: ContextVar[_Invocation | None] = ContextVar("pilothouse_invocation", default=None)


def install() -> None:
    intercept(Agent, "iter", _iter)
    for module in (abstract, combined):
        intercept(module, "_process_history_held", aside)
    models.install()
    direct.install()
    tools.install()


def adapt(agent: object) -> PydanticAIAdapter | None:
    return PydanticAIAdapter(agent) if isinstance(agent, AbstractAgent) else None


class PydanticAIAdapter:
    """`run` takes the options of `Agent.run`, such as `deps` and `event_stream_handler`.

    `outcome.raw` is the `AgentRunResult`, with the typed `output`.
    """

    def __init__(self, agent: AbstractAgent[Any, Any]) -> None:
        install()
        self._agent = agent
        self.available_agents = [_name(agent)]
        natives = agent.root_capability.get_native_tools()
        self.traits = AgentTraits(
            framework="pydantic-ai",
            self_directed=True,
            options=_OPTIONS,
            tool_names=_tool_names(agent),
            hosted_tools=models.hosted(
                tool for tool in natives if isinstance(tool, AbstractNativeTool)
            ),
            session_of=_session_of,
        )

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        options = {name: value for name, value in session.state.items() if name in _OPTIONS}
        options["infer_name"] = False
        turn = Turn(session, options)
        invocation = _Invocation(self.available_agents[0])
        _invocation.set(invocation)  # each attempt has a context of its own
        approvals.set(Approvals())
        try:
            result = await self._agent.run(turn.prompt, **options | turn.options)
        except BaseException:
            if invocation.run:
                turn.stopped(invocation.run)
            raise
        finally:
            if invocation.run:
                turn.keep(invocation.run)
                invocation.run = None  # it holds this context, so neither would be freed
        turn.complete(result)
        if isinstance(result.output, DeferredToolRequests):
            names = ", ".join(call.tool_name for call in result.output.calls)
            error = f"{names} must be run by the application. Call the agent under `runner.watch`."
            return InvocationResult(error=error)
        return InvocationResult(text=to_text(result.output), raw=result)


@asynccontextmanager
async def _iter(
    original: Callable[..., Any],
    agent: Agent[Any, Any],
    user_prompt: Any = None,
    **options: Any,
) -> AsyncGenerator[AgentRun[Any, Any]]:
    """Every way of running an agent, streamed or not, goes through `Agent.iter`."""
    invocation = _invocation.get()
    wrapped = invocation if invocation and not invocation.taken else None
    name = wrapped.lane if wrapped else _name(agent)
    options["infer_name"] = False
    lane = current_gate().agent(name, input=messages.words(user_prompt), kind="Agent")
    async with lane:
        async with original(agent, user_prompt, **options) as run:
            if wrapped:
                wrapped.taken, wrapped.run = True, run
            yield run
        if run.result:
            lane.record(run.result.output)


def _name(agent: AbstractAgent[Any, Any]) -> str:
    """As in Pydantic AI, an agent with no name goes by the variable that holds it."""
    if agent.name:
        return agent.name
    frame = currentframe()
    while frame := frame and frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith(("pilothouse.", "pydantic_ai.")):
            for name, value in [*frame.f_locals.items(), *frame.f_globals.items()]:
                if value is agent:
                    return name
    return "agent"


def _session_of(options: Mapping[str, Any]) -> str | None:
    named = options.get("conversation_id")
    known = getattr(options.get("conversation"), "conversation_id", None)
    return None if named == "new" else named or known


def _tool_names(agent: AbstractAgent[Any, Any]) -> list[str]:
    """Those of the agent's own functions. Other toolsets list theirs only in a run."""
    sets = (toolset for toolset in agent.toolsets if isinstance(toolset, FunctionToolset))
    return [name for toolset in sets for name in toolset.tools]
