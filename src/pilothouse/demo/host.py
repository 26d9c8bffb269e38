"""Runs the team beside the server, connected over the agent socket like any other agent."""

import asyncio
import threading

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel

import pilothouse
from pilothouse.demo import team, tools
from pilothouse.model.ids import new_id

MAX_RUNS = 20


class Started(BaseModel):
    session_id: str


class Demo:
    def __init__(self, speed: float) -> None:
        self._speed = speed
        self._runner = team.build_runner()
        self._slots = threading.Semaphore(MAX_RUNS)
        self.router = APIRouter()
        self.router.post("/api/v1/demo/start")(self.start)

    def connect(self, url: str) -> None:
        # With no spool, it leaves nothing for a later server on this port, and takes nothing.
        pilothouse.observe(self._runner, config=pilothouse.ClientConfig(url, spool_limit=0))

    def start(self) -> Started:
        """Run the team again, in a new session."""
        if not self._slots.acquire(blocking=False):
            raise HTTPException(409, f"{MAX_RUNS} demo runs are still going. Cancel one first.")
        session_id = f"demo-{new_id()[:8]}"
        threading.Thread(target=self._run, args=(session_id,), daemon=True).start()
        return Started(session_id=session_id)

    def _run(self, session_id: str) -> None:
        tools.speed.set(self._speed)
        try:
            labels = {"model": "scripted"}
            asyncio.run(self._runner.run(team.REQUEST, session_id=session_id, labels=labels))
        finally:
            self._slots.release()
