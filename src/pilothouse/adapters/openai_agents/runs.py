"""Follows each run of the SDK, nested or not, and gives each of its agents a lane."""

from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import agents.run
from agents import Agent, RunState
from agents.memory import Session

from pilothouse.adapters.openai_agents.progress import Progress
from pilothouse.adapters.seams import intercept
from pilothouse.model.errors import RunStopped
from pilothouse.runtime.gate import AgentCall, Gate, current_gate, install_gate


@dataclass(slots=True)
class Invocation:
    """What the adapter needs back from the run that it starts, however that ends."""

    #: The new message, where the adapter puts earlier turns before it.
    asked: str | None = None
    progress: Progress = field(default_factory=Progress)
    #: How many input guardrails have let it through.
    checks_passed: int = 0
    reached_model: bool = False
    taken: bool = False


_invocation: ContextVar[Invocation | None] = ContextVar("pilothouse_invocation", default=None)
#: Each attempt has a context of its own, so this is never undone.
expect = _invocation.set
_relay: ContextVar[Relay] = ContextVar("pilothouse_relay")
current_relay = _relay.get


class Relay:
    """One run of the SDK: a conversation that one agent has at a time."""

    def __init__(self, input: object, session: Session | None) -> None:
        started = _invocation.get()
        #: Under `run`, no application is there to take the SDK's own requests for approval.
        self.asks = started is not None
        self.invocation = started if started and not started.taken else Invocation()
        self.invocation.taken = True
        self.session = session
        #: The ids of the calls that the SDK wanted approved, and that the gate now holds.
        self.held: set[str] = set()
        #: The server keeps the conversation, notes included, and a request holds only what is new.
        self.sends_deltas = False
        #: The model call that was let through, until its request is made.
        self.request: Any = None
        self._gate, self._input = current_gate(), _latest_words(input)
        self._agent: Agent[Any] | None = None
        self._lane: AgentCall | None = None

    async def enter(self, agent: Agent[Any]) -> Gate:
        """Make the agent's lane the current one. If another had the conversation, that is over."""
        lane = self._lane
        if lane is None or agent is not self._agent:
            if lane:
                async with lane.inside.handoff(agent.name):
                    pass
                lane.end()
            call = self._gate.agent(agent.name, input=self._input, kind=type(agent).__name__)
            self._agent, self._lane = agent, (lane := await call.start())
        install_gate(gate := lane.inside)
        return gate

    def finish(self, output: object, error: BaseException | None = None) -> None:
        if self.request:
            self.request.call.end(error)
        if self._lane:
            if output is not None:
                self._lane.record(output)
            self._lane.end(error)

    def __enter__(self) -> None:
        self._token = _relay.set(self)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        install_gate(self._gate)
        _relay.reset(self._token)
        if error:
            self.finish(None, error)


def is_held(call_id: str) -> bool:
    """A call that lost its run in a thread pool has no relay."""
    relay = current_relay(None)
    return relay is not None and call_id in relay.held


def _latest_words(input: object) -> object:
    """What the agent was asked, without the conversation before it."""
    if isinstance(input, list):
        asked = (i for i in reversed(input) if isinstance(i, dict) and i.get("role") == "user")
        return next((item.get("content") for item in asked), None)
    return input if isinstance(input, str) else None


def _first_agent(agent: Agent[Any], input: object) -> Agent[Any]:
    return input._current_agent or agent if isinstance(input, RunState) else agent


async def _run(
    original: Callable[..., Any], runner: object, starting_agent: Agent[Any], input: Any, **how: Any
) -> Any:
    relay = Relay(input, how.get("session"))
    with relay:
        await relay.enter(_first_agent(starting_agent, input))
        result = await original(runner, starting_agent, input, **how)
    relay.finish(result.final_output)
    return result


async def _run_streamed(original: Callable[..., Any], **how: Any) -> None:
    relay, result = Relay(how["starting_input"], how["session"]), how["streamed_result"]
    with relay:
        # Only the SDK's loop can end its stream. It meets the stop at its first model call.
        with suppress(RunStopped):
            await relay.enter(_first_agent(how["starting_agent"], how["run_state"]))
        await original(**how)
    relay.finish(result.final_output, result._stored_exception)


def install() -> None:
    intercept(agents.run.AgentRunner, "run", _run)
    intercept(agents.run, "start_streaming", _run_streamed)
