"""Runs the team beside the server, connected over the agent socket like any other agent."""

import asyncio
import threading

import pilothouse
from pilothouse.demo import team, tools
from pilothouse.model.ids import new_id
from pilothouse.store.errors import Conflict

MAX_RUNS = 20


class Demo:
    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._runner = team.build_runner()
        self._slots = threading.Semaphore(MAX_RUNS)

    def connect(self, url: str) -> None:
        # With no spool, it leaves nothing for a later server on this port, and takes nothing.
        pilothouse.observe(self._runner, config=pilothouse.ClientConfig(url, spool_limit=0))

    def start(self) -> str:
        """Run the team in a new session, and give its id."""
        if not self._slots.acquire(blocking=False):
            raise Conflict(f"{MAX_RUNS} demo runs are still going. Cancel one first.")
        session_id = f"demo-{new_id()[:8]}"
        threading.Thread(target=self._run, args=(session_id,), daemon=True).start()
        return session_id

    def _run(self, session_id: str) -> None:
        tools.speed.set(self._speed)
        try:
            labels = {"model": "scripted"}
            asyncio.run(self._runner.run(team.REQUEST, session_id=session_id, labels=labels))
        finally:
            self._slots.release()
