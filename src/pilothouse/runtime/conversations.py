"""The earlier turns of each session that a runner has served."""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING

import orjson

from pilothouse.model.session import Turn

if TYPE_CHECKING:
    import sqlite3

MAX_TURNS = 50


class Conversations:
    """Kept in a private temporary database, so that memory does not grow with finished runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def history(self, session_id: str) -> list[Turn]:
        """The latest turns, oldest first."""
        query = "SELECT turn FROM turns WHERE session = ? ORDER BY rowid DESC"
        with self._lock:
            if self._db is None:
                return []
            rows = self._db.execute(f"{query} LIMIT {MAX_TURNS}", (session_id,)).fetchall()
        return [Turn(**orjson.loads(turn)) for (turn,) in reversed(rows)]

    def add(self, session_id: str, turn: Turn) -> None:
        with self._lock:
            if self._db is None:
                import sqlite3

                self._db = sqlite3.connect("", isolation_level=None, check_same_thread=False)
                weakref.finalize(self, self._db.close)
                self._db.executescript(
                    "PRAGMA journal_mode = OFF;"
                    "CREATE TABLE turns (session, turn);"
                    "CREATE INDEX by_session ON turns (session);"
                )
            self._db.execute("INSERT INTO turns VALUES (?, ?)", (session_id, orjson.dumps(turn)))
