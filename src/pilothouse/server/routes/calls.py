"""A session's calls: as a flow, a log, a graph and a sequence."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import PlainTextResponse

from pilothouse.server.flows import read_flow, read_log
from pilothouse.server.routes.parameters import SESSION, Offset
from pilothouse.server.services import Server
from pilothouse.store.queries import calls, sessions
from pilothouse.views.flow.shapes import Flow
from pilothouse.views.graph import CallGraph, call_graph
from pilothouse.views.sequence import CallSequence, call_sequence
from pilothouse.views.session_log import SessionLog

router = APIRouter(tags=["Sessions"])


@router.get(
    "/api/v1/flows/{session_id:id}",
    response_model=Flow,
    responses={200: {"content": {"text/plain": {}}}},
)
def get_flow(
    server: Server,
    session_id: str,
    format: Annotated[
        Literal["json", "mermaid"], Query(description="mermaid gives the diagram alone, as text.")
    ] = "json",
) -> Flow | Response:
    """The session's tool calls as a Mermaid state diagram."""
    with server.store.snapshot() as db:
        flow = read_flow(db, sessions.get(db, session_id))
    return PlainTextResponse(flow.diagram) if format == "mermaid" else flow


@router.get(f"{SESSION}/log")
def get_log(server: Server, session_id: str) -> SessionLog:
    """Every finished tool call, with its arguments and its result."""
    with server.store.snapshot() as db:
        return read_log(db, sessions.get(db, session_id))


@router.get(f"{SESSION}/graph")
def get_graph(server: Server, session_id: str) -> CallGraph:
    """Who called whom, how often and for how long."""
    with server.store.snapshot() as db:
        key = sessions.get(db, session_id).key
        return call_graph(calls.crossings(db, key), calls.sums(db, key))


@router.get(f"{SESSION}/sequence")
def get_sequence(
    server: Server,
    session_id: str,
    tools: Annotated[bool, Query(description="Also list tool calls.")] = True,
    offset: Offset = 0,
    limit: Annotated[int, Query(ge=1, le=5000)] = 500,
) -> CallSequence:
    """A stretch of the calls between agents, in order."""
    with server.store.snapshot() as db:
        key = sessions.get(db, session_id).key
        crossings, used = calls.crossings(db, key), calls.tools(db, key) if tools else ()
    return call_sequence(crossings, used, offset, limit)
