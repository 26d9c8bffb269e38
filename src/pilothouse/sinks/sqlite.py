"""A journal in a SQLite file, which several processes can share."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any
lazy import sqlite3

from pilothouse.model.errors import JournalError
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.journal import Journal, StrPath, must_sync

if TYPE_CHECKING:
    from filelock import BaseFileLock

_VERSION = 1
_SCHEMA = f"""
PRAGMA page_size = 2048;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    position INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, session_id TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS events (
    run_id TEXT NOT NULL, sequence INTEGER NOT NULL, kind TEXT, event BLOB NOT NULL,
    PRIMARY KEY (run_id, sequence)
) WITHOUT ROWID;
PRAGMA user_version = {_VERSION};
COMMIT;
"""


class SQLitePersistenceSink(Journal):
    """Commits each event as it happens, so killing the process loses none."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(path, sqlite3.Error)
        self._sqlite = sqlite3
        self._db: sqlite3.Connection | None = None
        self._claims: dict[str, BaseFileLock] = {}

    def claim(self, run_id: str) -> None:
        with self._mutex, self._explained("write"):
            self._connect()
            suffix = f".{run_id.encode().hex()[:64]}.lock"
            self._claims[run_id] = self._lock(suffix, f"Run {run_id} is still going.")

    def release(self, run_id: str) -> None:
        with self._mutex:
            if lock := self._claims.pop(run_id, None):
                lock.release()
                Path(lock.lock_file).unlink(missing_ok=True)

    def write(self, event: Event) -> None:
        self.write_all([event])

    def write_all(self, events: Sequence[Event]) -> None:
        first, sync = events[0], any(map(must_sync, events))
        rows = [
            (event.run_id, event.sequence, event.WhichOneof("payload"), event.SerializeToString())
            for event in events
        ]
        with self._mutex, self._explained("write"):
            db = self._connect()
            if not first.sequence:
                run = (first.run_id, first.session_id)
                db.execute("INSERT OR IGNORE INTO runs (run_id, session_id) VALUES (?, ?)", run)
            if sync:
                db.execute("PRAGMA synchronous = FULL")
            with db:
                if len(rows) > 1:
                    db.execute("BEGIN IMMEDIATE")
                db.executemany("INSERT INTO events VALUES (?, ?, ?, ?)", rows)
            if sync:
                db.execute("PRAGMA synchronous = NORMAL")

    def runs(self, session_id: str | None = None) -> list[str]:
        query = "SELECT run_id, event FROM runs JOIN events USING (run_id) WHERE sequence = 0"
        return [
            run_id
            for run_id, first in self._select(f"{query} ORDER BY position")
            if session_id is None or Event.FromString(first).session_id == session_id
        ]

    def read(self, run_id: str) -> list[Event]:
        rows = self._select("SELECT event FROM events WHERE run_id = ? ORDER BY sequence", run_id)
        return [Event.FromString(data) for (data,) in rows]

    async def close(self) -> None:
        with self._mutex:
            if self._db:
                self._db.close()
                self._db = None

    def _connect(self) -> sqlite3.Connection:
        if self._db is None:
            # Closing any descriptor of an open database would drop this process's locks on it.
            if not self.path.exists():
                self._touch()
            db = self._sqlite.connect(self.path, isolation_level=None, check_same_thread=False)
            if db.execute("PRAGMA user_version").fetchone()[0] > _VERSION:
                db.close()
                raise JournalError(f"The journal {self.path} is from a newer Pilothouse. Upgrade.")
            db.executescript(_SCHEMA)
            self._db = db
        return self._db

    def _select(self, query: str, *parameters: str) -> list[Any]:
        with (
            self._explained("read"),
            closing(self._sqlite.connect(f"{self.path.as_uri()}?mode=ro", uri=True)) as db,
        ):
            return db.execute(query, parameters).fetchall()


def replay_from_sqlite(path: StrPath, run_id: str | None = None) -> list[Event]:
    """The events in a file, run by run, or one run's."""
    journal = SQLitePersistenceSink(path)
    return [
        event for run in ([run_id] if run_id else journal.runs()) for event in journal.read(run)
    ]
