"""The OpenAI Agents SDK: an agent, those that it hands off to, and those that it uses as tools."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from inspect import isawaitable
from typing import Any

import orjson
from agents import Agent, FunctionTool, Handoff, InputGuardrailTripwireTriggered, RunConfig, Runner
from agents.memory import Session as Store
from agents.run_internal.items import run_items_to_input_items

from pilothouse.adapters.notes import as_messages
from pilothouse.adapters.openai_agents import (
    guardrails,
    handoffs,
    local_tools,
    models,
    runs,
    steps,
    tools,
)
from pilothouse.adapters.per_run import work_ended
from pilothouse.model.errors import RunStopped
from pilothouse.model.plan import Task
from pilothouse.model.session import Session, Turn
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
    for part in (runs, models, steps, tools, local_tools, handoffs, guardrails):
        part.install()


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
            tool_names={tool.name for member in team for tool in member.tools}.union(
                *map(handoffs.names, team)
            ),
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
        runs.expect(invocation := runs.Invocation(session.input if ours else None))
        work = self._own_turn if ours else self._callers_turn
        try:
            result = await work(session, invocation, options)
        except asyncio.CancelledError, RunStopped:
            await work_ended()
            raise
        if result.interruptions or getattr(result, "checkpoint_reason", None):
            why = "The agent stopped to be resumed. Call it under `runner.watch` to do that."
            return InvocationResult(error=why)
        return InvocationResult(text=to_text(result.final_output), raw=result)

    async def _own_turn(
        self, session: Session, invocation: runs.Invocation, options: dict[str, Any]
    ) -> Any:
        history = [item for turn in session.history for item in _items_of(turn)]
        # After an interrupting steer, it goes on from where it was stopped.
        asked, made = as_messages([session.input]), _items(session.transcript)
        if made and to_json(made[:1]) == to_json(asked):
            del made[0]
        # The SDK copies a list of items at every step, so a first turn is given as text.
        input = history + asked + made if history or made else session.input
        try:
            result = await self._run(input, options, session)
            made += invocation.progress.with_notes(run_items_to_input_items(result.new_items))
            return result
        except InputGuardrailTripwireTriggered:
            asked, made = [], []  # a guardrail may run beside the model, whose replies echo it
            raise
        except BaseException:
            made += invocation.progress.cut_short()
            if invocation.checks_passed < _input_checks(self._agent, options.get("run_config")):
                asked = []  # a later turn would take it to the model unchecked
            raise
        finally:
            session.transcript = to_json(asked + made)

    async def _callers_turn(
        self, session: Session, invocation: runs.Invocation, options: dict[str, Any]
    ) -> Any:
        """Once a model was asked, the caller's history has the input, and a restart needs none."""
        try:
            return await self._run([] if session.transcript else session.input, options, session)
        except asyncio.CancelledError, RunStopped:
            if (store := options.get("session")) is not None:
                await _keep_calls(store, invocation.progress.last_step())
            raise
        finally:
            if invocation.reached_model:
                session.transcript = "[]"

    async def _run(self, input: str | list[Any], options: dict[str, Any], session: Session) -> Any:
        if (on_stream := session.state.get("on_stream")) is None:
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


def _items_of(turn: Turn) -> list[Any]:
    """A turn that came back from a journal has only its words."""
    if turn.transcript or not turn.success:
        return _items(turn.transcript)
    return [*as_messages([turn.input]), {"role": "assistant", "content": turn.output}]


def _input_checks(agent: Agent[Any], config: RunConfig | dict[str, Any] | None) -> int:
    settings = config if isinstance(config, dict) else vars(config) if config else {}
    return len(agent.input_guardrails) + len(settings.get("input_guardrails") or ())


async def _keep_calls(store: Store, step: list[Any]) -> None:
    """The SDK saves nothing of a step that is stopped, though some of its tools may have run."""
    if calls := {item.get("call_id") for item in step} - {None}:
        saved = await store.get_items(len(step))
        if calls.isdisjoint(item.get("call_id") for item in saved):
            await store.add_items(step)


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
