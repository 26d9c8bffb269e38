"""The web application."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI
from starlette.types import Lifespan

from pilothouse.relay.asgi import RelayRoutes
from pilothouse.server import problems
from pilothouse.server.access.checkpoint import Checkpoint
from pilothouse.server.console import console
from pilothouse.server.guard import Guard
from pilothouse.server.messages import Problem
from pilothouse.server.routes import (
    accounts,
    alerts,
    approvals,
    calls,
    controls,
    demo,
    destinations,
    drift,
    insights,
    launches,
    notes,
    otlp,
    peers,
    probes,
    scores,
    sessions,
    signin,
    sockets,
    story,
    stream,
    system,
    transfer,
)
from pilothouse.server.settings import Settings

#: A new part of the API is one more line here, and one for each route in `access/rules.py`.
ROUTERS = [
    otlp.router,
    sessions.router,
    controls.router,
    approvals.router,
    drift.router,
    calls.router,
    story.router,
    notes.router,
    scores.router,
    launches.router,
    demo.router,
    stream.router,
    sockets.router,
    transfer.router,
    peers.router,
    insights.router,
    alerts.router,
    destinations.router,
    signin.router,
    accounts.router,
    system.router,
    probes.router,
]

APP_OPTIONS: dict[str, Any] = {
    # Their pages load scripts from a CDN.
    "docs_url": None,
    "redoc_url": None,
    "redirect_slashes": False,
    # The server's own requests must not become spans, which it might then be sent.
    "telemetry": {"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
}


def create_app(
    routers: Sequence[APIRouter] = (),
    lifespan: Lifespan[Any] | None = None,
    settings: Settings | None = None,
) -> FastAPI:
    """Its routes need `app.state.services`."""
    app = FastAPI(
        title="Pilothouse",
        version=version("pilothouse"),
        lifespan=lifespan,
        responses={"4XX": {"model": Problem}},
        **APP_OPTIONS,
    )
    for router in (*ROUTERS, *routers):
        app.include_router(router)
    app.router.default = console
    app.add_middleware(Checkpoint)
    app.add_middleware(RelayRoutes, relay_of=peers.relay_of)  # It checks its peers' own tokens.
    app.add_middleware(Guard, settings=settings)
    problems.install(app)
    return app


def openapi() -> dict[str, Any]:
    return create_app().openapi()
