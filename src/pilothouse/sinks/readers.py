"""Reading a journal without knowing which kind it is."""

from pathlib import Path

from pilothouse.sinks.journal import Journal, StrPath
from pilothouse.sinks.jsonl import JSONLPersistenceSink
from pilothouse.sinks.sqlite import SQLitePersistenceSink


def open_journal(path: StrPath) -> Journal:
    """A SQLite journal if the name ends in .db, .sqlite or .sqlite3, otherwise a JSONL one."""
    sqlite = Path(path).suffix.lower() in (".db", ".sqlite", ".sqlite3")
    return SQLitePersistenceSink(path) if sqlite else JSONLPersistenceSink(path)


def list_runs(path: StrPath) -> list[str]:
    """The ids of the runs in a journal, in the order that they started."""
    return open_journal(path).runs()
