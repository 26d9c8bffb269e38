"""A subagent's transcript: the only place where the CLI gives its replies' final usage.

Waiting for it adds up to 0.1 s to each of a subagent's calls.
"""

import asyncio
from pathlib import Path
from typing import Any

import orjson

#: The CLI writes ten times a second.
_POLL_SECONDS = 0.01


class Transcript:
    def __init__(self, session_transcript: str, agent_id: str) -> None:
        folder = Path(session_transcript).with_suffix("") / "subagents"
        self._path = folder / f"agent-{agent_id}.jsonl"
        self._offset = 0
        self._finished: dict[str | None, dict[str, Any]] = {}

    async def finished(self, message_id: str | None) -> dict[str, Any]:
        """Wait for a reply's last entry."""
        while True:
            for entry in self._new_entries():
                message = entry.get("message") or {}
                if message.get("stop_reason"):
                    self._finished[message.get("id")] = message
            if message_id in self._finished:
                return self._finished.pop(message_id)
            await asyncio.sleep(_POLL_SECONDS)

    def _new_entries(self) -> list[dict[str, Any]]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                whole_lines = file.read().rpartition(b"\n")[0]
            self._offset += len(whole_lines)
            return [orjson.loads(line) for line in whole_lines.splitlines() if line]
        except OSError, ValueError:  # not written yet, or never: the caller has a deadline
            return []
