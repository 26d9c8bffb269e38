"""What is added to an agent's model requests: the plan, the reporting tools, and guidance.

An agent with a reply schema or a built-in tool gets no reporting tools.
"""

from collections.abc import Awaitable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.tool_context import ToolContext
from google.genai import types

from pilothouse.adapters.adk.content import text_of, user_says
from pilothouse.adapters.wording import context_block
from pilothouse.model.graph import TaskGraph
from pilothouse.model.session import Session
from pilothouse.runtime.gate import Gate, GatedCall, current_gate, install_gate
from pilothouse.runtime.reporting import BY_NAME


class Reporter(BaseTool):
    """A reporting tool. It is the run's own, so it is neither held nor counted."""

    def __init__(self, name: str) -> None:
        tool = self._tool = BY_NAME[name]
        super().__init__(name=name, description=tool.description)
        self._declaration = types.FunctionDeclaration(
            name=name, description=tool.description, parameters_json_schema=tool.parameters
        )

    def _get_declaration(self) -> types.FunctionDeclaration:
        return self._declaration

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        return await self._tool(**args)


class Reporters:
    def __init__(self, names: Sequence[str]) -> None:
        self._tools = {name: Reporter(name) for name in names}
        self._declarations = [tool._get_declaration() for tool in self._tools.values()]

    def add_to(self, request: LlmRequest) -> None:
        known, listed = request.tools_dict, request.config.tools
        if listed and known.keys().isdisjoint(self._tools):  # as a rule, and far quicker
            known.update(self._tools)
            listed[0].function_declarations.extend(self._declarations)  # type: ignore[union-attr]
        else:
            request.append_tools([tool for name, tool in self._tools.items() if name not in known])


reporters = cache(Reporters)


@dataclass(slots=True)
class Invocation:
    """What the agents of one invocation share."""

    #: None under a run that has no plan.
    session: Session | None = None
    reporters: Reporters | None = None
    #: The tree is running within another's invocation, which a stop must not abort.
    nested: bool = False
    #: The app may check or change the user's words, which it does before a request is briefed.
    guarded: bool = False
    #: Steers that were for no agent in particular, and that one has read.
    steers: list[str] = field(default_factory=list)
    #: For an agent that is about to take over, where the one that handed over stood.
    transfers: dict[str, Gate] = field(default_factory=dict)
    #: What ADK was told to go on with, so that the gate can ask about it instead: the ids of an
    #: agent's tool calls, and the names of a workflow's tools.
    unconfirmed: set[str] = field(default_factory=set)


@dataclass(slots=True)
class Turn:
    """One agent at work."""

    call: GatedCall
    invocation: Invocation
    #: None until the agent proper starts, when ADK runs it as a node.
    context: InvocationContext | None = None
    notes: list[str] = field(default_factory=list)
    #: The tool results since its last request, each with how many events its session had by then.
    results: list[tuple[Event, InvocationContext, int]] = field(default_factory=list)
    _block: tuple[int, str] = (-1, "")

    def brief(self, request: LlmRequest) -> None:
        self.results.clear()
        session = self.invocation.session
        lines: list[str] = []
        if session:
            # It changes only with the plan, so that a provider's prompt cache holds.
            if self._block[0] != session.plan.revision_index:
                shown = _without_input(session) if self.invocation.guarded else session
                block = context_block(shown, self.call.info.task_id)
                self._block = session.plan.revision_index, block
            lines += filter(None, self._block[1:])
        if notes := self.invocation.steers + self.notes:
            said = {text_of(content) for content in request.contents if content.role == "user"}
            lines += [note for note in dict.fromkeys(notes) if note not in said]
        if lines:
            request.append_instructions(lines)
        if (reporters := self.invocation.reporters) and _takes_tools(request.config):
            reporters.add_to(request)

    async def deliver(self, notes: Sequence[str], request: LlmRequest) -> None:
        """Put notes in front of the model and, where its agent keeps a history, into that."""
        context, session = self.context, self.invocation.session
        general = [s.note for s in session.unread_steers.values() if not s.agent] if session else []
        for note in notes:
            request.contents.append(user_says(note))
            self.notes.append(note)
            if any(steer in note for steer in general):
                self.invocation.steers.append(note)
            if context and keeps_history(context.agent):
                event = Event(
                    author="user",
                    content=user_says(note),
                    invocation_id=context.invocation_id,
                    branch=context.branch,
                    isolation_scope=context.isolation_scope,
                )
                await context.session_service.append_event(context.session, event)


current_invocation: ContextVar[Invocation | None] = ContextVar("adk_invocation", default=None)
current_turn: ContextVar[Turn | None] = ContextVar("adk_turn", default=None)


async def step[T](work: Awaitable[T], gate: Gate, turn: Turn | None) -> T:
    """A generator runs in its consumer's context, so its own is put in place for each step."""
    outer_gate, outer_turn = current_gate(), current_turn.get()
    install_gate(gate)
    if turn is not outer_turn:
        current_turn.set(turn)
    try:
        return await work
    finally:
        install_gate(outer_gate)
        if turn is not outer_turn:
            current_turn.set(outer_turn)


def _without_input(session: Session) -> Session:
    """Where no model has planned, the goal and its task are the user's very words."""
    words, instead = session.input, "What the user asked for"
    goals = [replace(g, summary=instead) if g.summary == words else g for g in session.goals]
    tasks = [
        replace(task, title=instead, description="") if task.description == words else task
        for task in session.plan.tasks
    ]
    plan = replace(session.plan, tasks=tasks)
    return replace(session, goals=goals, plan=plan, graph=TaskGraph(plan))


def _takes_tools(config: types.GenerateContentConfig) -> bool:
    """Models refuse functions beside a reply schema or a built-in tool, or are made to call one."""
    return not (
        config.response_schema or config.response_json_schema or config.tool_config
    ) and all(getattr(tool, "function_declarations", None) for tool in config.tools or ())


def keeps_history(agent: object) -> bool:
    """For any other, a message from the user starts a new turn, and hides the one in hand."""
    return (
        getattr(agent, "include_contents", "") == "default"
        and getattr(agent, "mode", "") != "single_turn"
    )
