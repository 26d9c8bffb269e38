"""What people say of sessions and findings, and the profiles that are learned from it."""

import asyncio
from functools import partial
from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from pilothouse.drift import Profile
from pilothouse.ingest import findings, profiles
from pilothouse.server.identity import Author
from pilothouse.server.routes.parameters import SESSION, Limit, Offset
from pilothouse.server.services import Server, Services
from pilothouse.store.errors import NotFound
from pilothouse.store.queries import drift, sessions
from pilothouse.views.findings import FindingView, finding_views
from pilothouse.views.shape import Page, Shape, page_of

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


@router.get(f"{SESSION}/findings")
def list_findings(
    server: Server, session_id: str, limit: Limit = 200, cursor: Offset = 0
) -> Page[FindingView]:
    """Those of its runs and those of the server, oldest first."""
    with server.store.snapshot() as db:
        return page_of(_findings(server, db, session_id), limit, cursor)


@router.post(SESSION + "/findings/{finding_id:id}/dismiss", status_code=204)
async def dismiss_finding(server: Server, author: Author, session_id: str, finding_id: str) -> None:
    """Call a finding a false alarm. A live run stops acting on it, and goes on if it had paused."""
    found = await server.store.read(partial(_findings, server, session_id=session_id))
    finding = next((finding for finding in found if finding.id == finding_id), None)
    if finding is None:
        raise NotFound(f"This session has no finding {finding_id!r}.")
    await server.store.write(
        lambda write: findings.dismiss(write, session_id, finding, author, server.intake.masker),
        urgent=True,
    )


def _findings(server: Services, db: Connection, session_id: str) -> list[FindingView]:
    return finding_views(server.reads.stories.events(db, sessions.get(db, session_id)))


@router.get("/api/v1/profiles")
def list_profiles(server: Server, limit: Limit = 200, cursor: Offset = 0) -> Page[AgentProfile]:
    with server.store.snapshot() as db:
        known = drift.all_profiles(db)
    return page_of([AgentProfile(agent=a, profile=known[a]) for a in known], limit, cursor)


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
