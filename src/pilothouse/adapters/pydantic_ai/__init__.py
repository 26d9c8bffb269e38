"""Pydantic AI: an agent, and every agent that its tools and output functions run.

It is gated at seams and not by a capability. The framework's dispatch to one more capability alone
costs as much as the gate, and sees neither the final request nor a tool's final arguments.
"""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from inspect import currentframe, signature
from typing import Any

from pydantic_ai import Agent, AgentRun, AgentRunResult, DeferredToolRequests, RunUsage
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt, abstract, combined
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import FunctionToolset

from pilothouse.adapters.pydantic_ai import direct, messages, models, tools
from pilothouse.adapters.pydantic_ai.tools import Approvals, approvals
from pilothouse.adapters.seams import aside, intercept
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text
from pilothouse.runtime.conversations import MAX_TURNS
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

_OPTIONS = frozenset(signature(AbstractAgent.run).parameters.keys() - {"self", "user_prompt"})
_STOPPED = "pilothouse_stopped"


@dataclass(slots=True)
class _Invocation:
    """The run that the adapter starts. The first agent to start inside it is the wrapped one."""

    lane: str
    taken: bool = False
    run: AgentRun[Any, Any] | None = None


@dataclass(slots=True)
class _Stopped:
    """A turn's earlier attempts. To the caller and its limits, they and the next are one run."""

    usage: RunUsage
    run_ids: set[str]

    def carried_into(self, options: Mapping[str, Any]) -> dict[str, Any]:
        carried: dict[str, Any] = {"deferred_tool_results": None}  # the turn has them by now
        if conversation := options.get("conversation"):
            return carried | {"conversation": replace(conversation, usage=self.usage)}
        return carried | {"usage": self.usage}

    def add_to(self, result: AgentRunResult[Any]) -> None:
        ours = (
            i for i, message in enumerate(result.all_messages()) if message.run_id in self.run_ids
        )
        result._new_message_index = next(ours, result._new_message_index)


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
        # After an interrupting steer, it goes on from where it was stopped.
        turn = messages.load(session.transcript)
        history = _history(session, options) + turn
        options |= _continuing(session, history, options)
        if stopped := session.state.get(_STOPPED):
            options |= stopped.carried_into(options)
        invocation = _Invocation(self.available_agents[0])
        _invocation.set(invocation)  # each attempt has a context of its own
        approvals.set(Approvals())
        try:
            result = await self._agent.run(None if turn else session.input, **options)
        except BaseException:
            if (run := invocation.run) and (turn or run.new_messages()):
                run_ids = {run.run_id, *(stopped.run_ids if stopped else ())}
                session.state[_STOPPED] = _Stopped(run.usage, run_ids)
            raise
        finally:
            if invocation.run:
                session.transcript = _transcript(session, history, turn, invocation.run)
                invocation.run = None  # it holds this context, so neither would be freed
        if stopped:
            stopped.add_to(result)
        if isinstance(result.output, DeferredToolRequests):
            names = ", ".join(call.tool_name for call in result.output.calls)
            error = f"{names} must be run by the application. Call the agent under `runner.watch`."
            return InvocationResult(error=error)
        return InvocationResult(text=to_text(result.output), raw=result)


def _history(session: Session, given: Mapping[str, Any]) -> list[Any]:
    """What comes before this turn's transcript: the caller's history or else the session's."""
    if session.transcript.startswith(messages.WHOLE):
        return []
    if conversation := given.get("conversation"):
        return list(conversation.messages)
    if (history := given.get("message_history")) is not None:
        return list(history)
    earlier: list[Any] = []
    for old in reversed(session.history):
        earlier[:0] = messages.load(old.transcript)
        if old.transcript.startswith(messages.WHOLE):
            break
    return earlier


def _continuing(session: Session, history: list[Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The options that have the agent go on from `history`."""
    if conversation := given.get("conversation"):
        return {"conversation": replace(conversation, messages=history.copy())}
    options: dict[str, Any] = {"message_history": history.copy()}
    if len(session.history) >= MAX_TURNS and given.get("message_history") is None:
        # The system prompt was in the first turn, which is gone.
        options["capabilities"] = [ReinjectSystemPrompt(), *(given.get("capabilities") or ())]
    return options


def _transcript(
    session: Session, history: list[Any], turn: list[Any], run: AgentRun[Any, Any]
) -> str:
    whole, new = run.all_messages(), run.new_messages()
    if len(whole) - len(new) < len(history) or session.transcript.startswith(messages.WHOLE):
        return messages.WHOLE + messages.dump(whole)
    return messages.dump(turn + new)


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
