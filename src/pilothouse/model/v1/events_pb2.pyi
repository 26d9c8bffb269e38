from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Event(_message.Message):
    __slots__ = ("run_id", "session_id", "sequence", "time_unix_nano", "cause_id", "run_started", "run_resumed", "run_paused", "run_unpaused", "run_cancelling", "run_completed", "run_aborted", "goal_derived", "plan_submitted", "plan_revised", "task_started", "task_progress", "task_completed", "task_output", "task_failed", "task_blocked", "task_unblocked", "task_requeued", "task_cancelled", "task_not_needed", "tasks_rewound", "drift_detected", "steer_received", "guidance_read", "approval_requested", "approval_resolved", "finding_dismissed", "tool_started", "tool_finished", "usage_recorded", "budget_raised", "score_recorded")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SESSION_ID_FIELD_NUMBER: _ClassVar[int]
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    TIME_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    CAUSE_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_STARTED_FIELD_NUMBER: _ClassVar[int]
    RUN_RESUMED_FIELD_NUMBER: _ClassVar[int]
    RUN_PAUSED_FIELD_NUMBER: _ClassVar[int]
    RUN_UNPAUSED_FIELD_NUMBER: _ClassVar[int]
    RUN_CANCELLING_FIELD_NUMBER: _ClassVar[int]
    RUN_COMPLETED_FIELD_NUMBER: _ClassVar[int]
    RUN_ABORTED_FIELD_NUMBER: _ClassVar[int]
    GOAL_DERIVED_FIELD_NUMBER: _ClassVar[int]
    PLAN_SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    PLAN_REVISED_FIELD_NUMBER: _ClassVar[int]
    TASK_STARTED_FIELD_NUMBER: _ClassVar[int]
    TASK_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    TASK_COMPLETED_FIELD_NUMBER: _ClassVar[int]
    TASK_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    TASK_FAILED_FIELD_NUMBER: _ClassVar[int]
    TASK_BLOCKED_FIELD_NUMBER: _ClassVar[int]
    TASK_UNBLOCKED_FIELD_NUMBER: _ClassVar[int]
    TASK_REQUEUED_FIELD_NUMBER: _ClassVar[int]
    TASK_CANCELLED_FIELD_NUMBER: _ClassVar[int]
    TASK_NOT_NEEDED_FIELD_NUMBER: _ClassVar[int]
    TASKS_REWOUND_FIELD_NUMBER: _ClassVar[int]
    DRIFT_DETECTED_FIELD_NUMBER: _ClassVar[int]
    STEER_RECEIVED_FIELD_NUMBER: _ClassVar[int]
    GUIDANCE_READ_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_RESOLVED_FIELD_NUMBER: _ClassVar[int]
    FINDING_DISMISSED_FIELD_NUMBER: _ClassVar[int]
    TOOL_STARTED_FIELD_NUMBER: _ClassVar[int]
    TOOL_FINISHED_FIELD_NUMBER: _ClassVar[int]
    USAGE_RECORDED_FIELD_NUMBER: _ClassVar[int]
    BUDGET_RAISED_FIELD_NUMBER: _ClassVar[int]
    SCORE_RECORDED_FIELD_NUMBER: _ClassVar[int]
    run_id: str
    session_id: str
    sequence: int
    time_unix_nano: int
    cause_id: str
    run_started: RunStarted
    run_resumed: RunResumed
    run_paused: RunPaused
    run_unpaused: RunUnpaused
    run_cancelling: RunCancelling
    run_completed: RunCompleted
    run_aborted: RunAborted
    goal_derived: GoalDerived
    plan_submitted: PlanSubmitted
    plan_revised: PlanRevised
    task_started: TaskStarted
    task_progress: TaskProgress
    task_completed: TaskCompleted
    task_output: TaskOutput
    task_failed: TaskFailed
    task_blocked: TaskBlocked
    task_unblocked: TaskMoved
    task_requeued: TaskMoved
    task_cancelled: TaskMoved
    task_not_needed: TaskMoved
    tasks_rewound: TasksRewound
    drift_detected: DriftDetected
    steer_received: SteerReceived
    guidance_read: GuidanceRead
    approval_requested: ApprovalRequested
    approval_resolved: ApprovalResolved
    finding_dismissed: FindingDismissed
    tool_started: ToolStarted
    tool_finished: ToolFinished
    usage_recorded: UsageRecorded
    budget_raised: BudgetRaised
    score_recorded: ScoreRecorded
    def __init__(self, run_id: _Optional[str] = ..., session_id: _Optional[str] = ..., sequence: _Optional[int] = ..., time_unix_nano: _Optional[int] = ..., cause_id: _Optional[str] = ..., run_started: _Optional[_Union[RunStarted, _Mapping]] = ..., run_resumed: _Optional[_Union[RunResumed, _Mapping]] = ..., run_paused: _Optional[_Union[RunPaused, _Mapping]] = ..., run_unpaused: _Optional[_Union[RunUnpaused, _Mapping]] = ..., run_cancelling: _Optional[_Union[RunCancelling, _Mapping]] = ..., run_completed: _Optional[_Union[RunCompleted, _Mapping]] = ..., run_aborted: _Optional[_Union[RunAborted, _Mapping]] = ..., goal_derived: _Optional[_Union[GoalDerived, _Mapping]] = ..., plan_submitted: _Optional[_Union[PlanSubmitted, _Mapping]] = ..., plan_revised: _Optional[_Union[PlanRevised, _Mapping]] = ..., task_started: _Optional[_Union[TaskStarted, _Mapping]] = ..., task_progress: _Optional[_Union[TaskProgress, _Mapping]] = ..., task_completed: _Optional[_Union[TaskCompleted, _Mapping]] = ..., task_output: _Optional[_Union[TaskOutput, _Mapping]] = ..., task_failed: _Optional[_Union[TaskFailed, _Mapping]] = ..., task_blocked: _Optional[_Union[TaskBlocked, _Mapping]] = ..., task_unblocked: _Optional[_Union[TaskMoved, _Mapping]] = ..., task_requeued: _Optional[_Union[TaskMoved, _Mapping]] = ..., task_cancelled: _Optional[_Union[TaskMoved, _Mapping]] = ..., task_not_needed: _Optional[_Union[TaskMoved, _Mapping]] = ..., tasks_rewound: _Optional[_Union[TasksRewound, _Mapping]] = ..., drift_detected: _Optional[_Union[DriftDetected, _Mapping]] = ..., steer_received: _Optional[_Union[SteerReceived, _Mapping]] = ..., guidance_read: _Optional[_Union[GuidanceRead, _Mapping]] = ..., approval_requested: _Optional[_Union[ApprovalRequested, _Mapping]] = ..., approval_resolved: _Optional[_Union[ApprovalResolved, _Mapping]] = ..., finding_dismissed: _Optional[_Union[FindingDismissed, _Mapping]] = ..., tool_started: _Optional[_Union[ToolStarted, _Mapping]] = ..., tool_finished: _Optional[_Union[ToolFinished, _Mapping]] = ..., usage_recorded: _Optional[_Union[UsageRecorded, _Mapping]] = ..., budget_raised: _Optional[_Union[BudgetRaised, _Mapping]] = ..., score_recorded: _Optional[_Union[ScoreRecorded, _Mapping]] = ...) -> None: ...

