"""What people say of sessions and findings, and the profiles that are learned from it."""

import asyncio
from functools import partial
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from pilothouse.drift import Profile
from pilothouse.ingest import findings, profiles
from pilothouse.ingest.controls import seal, send
from pilothouse.model.control import ControlKind, ControlMessage
from pilothouse.server.identity import Author
from pilothouse.server.routes.parameters import SESSION
from pilothouse.server.services import Server
from pilothouse.store import drift, runs, sessions
from pilothouse.store.writer import Write
from pilothouse.views.shape import Page, Shape

router = APIRouter(tags=["Drift"])

_PROFILE = "/api/v1/profiles/{agent:id}"


class MarkRequest(BaseModel):
    mark: Literal["good", "bad"] | None


class Review(Shape):
    mark: Literal["good", "bad"] | None
    #: Who gave the mark.
    author: str


class CalibrateRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    false_alarm_rate: float = Field(default=0.05, gt=0, lt=1)
    marked_only: bool = Field(default=False, description="Use only sessions marked good.")


class AgentProfile(Shape):
    agent: str
    profile: Profile


@router.get(f"{SESSION}/mark")
def get_mark(server: Server, session_id: str) -> Review:
    with server.store.snapshot() as db:
        row = drift.mark_of(db, sessions.get(db, session_id).key)
    return Review(mark=row.mark, author=row.author) if row else Review(mark=None, author="")


@router.put(f"{SESSION}/mark")
async def set_mark(server: Server, author: Author, session_id: str, body: MarkRequest) -> Review:
    """Calibration trusts a mark over the session's status. Null takes it away."""
    job = partial(findings.mark, session_id=session_id, verdict=body.mark, author=author)
    await server.store.write(job, urgent=True)
    return Review(mark=body.mark, author=author if body.mark else "")


@router.post(SESSION + "/findings/{finding_id:id}/dismiss", status_code=204)
async def dismiss_finding(server: Server, author: Author, session_id: str, finding_id: str) -> None:
    """Call a finding a false alarm. A live run stops acting on it, and goes on if it had paused."""
    run_id = await server.store.read(partial(_run_of, session_id=session_id, finding_id=finding_id))

    def job(write: Write) -> None:
        first = findings.dismiss(write, session_id, finding_id, author, of_run=bool(run_id))
        run = runs.find(write.db, run_id)
        if first and run and run.claimed_ns:
            message = ControlMessage(
                ControlKind.DISMISS, finding_id=finding_id, run_id=run_id, author=author
            )
            send(write, session_id=session_id, control=seal(message, server.intake.masker))

    await server.store.write(job, urgent=True)
    server.agents.wake()


def _run_of(db: Connection, session_id: str, finding_id: str) -> str:
    events = runs.all_events(db, sessions.get(db, session_id).key)
    return next((event.run_id for event in events if event.drift_detected.id == finding_id), "")


@router.get("/api/v1/profiles")
def list_profiles(server: Server) -> Page[AgentProfile]:
    with server.store.snapshot() as db:
        known = drift.all_profiles(db)
    return Page(items=[AgentProfile(agent=agent, profile=known[agent]) for agent in known])


@router.post(_PROFILE)
async def calibrate(server: Server, agent: str, body: CalibrateRequest) -> AgentProfile:
    """Learn a profile from the stored sessions, and use it from now on. A 409 means too few."""
    profile = await asyncio.to_thread(
        profiles.learn, server.store, agent, body.false_alarm_rate, marked_only=body.marked_only
    )
    await server.store.write(partial(profiles.save, agent=agent, profile=profile))
    return AgentProfile(agent=agent, profile=profile)


@router.delete(_PROFILE, status_code=204)
async def forget_profile(server: Server, agent: str) -> None:
    await server.store.write(partial(profiles.forget, agent=agent))
