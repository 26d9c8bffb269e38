"""The earlier turns of each session that a runner has served."""

import threading
import weakref
lazy import sqlite3

import orjson

from pilothouse.model.session import Turn

MAX_TURNS = 50
#: Turns are written together, once they hold this many characters. Each counts for a little more.
_BATCH, _ROW = 128 * 1024, 2048


class Conversations:
    """Kept in a private temporary database, so that memory does not grow with finished runs."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None
        self._unwritten: list[tuple[str, Turn]] = []
        self._size = 0

    def history(self, session_id: str) -> list[Turn]:
        """The latest turns, oldest first."""
        query = "SELECT turn FROM turns WHERE session = ? ORDER BY rowid DESC"
        with self._lock:
            rows = self._db.execute(f"{query} LIMIT {MAX_TURNS}", (session_id,)) if self._db else ()
            turns = [Turn(**orjson.loads(turn)) for (turn,) in rows][::-1]
            turns += [turn for session, turn in self._unwritten if session == session_id]
        return turns[-MAX_TURNS:]

    def add(self, session_id: str, turn: Turn) -> None:
        with self._lock:
            self._unwritten.append((session_id, turn))
            self._size += len(turn.input) + len(turn.output) + len(turn.transcript) + _ROW
            if self._size >= _BATCH:
                rows = [(session, orjson.dumps(turn)) for session, turn in self._unwritten]
                with (db := self._db or self._open()):
                    db.executemany("INSERT INTO turns VALUES (?, ?)", rows)
                self._unwritten, self._size = [], 0

    def _open(self) -> sqlite3.Connection:
        self._db = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._db.close)
        self._db.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE turns (session, turn);"
            "CREATE INDEX by_session ON turns (session);"
        )
        return self._db
