"""Four routes for the simplest of clients: start a run, poll it, answer it, read its results.

Without a `session_id`, they mean the run that the caller launched last.
"""

import re
import time
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Response
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from pydantic import Field
from sqlalchemy import Connection, Row

from pilothouse.model.control import ApprovalKind
from pilothouse.model.errors import UsageError
from pilothouse.model.spans import Attr, SpanKind
from pilothouse.model.text import to_text
from pilothouse.otlp.values import as_dict
from pilothouse.server.identity import Author
from pilothouse.server.messages import AnswerRequest
from pilothouse.server.routes.approvals import answer_approval
from pilothouse.server.routes.launches import Key
from pilothouse.server.services import Server
from pilothouse.store import schema
from pilothouse.store.errors import Conflict
from pilothouse.store.queries import blocks, controls, launches, runs, sessions, spans
from pilothouse.store.queries.controls import ApprovalState
from pilothouse.views import stream
from pilothouse.views.controls import ApprovalView, approval_view
from pilothouse.views.shape import Shape
from pilothouse.views.stream import AgentMessage, StreamStatus, Turn
from pilothouse.workers.order import Fields, Name, Order, SessionId, Words

router = APIRouter(tags=["Agent stream"])

_YES, _NO = re.compile(r"y(es)?[.!]*", re.IGNORECASE), re.compile(r"no?[.!]*", re.IGNORECASE)


class Prompt(Fields):
    prompt: Words = Field(min_length=1)
    session_id: SessionId = ""


class Feedback(Fields):
    agent: Name = Field(min_length=1)
    feedback: str = Field(min_length=1)
    session_id: SessionId = ""


class Said(Shape):
    message: str


class _Latest:
    """A session's latest run. It is false if there is none."""

    def __init__(self, db: Connection, author: str, session_id: str) -> None:
        self._db = db
        session = (
            sessions.get(db, session_id) if session_id else launches.latest_session(db, author)
        )
        self.found = runs.latest(db, session.key, 1) if session else []
        if session and self.found:
            self._session: Row[Any] = session
            self.run = self.found[0]

    def __bool__(self) -> bool:
        return bool(self.found)

    def turns(self) -> list[Turn]:
        table = schema.spans
        query = spans.of_session(
            self._session.key, *(table.c[name] for name in Turn._fields)
        ).where(table.c.kind == SpanKind.AGENT.value, table.c.start_ns >= self.run.started_ns)
        return sorted(map(Turn._make, self._db.execute(query)))

    def requests(self) -> list[ApprovalView]:
        pending = ApprovalState.PENDING
        rows, _ = controls.page_of_approvals(self._db, pending, self._session.id, 1000, None)
        return [view for view in map(approval_view, rows) if view.run_id == self.run.id]


@router.post("/run_agent_stream")
async def run_agent_stream(
    server: Server, author: Author, body: Prompt, reply: Response, key: Key = ""
) -> Said:
    """Launches on the server's first `--agent`. The `Location` header names the session."""
    order = Order(prompt=body.prompt, session_id=body.session_id)
    run = await server.launches.launch(order, author, key, hosted_only=True)
    reply.headers["Location"] = f"api/v1/sessions/{quote(run.session_id, safe='')}"
    return Said(message="Agent stream started")


@router.get("/agent_status")
def agent_status(server: Server, author: Author, session_id: str = "") -> StreamStatus:
    with server.store.snapshot() as db:
        latest = _Latest(db, author, session_id)
        if not (latest and latest.run.claimed_ns):
            return StreamStatus()
        asker = next((request.agent for request in latest.requests()), None)
        return stream.stream_status(latest.turns(), asker, time.time_ns())


@router.get("/last_task_results")
def last_task_results(server: Server, author: Author, session_id: str = "") -> list[AgentMessage]:
    """What each agent has said so far, oldest first."""
    with server.store.snapshot() as db:
        if not (latest := _Latest(db, author, session_id)):
            return []
        turns = latest.turns()
        outputs = {
            number: to_text(as_dict(Span.FromString(raw).attributes).get(Attr.OUTPUT))
            for number, (_, raw) in blocks.fetch(db, [t.record for t in turns if t.end_ns])
        }
    return stream.stream_messages(turns, outputs)


@router.post("/resolve_feedback")
async def resolve_feedback(server: Server, author: Author, body: Feedback) -> Said:
    """A bare "no" refuses. Any other text answers a question; an approval takes only yes or no."""

    def find(db: Connection) -> ApprovalView:
        latest = _Latest(db, author, body.session_id)
        requests, wanted = latest.requests() if latest else [], stream.agent_id(body.agent)
        for request in requests:
            # A graph's interrupt is asked by the graph, for the node that ran last.
            shown = stream.stream_status(latest.turns(), request.agent, 0)
            if wanted in map(stream.agent_id, (request.agent, shown.current_agent)):
                return request
        others = f" {requests[0].agent} has." if requests else ""
        raise Conflict(f"{body.agent} has not asked for feedback.{others}")

    request, text = await server.store.read(find), body.feedback
    if _NO.fullmatch(text):
        answer = AnswerRequest(decision="reject")
    elif request.kind is ApprovalKind.QUESTION:
        answer = AnswerRequest(decision="approve", answer=text)
    elif _YES.fullmatch(text):
        answer = AnswerRequest(decision="approve")
    else:
        raise UsageError(f"{request.agent} waits for a yes or a no: {request.prompt}")
    await answer_approval(server, author, request.id, answer)
    return Said(message=f"Feedback resolved for {body.agent}")
