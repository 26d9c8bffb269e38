from . import drift, sinks, testing
from .adapters.callable import CallableAdapter
from .adapters.clients import instrument
from .api import observe, run, watch, wrap
from .client import Client, ClientConfig, ConsoleSink, GRPCSink
from .model.control import ControlKind, ControlMessage, ControlState
from .model.drift import DriftKind, Finding, Level, Severity
from .model.errors import (
    InvalidPlan,
    JournalError,
    NoAnswer,
    PilothouseError,
    RunStopped,
    StopCause,
    ToolRejected,
    UsageError,
)
from .model.plan import Goal, Plan, Task, TaskEdge, TaskStatus
from .model.prices import Price
from .model.session import Session
from .model.v1.events_pb2 import Event
from .runtime.execution.scheduler import ParallelDAGExecutor, SequentialExecutor
from .runtime.gated import agent, ask_human, ask_human_sync, model_call, tool
from .runtime.planning.llm_planners import LLMGoalDeriver, LLMPlanner
from .runtime.planning.planners import LiteralGoalDeriver, PassthroughPlanner, StaticPlanner
from .runtime.policy import Budget, Request
from .runtime.protocols import (
    AgentAdapter,
    ExecutionOutcome,
    Executor,
    GoalDeriver,
    InvocationResult,
    Planner,
)
from .runtime.runner import Runner
from .runtime.steering.channel import ControlChannel
from .runtime.steering.judges import LLMJudge
from .runtime.steering.steerer import DefaultSteerer, Steerer
from .sinks import (
    EventSink,
    InMemorySink,
    JSONLPersistenceSink,
    LoggingSink,
    SQLitePersistenceSink,
)
from .workers.temporal.executor import TemporalExecutor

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
