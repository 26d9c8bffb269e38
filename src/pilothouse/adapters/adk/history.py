"""Keeps an ADK session true to what happened when an invocation is stopped or starts again."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from google.adk.agents import InvocationContext
from google.adk.events import Event, _abort_events
from google.adk.flows.llm_flows.tools import _batch_executor
from google.adk.runners import Runner as ADKRunner
from google.genai import types

from pilothouse.adapters.adk.briefing import Turn, current_invocation, keeps_history
from pilothouse.adapters.seams import intercept, rely_on

#: The key in `session.state` of the messages that a run has put in its ADK session.
_SAID = "adk_said"


def install() -> None:
    rely_on(_abort_events, "is_abort_event")
    rely_on(_batch_executor, "_is_plain_result", "_merge_and_trace_function_response_events")
    intercept(ADKRunner, "_append_user_event", _say_once)


async def keep_results(turn: Turn) -> None:
    """Save the results that a stop cut off, or their calls would look as if they had not run.

    ADK saves a step's results only once all are in. A cancellation waits for this to finish.
    """
    lost = [
        event
        for event, context, since in turn.results
        if _batch_executor._is_plain_result(event)
        and _answered([event]).isdisjoint(_answered(context.session.events[since:]))
    ]
    if lost:
        _, context, _ = turn.results[-1]
        saving = asyncio.create_task(_save(lost, context))
        try:
            await asyncio.shield(saving)
        finally:
            await saving


def _answered(events: list[Event]) -> set[str | None]:
    return {result.id for event in events for result in event.get_function_responses()}


async def _save(results: list[Event], context: InvocationContext) -> None:
    event = _batch_executor._merge_and_trace_function_response_events(context, results)
    event.isolation_scope = context.isolation_scope
    event.custom_metadata = context.run_config.custom_metadata if context.run_config else None
    plugins = context.plugin_manager
    if changed := await plugins.run_on_event_callback(invocation_context=context, event=event):
        event = event.model_copy(update={k: getattr(changed, k) for k in changed.model_fields_set})
    await context.session_service.append_event(context.session, event)


async def _say_once(
    original: Callable[..., Awaitable[Event]],
    runner: ADKRunner,
    context: InvocationContext,
    message: types.Content,
    **options: Any,
) -> Event | None:
    """On a restart the message is still the invocation's input, but the history already has it."""
    invocation, events = current_invocation.get(), context.session.events
    session = invocation.session if invocation else None
    if not session or session.conversation_id != context.session.id:
        return await original(runner, context, message, **options)
    said = session.state.setdefault(_SAID, [])
    stopped = said and events and _abort_events.is_abort_event(events[-1])
    if stopped and message in said and keeps_history(context.agent):
        return None
    event = await original(runner, context, message, **options)
    if not event.isolation_scope:  # only a task's agent reads that, and the stop ends the task
        said.append(message)
    return event
