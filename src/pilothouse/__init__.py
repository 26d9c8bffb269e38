"""Watch your agents live, catch them drifting, steer them back.

Each name is loaded on first use, so that a command, or a program that only sends spans, does not
pay for the runtime.
"""

lazy from . import drift, sinks, testing
lazy from .adapters.callable import CallableAdapter
lazy from .adapters.clients import instrument
lazy from .api import observe, run, watch, wrap
lazy from .client import Client, ClientConfig, ConsoleSink, GRPCSink
lazy from .model.control import ControlKind, ControlMessage, ControlState
lazy from .model.drift import DriftKind, Finding, Level, Severity
lazy from .model.errors import (
    InvalidPlan,
    JournalError,
    NoAnswer,
    PilothouseError,
    RunStopped,
    StopCause,
    ToolRejected,
    UsageError,
)
lazy from .model.plan import Goal, Plan, Task, TaskEdge, TaskStatus
lazy from .model.prices import Price
lazy from .model.session import Session
lazy from .model.v1.events_pb2 import Event
lazy from .runtime.execution.scheduler import ParallelDAGExecutor, SequentialExecutor
lazy from .runtime.gated import agent, ask_human, ask_human_sync, model_call, tool
lazy from .runtime.planning.llm_planners import LLMGoalDeriver, LLMPlanner
lazy from .runtime.planning.planners import LiteralGoalDeriver, PassthroughPlanner, StaticPlanner
lazy from .runtime.policy import Budget, Request
lazy from .runtime.protocols import (
    AgentAdapter,
    ExecutionOutcome,
    Executor,
    GoalDeriver,
    InvocationResult,
    Planner,
)
lazy from .runtime.runner import Runner
lazy from .runtime.steering.channel import ControlChannel
lazy from .runtime.steering.judges import LLMJudge
lazy from .runtime.steering.steerer import DefaultSteerer, Steerer
lazy from .sinks import (
    EventSink,
    InMemorySink,
    JSONLPersistenceSink,
    LoggingSink,
    SQLitePersistenceSink,
)
lazy from .workers.temporal.executor import TemporalExecutor

__all__ = [
    "AgentAdapter",
    "Budget",
    "CallableAdapter",
    "Client",
    "ClientConfig",
    "ConsoleSink",
    "ControlChannel",
    "ControlKind",
    "ControlMessage",
    "ControlState",
    "DefaultSteerer",
    "DriftKind",
    "Event",
    "EventSink",
    "ExecutionOutcome",
    "Executor",
    "Finding",
    "GRPCSink",
    "Goal",
    "GoalDeriver",
    "InMemorySink",
    "InvalidPlan",
    "InvocationResult",
    "JSONLPersistenceSink",
    "JournalError",
    "LLMGoalDeriver",
    "LLMJudge",
    "LLMPlanner",
    "Level",
    "LiteralGoalDeriver",
    "LoggingSink",
    "NoAnswer",
    "ParallelDAGExecutor",
    "PassthroughPlanner",
    "PilothouseError",
    "Plan",
    "Planner",
    "Price",
    "Request",
    "RunStopped",
    "Runner",
    "SQLitePersistenceSink",
    "SequentialExecutor",
    "Session",
    "Severity",
    "StaticPlanner",
    "Steerer",
    "StopCause",
    "Task",
    "TaskEdge",
    "TaskStatus",
    "TemporalExecutor",
    "ToolRejected",
    "UsageError",
    "agent",
    "ask_human",
    "ask_human_sync",
    "drift",
    "instrument",
    "model_call",
    "observe",
    "run",
    "sinks",
    "testing",
    "tool",
    "watch",
    "wrap",
]
