"""Event sinks and journals, with their readers."""

from pilothouse.model.reducer import replay
from pilothouse.sinks.base import EventSink
from pilothouse.sinks.jsonl import JSONLPersistenceSink, replay_from_jsonl
from pilothouse.sinks.log import LoggingSink
from pilothouse.sinks.memory import InMemorySink
from pilothouse.sinks.readers import list_runs
from pilothouse.sinks.sqlite import SQLitePersistenceSink, replay_from_sqlite

__all__ = [
    "EventSink",
    "InMemorySink",
    "JSONLPersistenceSink",
    "LoggingSink",
    "SQLitePersistenceSink",
    "list_runs",
    "replay",
    "replay_from_jsonl",
    "replay_from_sqlite",
]
