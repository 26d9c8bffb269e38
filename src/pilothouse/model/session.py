"""The state of one run. Only its events change it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from pilothouse.model.errors import StopCause
from pilothouse.model.graph import TaskGraph
from pilothouse.model.plan import SATISFIED, Goal, Plan, Task
from pilothouse.model.usage import Usage
from pilothouse.model.v1 import events_pb2 as pb


class SessionStatus(StrEnum):
    RUNNING = "running"
    WAITING = "waiting"
    PAUSED = "paused"
    #: Only the server can tell this and `LOST`: they are seen from outside the run.
    STALLED = "stalled"
    CANCELLING = "cancelling"
    LOST = "lost"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class Counts(dict[str, int]):
    """A `Counter` that costs nothing to make."""

    def __missing__(self, key: str) -> int:
        return 0


@dataclass(frozen=True, slots=True)
class Turn:
    """An earlier run with the same session id."""

    input: str
    output: str
    success: bool
    transcript: str = ""


@dataclass(slots=True)
class Session:
    """What a run's events add up to. Agents, planners and predicates read it."""

    id: str = ""
    run_id: str = ""
    input: str = ""
    agent: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    goals: list[Goal] = field(default_factory=list)
    #: Has no tasks until one is submitted.
    plan: Plan = field(default_factory=lambda: Plan(tasks=[]))
    graph: TaskGraph = field(default=TaskGraph(Plan(tasks=[])), repr=False, compare=False)

    # By task id.
    completed_results: dict[str, str] = field(default_factory=dict)
    completed_outputs: dict[str, str] = field(default_factory=dict)
    task_progress: dict[str, float] = field(default_factory=dict)
    #: Why a task is failed, blocked, cancelled, not needed or pending again.
    task_reasons: dict[str, str] = field(default_factory=dict)
    #: Attempts that failed and were retried.
    retries: Counts = field(default_factory=Counts)
    #: Failed tasks that a revision made up for.
    replaced: set[str] = field(default_factory=set)
    #: Tasks that were reported complete while their agents still run.
    awaiting_output: set[str] = field(default_factory=set)
    invocations: int = 0

    pending_approvals: dict[str, pb.ApprovalRequested] = field(default_factory=dict)
    #: Steers that no model has read yet, by control id.
    unread_steers: dict[str, pb.SteerReceived] = field(default_factory=dict)
    #: The notes of the last five steers, read or not.
    steers: list[str] = field(default_factory=list)
    #: Tool calls with no recorded end, by call id.
    open_calls: dict[str, pb.ToolStarted] = field(default_factory=dict)
    #: Those that were open at a crash: nobody knows whether they had their effect.
    uncertain_calls: dict[str, pb.ToolStarted] = field(default_factory=dict)
    #: Nudges given for each finding that has not cleared.
    nudges: Counts = field(default_factory=Counts)
    dismissed: set[str] = field(default_factory=set)

    budget: dict[str, float] = field(default_factory=dict)
    usage: Usage = field(default_factory=Usage)
    scores: dict[str, float] = field(default_factory=dict)
    unsupported: dict[str, str] = field(default_factory=dict)

    paused: bool = False
    stalled: bool = False
    #: Set from the moment that the run is told to stop.
    stop_cause: StopCause | None = None
    reason: str = ""
    output: str = ""
    #: What a finished run stopped to ask its own app.
    waiting_for: str = ""
    finished: bool = False
    event_count: int = 0
    updated_ns: int = 0

    # Not from events.
    trace_id: bytes = field(default=b"", compare=False)
    #: Whether `id` is only borrowed from a run around this one.
    guest: bool = field(default=False, compare=False)
    #: Earlier turns of this conversation, oldest first.
    history: list[Turn] = field(default_factory=list, compare=False)
    #: This turn in its framework's own messages, which an adapter keeps for later turns.
    transcript: str = field(default="", compare=False)
    #: The agent's own scratch space for this run. It is not journalled.
    state: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def conversation_id(self) -> str:
        """What an agent keeps its history under. Guests in one session share none."""
        return self.run_id if self.guest else self.id

    @property
    def status(self) -> SessionStatus:
        if self.finished:
            if self.stop_cause is None:
                return SessionStatus.WAITING if self.waiting_for else SessionStatus.COMPLETED
            cancelled = self.stop_cause is StopCause.CANCELLED
            return SessionStatus.CANCELLED if cancelled else SessionStatus.FAILED
        if self.stop_cause:
            return SessionStatus.CANCELLING
        if self.pending_approvals:
            return SessionStatus.WAITING
        if self.paused:
            return SessionStatus.PAUSED
        return SessionStatus.STALLED if self.stalled else SessionStatus.RUNNING

    @property
    def on_hold(self) -> bool:
        """Whether the run's clock is stopped for a person."""
        return self.paused or bool(self.pending_approvals)

    def next_sequence(self) -> int:
        """The number that the run's next event will carry."""
        return self.event_count

    def inputs(self, task: Task) -> dict[str, str]:
        """The full output of each task that `task` depends on, by task id."""
        outputs = self.completed_outputs
        parents = self.graph.parents.get(task.id, ())
        return {parent: outputs[parent] for parent in parents if parent in outputs}

    def unmet(self) -> list[Task]:
        """The tasks that stand between this run and success."""
        return [
            task
            for task in self.plan.tasks
            if task.status not in SATISFIED and task.id not in self.replaced
        ]
