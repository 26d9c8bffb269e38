"""Findings, and the levels at which a steerer can answer them."""

from dataclasses import dataclass, field
from enum import StrEnum

from pilothouse.model.ids import new_id
from pilothouse.model.text import clean
from pilothouse.model.v1 import events_pb2 as pb


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"


class DriftKind(StrEnum):
    # From tasks and their agents' reports.
    TASK_FAILED = "task_failed"
    TASK_BLOCKED = "task_blocked"
    TASK_TIMEOUT = "task_timeout"
    NEW_WORK = "new_work"
    PLAN_DIVERGENCE = "plan_divergence"
    # From the runtime.
    USER_STEER = "user_steer"
    REVISION_FAILED = "revision_failed"
    BUDGET_EXHAUSTED = "budget_exhausted"
    RUNAWAY_DELEGATION = "runaway_delegation"
    # From the monitor's detectors.
    TOOL_LOOP = "tool_loop"
    FAILING_LOOP = "failing_loop"
    NEAR_LOOP = "near_loop"
    TOOL_CYCLE = "tool_cycle"
    ERROR_STREAK = "error_streak"
    NO_PROGRESS = "no_progress"
    UNKNOWN_TOOL = "unknown_tool"
    MALFORMED_CALL = "malformed_call"
    HANDOFF_LOOP = "handoff_loop"
    HANDOFF_CHAIN = "handoff_chain"
    REPEATED_TEXT = "repeated_text"
    DEGENERATE_TEXT = "degenerate_text"
    REFUSAL = "refusal"
    TRUNCATED_REPLY = "truncated_reply"
    CONTEXT_PRESSURE = "context_pressure"
    UNSUPPORTED_SUCCESS = "unsupported_success"
    RUNAWAY_SPEND = "runaway_spend"
    STALL = "stall"
    # From the LLM judges.
    OFF_GOAL = "off_goal"
    OFF_TOPIC = "off_topic"
    JUDGE_FAILED = "judge_failed"
    # From users' own detectors.
    CUSTOM = "custom"


class Level(StrEnum):
    """The ladder, from least force to most."""

    OBSERVE = "observe"
    ABSORB = "absorb"
    NUDGE = "nudge"
    CANCEL_REINVOKE = "cancel_reinvoke"
    PAUSE_ESCALATE = "pause_escalate"
    TERMINATE = "terminate"


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """A sign that a run is off track.

    A lasting condition keeps one `id`: it is given again as `count` grows, and once more,
    `cleared`, when it is over.
    """

    kind: DriftKind
    severity: Severity
    #: The evidence, in a sentence that a person can check. A nudge shows it to the model.
    detail: str
    id: str = field(default_factory=new_id)
    agent: str = ""
    task_id: str = ""
    count: int = 1
    cleared: bool = False
    #: Positions, from 0, of the steps that show it.
    steps: tuple[int, ...] = ()
    #: The spans of those steps, where they have one.
    span_ids: tuple[str, ...] = ()

    def to_message(
        self, level: Level = Level.OBSERVE, *, dry_run: bool = False
    ) -> pb.DriftDetected:
        return pb.DriftDetected(
            id=self.id,
            kind=self.kind,
            severity=self.severity,
            detail=clean(self.detail),
            agent=self.agent,
            task_id=self.task_id,
            count=self.count,
            cleared=self.cleared,
            span_ids=self.span_ids,
            level=level,
            dry_run=dry_run,
        )
