"""The entry points: they pick adapters and defaults, and connect a runner to the console."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol, Unpack, overload

from pilothouse.adapters.detect import adapter_for, install_loaded
from pilothouse.model.errors import UsageError
from pilothouse.model.plan import Goal
from pilothouse.runtime.policy import Policy, PolicyOptions
from pilothouse.runtime.protocols import ExecutionOutcome
from pilothouse.runtime.runner import Runner, RunnerOptions
from pilothouse.runtime.steering.channel import ControlChannel
from pilothouse.runtime.steering.steerer import DefaultSteerer, Steerer
from pilothouse.runtime.watch import Watch
from pilothouse.runtime.wiring import Wiring
from pilothouse.sinks.base import EventSink
lazy from pilothouse.adapters.llm import named_model
lazy from pilothouse.client import Client, ClientConfig, ConsoleSink
lazy from pilothouse.client.address import Address
lazy from pilothouse.runtime.planning.llm_planners import LLMGoalDeriver, LLMPlanner

if TYPE_CHECKING:
    from pilothouse.adapters.langgraph import WrappedGraph
    from pilothouse.runtime.planning.asking import CallLLM

logger = logging.getLogger("pilothouse")


class Observable(Protocol):
    """A `Runner`, or what `wrap` gives for a framework's agent."""

    @property
    def name(self) -> str: ...

    @property
    def sinks(self) -> list[EventSink]: ...


class _Graph(Protocol):
    def get_subgraphs(self) -> object: ...


@overload
def wrap(
    agent: _Graph,
    *,
    call_llm: CallLLM | None = ...,
    model: str | None = ...,
    **options: Unpack[RunnerOptions],
) -> WrappedGraph: ...
@overload
def wrap(
    agent: object,
    *,
    call_llm: CallLLM | None = ...,
    model: str | None = ...,
    **options: Unpack[RunnerOptions],
) -> Runner: ...
def wrap(
    agent: object,
    *,
    call_llm: CallLLM | None = None,
    model: str | None = None,
    **options: Unpack[RunnerOptions],
) -> Runner:
    """A runner for any agent, with its adapter chosen by shape. See `Runner` for the options.

    Goals and plans come from `call_llm`, else from `model` ("provider:name"), else from the
    agent's own model if its adapter offers one. With none, the request is run as it stands.
    """
    adapter = adapter_for(agent)
    if call_llm or model:
        model = model or ""
        call_llm = call_llm or named_model(model)
        options["planner"] = options.get("planner") or LLMPlanner(call_llm, model)
        options["goal_deriver"] = options.get("goal_deriver") or LLMGoalDeriver(call_llm, model)
    elif options.get("planner") is None:
        logger.debug("No call_llm or model was given, so only the agent's own model could plan.")
    # A framework's adapter can have the result pass for one of that framework's own agents.
    runner: Runner = getattr(adapter, "runner_type", Runner)(adapter, **options)
    return runner


async def run(
    agent: object,
    user_input: str | Sequence[Goal],
    *,
    session_id: str | None = None,
    labels: Mapping[str, object] | None = None,
    **options: Any,
) -> ExecutionOutcome:
    """Wrap an agent, run it once and close its sinks. `options` are those of `wrap`."""
    runner = wrap(agent, **options)
    try:
        return await runner.run(user_input, session_id=session_id, labels=labels)
    finally:
        await runner.close()


def observe[R: Observable](
    runner: R,
    *,
    client: Client | None = None,
    config: ClientConfig | None = None,
    server_addr: str | None = None,
    token: str | None = None,
    name: str | None = None,
    framework: str = "",
    install_adk_telemetry: bool = True,
) -> R:
    """Show a runner's runs in the console, and let it control them. Gives the same runner.

    Observing it again for the same server does nothing. `install_adk_telemetry=False` sends an ADK
    tree's events but not its spans; controls, approvals and budgets work as before.
    """
    if not isinstance(getattr(runner, "sinks", None), list):
        raise UsageError(f"observe takes a runner, not {runner!r}. Use observe(wrap(agent)).")
    consoles = [sink.client for sink in runner.sinks if isinstance(sink, ConsoleSink)]
    if consoles and not (client or config or server_addr):
        return runner
    detected = getattr(getattr(runner, "traits", None), "framework", "")
    if client is None:
        config = _config(config, server_addr, token)
        client = Client.shared(config, name=name or runner.name, framework=framework or detected)
    addresses = [Address.parse(known.config.server_addr) for known in (client, *consoles)]
    if addresses[0] not in addresses[1:]:
        runner.sinks.append(ConsoleSink(client, spans=install_adk_telemetry or detected != "adk"))
    return runner


def watch(
    title: str,
    *,
    name: str = "agent",
    session_id: str | None = None,
    labels: Mapping[str, object] | None = None,
    client: Client | None = None,
    config: ClientConfig | None = None,
    server_addr: str | None = None,
    token: str | None = None,
    sinks: Sequence[EventSink] = (),
    control: ControlChannel | None = None,
    steerer: Steerer | None = None,
    **policy: Unpack[PolicyOptions],
) -> Watch:
    """A run around existing code, shown in the console: `with` or `async with`.

    `name` is the lane of calls that no `agent` block encloses.
    """
    install_loaded()
    client = client or Client.shared(_config(config, server_addr, token), name=name)
    all_sinks = [*sinks, ConsoleSink(client)]
    wiring = Wiring(all_sinks, control, steerer or DefaultSteerer(), Policy(**policy))
    return Watch(wiring, title, agent=name, session_id=session_id, labels=labels)


def _config(
    config: ClientConfig | None, server_addr: str | None, token: str | None
) -> ClientConfig:
    config = config or ClientConfig()
    return replace(
        config, server_addr=server_addr or config.server_addr, token=token or config.token
    )