class Goal(_message.Message):
    __slots__ = ("id", "summary", "metadata", "has_predicate")
    class MetadataEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    METADATA_FIELD_NUMBER: _ClassVar[int]
    HAS_PREDICATE_FIELD_NUMBER: _ClassVar[int]
    id: str
    summary: str
    metadata: _containers.ScalarMap[str, str]
    has_predicate: bool
    def __init__(self, id: _Optional[str] = ..., summary: _Optional[str] = ..., metadata: _Optional[_Mapping[str, str]] = ..., has_predicate: _Optional[bool] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("id", "title", "description", "assignee_agent_id", "priority", "timeout", "retries", "approval")
    ID_FIELD_NUMBER: _ClassVar[int]
    TITLE_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ASSIGNEE_AGENT_ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    APPROVAL_FIELD_NUMBER: _ClassVar[int]
    id: str
    title: str
    description: str
    assignee_agent_id: str
    priority: int
    timeout: float
    retries: int
    approval: bool
    def __init__(self, id: _Optional[str] = ..., title: _Optional[str] = ..., description: _Optional[str] = ..., assignee_agent_id: _Optional[str] = ..., priority: _Optional[int] = ..., timeout: _Optional[float] = ..., retries: _Optional[int] = ..., approval: _Optional[bool] = ...) -> None: ...

class TaskEdge(_message.Message):
    __slots__ = ("from_task_id", "to_task_id")
    FROM_TASK_ID_FIELD_NUMBER: _ClassVar[int]
    TO_TASK_ID_FIELD_NUMBER: _ClassVar[int]
    from_task_id: str
    to_task_id: str
    def __init__(self, from_task_id: _Optional[str] = ..., to_task_id: _Optional[str] = ...) -> None: ...

class Plan(_message.Message):
    __slots__ = ("id", "goal_ids", "tasks", "edges", "summary", "implicit")
    ID_FIELD_NUMBER: _ClassVar[int]
    GOAL_IDS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    EDGES_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    IMPLICIT_FIELD_NUMBER: _ClassVar[int]
    id: str
    goal_ids: _containers.RepeatedScalarFieldContainer[str]
    tasks: _containers.RepeatedCompositeFieldContainer[Task]
    edges: _containers.RepeatedCompositeFieldContainer[TaskEdge]
    summary: str
    implicit: bool
    def __init__(self, id: _Optional[str] = ..., goal_ids: _Optional[_Iterable[str]] = ..., tasks: _Optional[_Iterable[_Union[Task, _Mapping]]] = ..., edges: _Optional[_Iterable[_Union[TaskEdge, _Mapping]]] = ..., summary: _Optional[str] = ..., implicit: _Optional[bool] = ...) -> None: ...

class RunStarted(_message.Message):
    __slots__ = ("input", "agent", "labels", "trace_id", "budget", "unsupported")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class BudgetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    class UnsupportedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    INPUT_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    UNSUPPORTED_FIELD_NUMBER: _ClassVar[int]
    input: str
    agent: str
    labels: _containers.ScalarMap[str, str]
    trace_id: bytes
    budget: _containers.ScalarMap[str, float]
    unsupported: _containers.ScalarMap[str, str]
    def __init__(self, input: _Optional[str] = ..., agent: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., trace_id: _Optional[bytes] = ..., budget: _Optional[_Mapping[str, float]] = ..., unsupported: _Optional[_Mapping[str, str]] = ...) -> None: ...

class RunResumed(_message.Message):
    __slots__ = ("trace_id",)
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    trace_id: bytes
    def __init__(self, trace_id: _Optional[bytes] = ...) -> None: ...

class RunPaused(_message.Message):
    __slots__ = ("author", "reason")
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    author: str
    reason: str
    def __init__(self, author: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class RunUnpaused(_message.Message):
    __slots__ = ("author",)
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    author: str
    def __init__(self, author: _Optional[str] = ...) -> None: ...

class RunCancelling(_message.Message):
    __slots__ = ("author", "reason", "cause")
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    author: str
    reason: str
    cause: str
    def __init__(self, author: _Optional[str] = ..., reason: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class RunCompleted(_message.Message):
    __slots__ = ("output", "waiting_for")
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    output: str
    waiting_for: str
    def __init__(self, output: _Optional[str] = ..., waiting_for: _Optional[str] = ...) -> None: ...

class RunAborted(_message.Message):
    __slots__ = ("reason", "cause")
    REASON_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    cause: str
    def __init__(self, reason: _Optional[str] = ..., cause: _Optional[str] = ...) -> None: ...

class GoalDerived(_message.Message):
    __slots__ = ("goals",)
    GOALS_FIELD_NUMBER: _ClassVar[int]
    goals: _containers.RepeatedCompositeFieldContainer[Goal]
    def __init__(self, goals: _Optional[_Iterable[_Union[Goal, _Mapping]]] = ...) -> None: ...

class PlanSubmitted(_message.Message):
    __slots__ = ("plan",)
    PLAN_FIELD_NUMBER: _ClassVar[int]
    plan: Plan
    def __init__(self, plan: _Optional[_Union[Plan, _Mapping]] = ...) -> None: ...

class PlanRevised(_message.Message):
    __slots__ = ("plan", "revision_index", "reason", "added", "removed", "changed", "replaced")
    PLAN_FIELD_NUMBER: _ClassVar[int]
    REVISION_INDEX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    ADDED_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    REPLACED_FIELD_NUMBER: _ClassVar[int]
    plan: Plan
    revision_index: int
    reason: str
    added: _containers.RepeatedScalarFieldContainer[str]
    removed: _containers.RepeatedScalarFieldContainer[str]
    changed: _containers.RepeatedScalarFieldContainer[str]
    replaced: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, plan: _Optional[_Union[Plan, _Mapping]] = ..., revision_index: _Optional[int] = ..., reason: _Optional[str] = ..., added: _Optional[_Iterable[str]] = ..., removed: _Optional[_Iterable[str]] = ..., changed: _Optional[_Iterable[str]] = ..., replaced: _Optional[_Iterable[str]] = ...) -> None: ...

class TaskStarted(_message.Message):
    __slots__ = ("task_id", "agent")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    agent: str
    def __init__(self, task_id: _Optional[str] = ..., agent: _Optional[str] = ...) -> None: ...

class TaskProgress(_message.Message):
    __slots__ = ("task_id", "fraction", "detail")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    fraction: float
    detail: str
    def __init__(self, task_id: _Optional[str] = ..., fraction: _Optional[float] = ..., detail: _Optional[str] = ...) -> None: ...

class TaskCompleted(_message.Message):
    __slots__ = ("task_id", "summary", "output", "artifacts", "output_follows")
    class ArtifactsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FOLLOWS_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    summary: str
    output: str
    artifacts: _containers.ScalarMap[str, str]
    output_follows: bool
    def __init__(self, task_id: _Optional[str] = ..., summary: _Optional[str] = ..., output: _Optional[str] = ..., artifacts: _Optional[_Mapping[str, str]] = ..., output_follows: _Optional[bool] = ...) -> None: ...

class TaskOutput(_message.Message):
    __slots__ = ("task_id", "output")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    output: str
    def __init__(self, task_id: _Optional[str] = ..., output: _Optional[str] = ...) -> None: ...

class TaskFailed(_message.Message):
    __slots__ = ("task_id", "reason", "recoverable")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    RECOVERABLE_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    reason: str
    recoverable: bool
    def __init__(self, task_id: _Optional[str] = ..., reason: _Optional[str] = ..., recoverable: _Optional[bool] = ...) -> None: ...

class TaskBlocked(_message.Message):
    __slots__ = ("task_id", "blocker", "needed")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    BLOCKER_FIELD_NUMBER: _ClassVar[int]
    NEEDED_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    blocker: str
    needed: str
    def __init__(self, task_id: _Optional[str] = ..., blocker: _Optional[str] = ..., needed: _Optional[str] = ...) -> None: ...

class TaskMoved(_message.Message):
    __slots__ = ("task_id", "reason")
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    task_id: str
    reason: str
    def __init__(self, task_id: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class TasksRewound(_message.Message):
    __slots__ = ("task_ids", "author")
    TASK_IDS_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    task_ids: _containers.RepeatedScalarFieldContainer[str]
    author: str
    def __init__(self, task_ids: _Optional[_Iterable[str]] = ..., author: _Optional[str] = ...) -> None: ...

class DriftDetected(_message.Message):
    __slots__ = ("id", "kind", "severity", "detail", "agent", "task_id", "count", "cleared", "span_ids", "level", "dry_run")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CLEARED_FIELD_NUMBER: _ClassVar[int]
    SPAN_IDS_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    severity: str
    detail: str
    agent: str
    task_id: str
    count: int
    cleared: bool
    span_ids: _containers.RepeatedScalarFieldContainer[str]
    level: str
    dry_run: bool
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., severity: _Optional[str] = ..., detail: _Optional[str] = ..., agent: _Optional[str] = ..., task_id: _Optional[str] = ..., count: _Optional[int] = ..., cleared: _Optional[bool] = ..., span_ids: _Optional[_Iterable[str]] = ..., level: _Optional[str] = ..., dry_run: _Optional[bool] = ...) -> None: ...

class FindingDismissed(_message.Message):
    __slots__ = ("id", "author")
    ID_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    id: str
    author: str
    def __init__(self, id: _Optional[str] = ..., author: _Optional[str] = ...) -> None: ...

class SteerReceived(_message.Message):
    __slots__ = ("note", "author", "agent", "interrupt")
    NOTE_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    INTERRUPT_FIELD_NUMBER: _ClassVar[int]
    note: str
    author: str
    agent: str
    interrupt: bool
    def __init__(self, note: _Optional[str] = ..., author: _Optional[str] = ..., agent: _Optional[str] = ..., interrupt: _Optional[bool] = ...) -> None: ...

class GuidanceRead(_message.Message):
    __slots__ = ("agent", "span_id")
    AGENT_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    agent: str
    span_id: str
    def __init__(self, agent: _Optional[str] = ..., span_id: _Optional[str] = ...) -> None: ...

class ApprovalRequested(_message.Message):
    __slots__ = ("id", "kind", "prompt", "tool", "arguments", "agent", "task_id", "span_id", "expires_unix_nano")
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    PROMPT_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    AGENT_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    id: str
    kind: str
    prompt: str
    tool: str
    arguments: str
    agent: str
    task_id: str
    span_id: str
    expires_unix_nano: int
    def __init__(self, id: _Optional[str] = ..., kind: _Optional[str] = ..., prompt: _Optional[str] = ..., tool: _Optional[str] = ..., arguments: _Optional[str] = ..., agent: _Optional[str] = ..., task_id: _Optional[str] = ..., span_id: _Optional[str] = ..., expires_unix_nano: _Optional[int] = ...) -> None: ...

class ApprovalResolved(_message.Message):
    __slots__ = ("id", "decision", "author", "note", "arguments", "answer")
    ID_FIELD_NUMBER: _ClassVar[int]
    DECISION_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    NOTE_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    id: str
    decision: str
    author: str
    note: str
    arguments: str
    answer: str
    def __init__(self, id: _Optional[str] = ..., decision: _Optional[str] = ..., author: _Optional[str] = ..., note: _Optional[str] = ..., arguments: _Optional[str] = ..., answer: _Optional[str] = ...) -> None: ...

class ToolStarted(_message.Message):
    __slots__ = ("call_id", "tool", "arguments", "task_id", "idempotent")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    TOOL_FIELD_NUMBER: _ClassVar[int]
    ARGUMENTS_FIELD_NUMBER: _ClassVar[int]
    TASK_ID_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENT_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    tool: str
    arguments: str
    task_id: str
    idempotent: bool
    def __init__(self, call_id: _Optional[str] = ..., tool: _Optional[str] = ..., arguments: _Optional[str] = ..., task_id: _Optional[str] = ..., idempotent: _Optional[bool] = ...) -> None: ...

class ToolFinished(_message.Message):
    __slots__ = ("call_id", "lost")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    lost: bool
    def __init__(self, call_id: _Optional[str] = ..., lost: _Optional[bool] = ...) -> None: ...

class UsageRecorded(_message.Message):
    __slots__ = ("model", "input_tokens", "output_tokens", "cost_usd")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    INPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_TOKENS_FIELD_NUMBER: _ClassVar[int]
    COST_USD_FIELD_NUMBER: _ClassVar[int]
    model: str
    input_tokens: int
    output_tokens: int
    cost_usd: float
    def __init__(self, model: _Optional[str] = ..., input_tokens: _Optional[int] = ..., output_tokens: _Optional[int] = ..., cost_usd: _Optional[float] = ...) -> None: ...

class BudgetRaised(_message.Message):
    __slots__ = ("budget",)
    class BudgetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    BUDGET_FIELD_NUMBER: _ClassVar[int]
    budget: _containers.ScalarMap[str, float]
    def __init__(self, budget: _Optional[_Mapping[str, float]] = ...) -> None: ...

class ScoreRecorded(_message.Message):
    __slots__ = ("name", "value", "comment")
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    COMMENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    value: float
    comment: str
    def __init__(self, name: _Optional[str] = ..., value: _Optional[float] = ..., comment: _Optional[str] = ...) -> None: ...
