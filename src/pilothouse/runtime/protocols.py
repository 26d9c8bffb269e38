"""The primitives that a `Runner` is made of. `Steerer` and `EventSink` are the other two."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pilothouse.model.drift import Finding
from pilothouse.model.errors import StopCause
from pilothouse.model.plan import Goal, Plan, Task
from pilothouse.model.session import Session
from pilothouse.model.text import to_text

if TYPE_CHECKING:
    from pilothouse.runtime.execution.attempt import Job
    from pilothouse.runtime.reporting import ReportingTool


@dataclass(slots=True)
class InvocationResult:
    """What an agent gives back for one task."""

    task_id: str = ""
    text: str = ""
    _: KW_ONLY
    #: Fails the attempt, as raising would.
    error: BaseException | str | None = None
    #: The agent's own result object, such as a typed output.
    raw: Any = None
    #: What the agent stopped to ask its own app, if it did: the session then shows as waiting.
    waiting_for: str = ""

    @classmethod
    def of(cls, returned: object) -> InvocationResult:
        """Whatever an agent returned: text as it is, anything else as JSON."""
        if isinstance(returned, cls):
            return returned
        if isinstance(returned, GeneratorType | AsyncGeneratorType | CoroutineType):
            kind = type(returned).__name__
            return cls(error=f"The agent returned a {kind} that never ran. Return its result.")
        return cls(text=to_text(returned), raw=returned)


@dataclass(frozen=True, slots=True)
class ExecutionOutcome:
    """How a run ended."""

    session: Session = field(repr=False)
    success: bool
    #: The output of the plan's last tasks.
    output: str
    #: Why it did not succeed, for people.
    reason: str
    #: The same, for programs. None on success.
    cause: StopCause | None
    #: The `raw` of the last invocation that succeeded.
    raw: Any = None

    @classmethod
    def of(cls, session: Session, raw: object = None) -> ExecutionOutcome:
        cause = session.stop_cause
        return cls(session, cause is None, session.output, session.reason, cause, raw)


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentTraits:
    """What an adapter may say about its agent, in an optional attribute `traits`."""

    framework: str = ""
    #: The agent routes its own work: it is invoked once, and what it does is mapped onto the plan.
    self_directed: bool = False
    #: Why a feature can't be honoured: by `ControlKind`, "interrupt", "approve" or `Resource`.
    unsupported: Mapping[str, str] = field(default_factory=dict)
    #: Extra keyword arguments that `run` takes, and puts in `session.state`.
    options: Collection[str] = ()
    #: The tools that can be seen before a run, if that is known.
    tool_names: Collection[str] | None = None
    #: Parts of the agent that may be mistaken for tools, such as a graph's nodes.
    not_tools: Collection[str] = ()
    #: Tools that the model's provider runs, which no gate can hold.
    hosted_tools: Collection[str] = ()
    #: The framework's own session id, given `run`'s options.
    session_of: Callable[[Mapping[str, object]], str | None] | None = None


@runtime_checkable
class AgentAdapter(Protocol):
    """Puts one kind of agent behind the gate."""

    @property
    def available_agents(self) -> Sequence[str]:
        """Who a task can be assigned to. The first takes the tasks that name nobody."""

    async def invoke(
        self, task: Task, session: Session, tools: Sequence[ReportingTool]
    ) -> InvocationResult:
        """Do one task. Returning completes it, raising fails it, and a stop cancels this call."""


class GoalDeriver(Protocol):
    async def derive(self, session: Session) -> list[Goal]:
        """The goals of `session.input`."""


class Planner(Protocol):
    async def generate(self, session: Session, agents: Sequence[str]) -> Plan:
        """A plan for `session.goals`."""

    async def refine(self, session: Session, agents: Sequence[str], cause: Finding) -> Plan | None:
        """What should be done from here on, or None to leave `session.plan` as it is.

        Tasks that have started are kept, listed or not. A retry needs a new task id. Tasks added
        in answer to a failure make up for it.
        """


class Executor(Protocol):
    """One that keeps runs elsewhere may also have a `sink`, and a `conduct` of its own."""

    async def run(self, job: Job) -> None:
        """Work on the plan until nothing more can start. The run then computes its own success."""
