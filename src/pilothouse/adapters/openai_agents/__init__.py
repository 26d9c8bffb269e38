"""The OpenAI Agents SDK: an agent, those that it hands off to, and those that it uses as tools."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from inspect import isawaitable
from typing import Any

import orjson
from agents import Agent, FunctionTool, Handoff, Runner

from pilothouse.adapters.notes import as_messages
from pilothouse.adapters.openai_agents import local_tools, models, runs, tools
from pilothouse.adapters.per_run import work_ended
from pilothouse.model.errors import RunStopped
from pilothouse.model.plan import Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_json, to_text
from pilothouse.runtime.protocols import AgentTraits, InvocationResult
from pilothouse.runtime.reporting import ReportingTool

#: With any of these, the caller keeps the conversation.
_HISTORIES = ("session", "conversation_id", "previous_response_id")
#: The arguments of the SDK's `Runner.run`.
_OPTIONS = (
    *_HISTORIES,
    *("context", "max_turns", "hooks", "run_config", "error_handlers", "auto_previous_response_id"),
)


def install() -> None:
    runs.install()
    models.install()
    tools.install()
    local_tools.install()


def adapt(agent: object) -> OpenAIAgentsAdapter | None:
    return OpenAIAgentsAdapter(agent) if isinstance(agent, Agent) else None


class OpenAIAgentsAdapter:
    """`run` takes the SDK's own options, and `on_stream`, a function that is given each event.

    `outcome.raw` is the SDK's result, with the typed `final_output`.
    """

    def __init__(self, agent: Agent[Any]) -> None:
        install()
        self._agent = agent
        team = list(_team(agent, set()))
        self.available_agents = list(dict.fromkeys(member.name for member in team))
        self.traits = AgentTraits(
            framework="openai-agents",
            self_directed=True,
            options=(*_OPTIONS, "on_stream"),
            tool_names={tool.name for member in team for tool in member.tools},
            hosted_tools={
                name for member in team for name in local_tools.hosted(member, asking=True)
            },
            session_of=_session_of,
        )

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        options = {name: value for name, value in session.state.items() if name in _OPTIONS}
        ours = all(options[name] is None for name in options.keys() & _HISTORIES)
        history = [item for turn in session.history if ours for item in _items(turn.transcript)]
        # After an interrupting steer, it goes on from where it was stopped.
        turn = _items(session.transcript) if session.transcript else as_messages([session.input])
        runs.expect(invocation := runs.Invocation())
        # The SDK copies a list of items at every step, so a first turn is given as text.
        input = history + turn if history or session.transcript else session.input
        try:
            result = await self._run(input, options, session.state.get("on_stream"))
            made = [item.to_input_item() for item in result.new_items]
            turn = invocation.pins.restored(history + turn + made)[len(history) :]
        except BaseException as error:
            # The last request has a result for every call in it, unlike what came after.
            if invocation.request[: len(history) + len(turn)] == history + turn:
                turn = invocation.request[len(history) :]
            if isinstance(error, asyncio.CancelledError | RunStopped):
                await work_ended()
            raise
        finally:
            if ours or invocation.request:
                session.transcript = to_json(turn if ours else [])
        if result.interruptions or getattr(result, "checkpoint_reason", None):
            why = "The agent stopped to be resumed. Call it under `runner.watch` to do that."
            return InvocationResult(error=why)
        return InvocationResult(text=to_text(result.final_output), raw=result)

    async def _run(
        self, input: str | list[Any], options: dict[str, Any], on_stream: Callable[..., Any] | None
    ) -> Any:
        if on_stream is None:
            return await Runner.run(self._agent, input, **options)
        result = Runner.run_streamed(self._agent, input, **options)
        try:
            async for event in result.stream_events():
                if isawaitable(pending := on_stream(event)):
                    await pending
        except BaseException:
            result.cancel()
            if result.run_loop_task:  # so that its lanes end before the run does
                await asyncio.gather(asyncio.shield(result.run_loop_task), return_exceptions=True)
            raise
        return result


def _items(transcript: str) -> list[Any]:
    items: list[Any] = orjson.loads(transcript or "[]")
    return items


def _session_of(options: Mapping[str, Any]) -> str | None:
    return getattr(options.get("session"), "session_id", None) or options.get("conversation_id")


def _team(agent: object, seen: set[int]) -> Iterator[Agent[Any]]:
    """The agent and all that it can reach, as far as that shows before a run."""
    if not isinstance(agent, Agent) or id(agent) in seen:
        return
    seen.add(id(agent))
    yield agent
    for target in agent.handoffs:
        reference = target._agent_ref if isinstance(target, Handoff) else None
        yield from _team(reference() if reference else target, seen)
    for tool in agent.tools:
        if isinstance(tool, FunctionTool):
            yield from _team(tool._agent_instance, seen)
