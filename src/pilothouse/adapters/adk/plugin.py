"""A run around each invocation of an ADK `Runner` that has a wrapped agent, or the plugin."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import aclosing, suppress
from functools import cache, partial, wraps
from typing import Any

from google.adk.agents import BaseAgent, InvocationContext
from google.adk.plugins import BasePlugin
from google.adk.runners import Runner as ADKRunner

from pilothouse.adapters.adk import gating
from pilothouse.adapters.adk.briefing import Invocation, current_invocation
from pilothouse.adapters.adk.content import Answer
from pilothouse.adapters.adk.relay import Events, Relay
from pilothouse.adapters.adk.wrapped import WrappedAgent, words_of
from pilothouse.adapters.seams import rely_on
from pilothouse.client import Client, ConsoleSink
from pilothouse.model.errors import RunStopped
from pilothouse.model.session import Session
from pilothouse.runtime.gate import current_gate
from pilothouse.runtime.policy import Policy
from pilothouse.runtime.steering.steerer import DefaultSteerer
from pilothouse.runtime.watch import Watch
from pilothouse.runtime.wiring import Wiring
from pilothouse.sinks.base import EventSink

_numbers = itertools.count(1)


class TelemetryPlugin(BasePlugin):
    """Shows an `App` in the console, where people can pause, steer and cancel it.

    It adds no plan, and by itself changes nothing that the agents see. A second copy does nothing.
    """

    def __init__(self, client: Client | None = None) -> None:
        super().__init__(name=f"pilothouse_{next(_numbers)}")  # ADK refuses two of one name
        self.client = client or Client.shared(framework="adk")
        sinks = [ConsoleSink(self.client)]
        self._wiring = Wiring(sinks, None, DefaultSteerer(mode="observe"), Policy())
        install()

    async def close(self) -> None:
        await self._wiring.close()

    def join(self, sinks: list[EventSink]) -> None:
        """See that a wrapped agent's runs go to this plugin's server, once."""
        address = self.client.config.server_addr
        for sink in sinks:
            if isinstance(sink, ConsoleSink) and sink.client.config.server_addr == address:
                sink.spans = True
                return
        sinks.append(ConsoleSink(self.client))

    def watch(self, agent: str, run_async: Callable[..., Events], **options: Any) -> Events:
        relay = Relay(agent, options.pop("abort_signal", None))
        title = words_of(options.get("new_message"))
        watch = Watch(self._wiring, title, agent=agent, session_id=options["session_id"])

        def source(signal: asyncio.Event) -> Events:
            return run_async(**options, abort_signal=signal)

        async def run() -> Session:
            current_invocation.set(Invocation())
            answer = Answer()
            with suppress(RunStopped):
                async with watch, aclosing(relay.forward(source)) as events:
                    async for event in events:
                        answer.read(event)
                    watch.output, watch.waiting_for = answer.value, answer.waiting_for
            return watch.session

        return relay.stream(run)


def plugin_of(runner: ADKRunner) -> TelemetryPlugin | None:
    return next((p for p in runner.plugin_manager.plugins if isinstance(p, TelemetryPlugin)), None)


@cache
def install() -> None:
    """A plugin's callbacks can't hold a run open: ADK skips the last of them when cancelled."""
    gating.install()
    rely_on(InvocationContext, "reset_sub_agent_states")
    original, reset = ADKRunner.run_async, InvocationContext.reset_sub_agent_states

    @wraps(original)
    def run_async(runner: ADKRunner, **options: Any) -> Events:
        agent, plugin = runner.agent, plugin_of(runner)
        if isinstance(agent, WrappedAgent):
            if plugin:
                plugin.join(agent.sinks)
            return agent.serve(runner, **options)
        if plugin and not current_gate().active:
            return plugin.watch(agent.name, partial(original, runner), **options)
        return original(runner, **options)

    @wraps(reset)
    def reset_sub_agent_states(context: InvocationContext, agent_name: str) -> None:
        """ADK descends by name, and a wrapped tree's names all lead back to its wrapper."""
        found = isinstance(context.agent, BaseAgent) and context.agent.find_agent(agent_name)
        if isinstance(found, WrappedAgent):
            context = context.model_copy(update={"agent": found._adapter.tree})
        reset(context, agent_name)

    ADKRunner.run_async = run_async  # type: ignore[method-assign, assignment]
    InvocationContext.reset_sub_agent_states = reset_sub_agent_states  # type: ignore[method-assign, assignment]
