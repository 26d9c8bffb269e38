"""Watch your agents live, catch them drifting, steer them back."""

from pilothouse.adapters.callable import CallableAdapter
from pilothouse.adapters.clients import instrument
from pilothouse.api import observe, run, watch, wrap
from pilothouse.client import Client, ClientConfig, ConsoleSink, GRPCSink
from pilothouse.model.control import ControlKind, ControlMessage, ControlState
from pilothouse.model.drift import DriftKind, Finding, Level, Severity
from pilothouse.model.errors import (
    InvalidPlan,
    JournalError,
    NoAnswer,
    PilothouseError,
    RunStopped,
    StopCause,
    ToolRejected,
    UsageError,
)
from pilothouse.model.plan import Goal, Plan, Task, TaskEdge, TaskStatus
from pilothouse.model.prices import Price
from pilothouse.model.session import Session
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.runtime.channel import ControlChannel
from pilothouse.runtime.gated import agent, ask_human, ask_human_sync, model_call, tool
from pilothouse.runtime.judges import LLMJudge
from pilothouse.runtime.llm_planners import LLMGoalDeriver, LLMPlanner
from pilothouse.runtime.planners import LiteralGoalDeriver, PassthroughPlanner, StaticPlanner
from pilothouse.runtime.policy import Budget, Request
from pilothouse.runtime.protocols import (
    AgentAdapter,
    ExecutionOutcome,
    Executor,
    GoalDeriver,
    InvocationResult,
    Planner,
)
from pilothouse.runtime.runner import Runner
from pilothouse.runtime.scheduler import ParallelDAGExecutor, SequentialExecutor
from pilothouse.runtime.steerer import DefaultSteerer, Steerer
from pilothouse.sinks import (
    EventSink,
    InMemorySink,
    JSONLPersistenceSink,
    LoggingSink,
    SQLitePersistenceSink,
)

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
    "ToolRejected",
    "UsageError",
    "agent",
    "ask_human",
    "ask_human_sync",
    "instrument",
    "model_call",
    "observe",
    "run",
    "tool",
    "watch",
    "wrap",
]
