"""The server's own figures."""

import asyncio

from fastapi import APIRouter, Request, Response
lazy from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, exposition

from pilothouse.server.identity import Author
from pilothouse.server.messages import ServerInfo, Stats
from pilothouse.server.services import Server
from pilothouse.store import counters
from pilothouse.store.queries import sessions

router = APIRouter(tags=["Server"])


@router.get("/api/v1/stats")
def stats(server: Server) -> Stats:
    with server.store.snapshot() as db:
        session_count, span_count = sessions.count(db)
        unheard = counters.read(db)[counters.Counter.RECORDS] - server.store.writer.records
    # Another replica may have stored records that this one has not heard of yet.
    backlog = server.intake.backlog() + max(unheard, 0)
    return Stats(sessions=session_count, spans=span_count, backlog=backlog)


@router.get("/api/v1/server")
async def server_info(request: Request, server: Server, user: Author) -> ServerInfo:
    # A client that has moved to another replica has told both its total.
    dropped = dict(sorted(await server.notices.gather("dropped")))
    return ServerInfo(
        version=request.app.version,
        database=server.store.database.name,
        storage_bytes=await asyncio.to_thread(server.store.used_bytes),
        demo=bool(server.settings.demo),
        dropped=sum(dropped.values()),
        user=user,
    )


@router.get("/metrics", response_class=Response)
def metrics(server: Server) -> Response:
    """In Prometheus's text format."""
    registry, totals, counts = CollectorRegistry(), stats(server), server.intake.counts
    ProcessCollector(registry=registry)
    for name, meaning, value in (
        ("sessions", "Stored sessions.", totals.sessions),
        ("spans", "Stored spans.", totals.spans),
        ("storage_bytes", "The database and search index.", server.store.used_bytes()),
        ("agents", "Connected agent processes.", len(server.agents)),
        ("viewers", "Open live sockets.", len(server.live.viewers)),
    ):
        Gauge(f"pilothouse_{name}", meaning, registry=registry).set(value)
    for name, meaning, value in (
        ("spans_accepted", "Spans acknowledged, repeats included.", counts["accepted"]),
        ("spans_rejected", "Spans that could not be read.", counts["rejected"]),
        ("requests_refused", "Requests told to try again later.", counts["refused"]),
        ("records_dropped", "Records that clients dropped.", sum(server.agents.dropped.values())),
    ):
        Counter(f"pilothouse_{name}", meaning, registry=registry).inc(value)
    backlog = Gauge("pilothouse_backlog", "Records still to read.", ["follower"], registry=registry)
    for following in server.upkeep.followers:
        backlog.labels(following.name).set(following.backlog)
    lines = exposition.generate_latest(registry).splitlines(keepends=True)
    # The counters are made for this reply, so their creation times would mislead.
    body = b"".join(line for line in lines if b"_created" not in line)
    return Response(body, media_type=exposition.CONTENT_TYPE_LATEST)
