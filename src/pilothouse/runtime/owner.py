"""All that the gate asks of a run. Every argument and result can be serialised."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.usage import Tokens
from pilothouse.runtime.waiting import Steps

#: The ids of a run's trace and session.
type Trace = tuple[bytes, str]

_bytes = bytes.fromhex


@dataclass(slots=True)
class Call:
    """Something that an agent is about to do, and where in the run it stands."""

    #: The id of its span, as hex.
    id: str
    parent_id: str
    kind: SpanKind
    name: str
    agent: str
    task_id: str = ""
    attempt: int = 0
    #: How many agents deep it is.
    depth: int = 0
    #: A tool's arguments as a JSON object; otherwise text or JSON. None if not captured.
    input: str | None = None
    #: The runtime's own work, such as planning: it gets no guidance and feeds no detector.
    internal: bool = False
    #: The lane that it only assists, as a summariser or a guardrail does, and takes no notes for.
    aside: str = ""
    #: The tool itself asks for approval, whatever the run's policy says.
    approval: bool = False
    #: A person has already approved this very call.
    approved: bool = False
    idempotent: bool = False
    #: The same call, seen by a second layer of instrumentation: it is not charged again.
    joined: bool = False
    #: A tool's arguments as they are, for approval rules. They stay in their own process.
    arguments: Mapping[str, Any] | None = None
    #: The tools that a model call lets its provider run.
    hosted_tools: tuple[str, ...] = ()
    #: Why a tool's arguments could still change after the gate has seen them.
    unseen: str = ""
    #: Why it may repeat an effect, for the person who is asked about it.
    doubt: str = ""

    def span(
        self,
        trace: Trace,
        attributes: dict[str, AttributeValue],
        start_ns: int,
        end_ns: int = 0,
        status: SpanStatus = SpanStatus.RUNNING,
        error: str = "",
    ) -> SpanRecord:
        if self.task_id:
            attributes[Attr.TASK] = self.task_id
        ids = trace[0], _bytes(self.id), _bytes(self.parent_id), trace[1]
        rest = self.name, self.kind, self.agent, attributes, start_ns, end_ns, status, error
        return tuple.__new__(SpanRecord, ids + rest)  # in half the time of its constructor


@dataclass(frozen=True, slots=True)
class Admission:
    approved: bool = False
    #: The fields that the person changed.
    edits: dict[str, Any] = field(default_factory=dict)
    #: The task that the call works on, where the run chooses it.
    task_id: str = ""


ADMITTED = Admission()


@dataclass(slots=True)
class Result:
    """How a call ended."""

    #: What it returned, or its error. None if not captured.
    output: str | None = None
    failed: bool = False
    cancelled: bool = False
    tokens: Tokens | None = None
    finish_reason: str = ""
    #: A model's reply without its structure, if its adapter gave that.
    words: str | None = None
    calls_tools: bool = False
    #: Its process went away, so how it ended is not known.
    lost: bool = False


class Owner(Protocol):
    #: Where its spans belong. None if nothing wants them.
    trace: Trace | None
    #: False only if no approval rule can apply to any of its calls.
    has_rules: bool
    #: What adapters keep for as long as the run. It stays in its own process.
    kept: dict[object, Any]

    def admit(self, call: Call) -> Steps[Admission]:
        """Wait out pauses, budgets and approvals. Raises `RunStopped` or `ToolRejected`."""

    def settle(self, call: Call, result: Result) -> float | None:
        """End an admitted call. Gives its cost in dollars, if the run priced it. Never raises."""

    def guidance(self, call: Call) -> list[str]:
        """The notes for this call. They count as read if it ends well."""

    def ask(self, call: Call) -> Steps[str]:
        """Put the call's input to a person as a question. Raises `NoAnswer`."""

    def report(self, call: Call) -> Steps[dict[str, Any]]:
        """Carry out a reporting tool, and give its reply."""

    def check_tools(self, names: list[str]) -> None:
        """Hear of the agent's tools, where they are known only once it runs."""

    def record(self, span: SpanRecord) -> None:
        """Store a span. Never raises."""
