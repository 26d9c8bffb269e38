"""The web application."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from starlette.types import Lifespan

from pilothouse.server import problems
from pilothouse.server.console import console
from pilothouse.server.guard import Guard
from pilothouse.server.identity import caller
from pilothouse.server.messages import Problem
from pilothouse.server.routes import (
    approvals,
    calls,
    controls,
    drift,
    notes,
    otlp,
    probes,
    sessions,
    sockets,
    story,
    system,
    transfer,
)

#: A new part of the API is one more line here.
ROUTERS = [
    otlp.router,
    sessions.router,
    controls.router,
    approvals.router,
    drift.router,
    calls.router,
    story.router,
    notes.router,
    sockets.router,
    transfer.router,
    system.router,
]


def create_app(routers: Sequence[APIRouter] = (), lifespan: Lifespan[Any] | None = None) -> FastAPI:
    """Its routes need `app.state.services`."""
    app = FastAPI(
        title="Pilothouse",
        version=version("pilothouse"),
        lifespan=lifespan,
        # Their pages load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        # The server's own requests must not become spans, which it might then be sent.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        responses={"4XX": {"model": Problem}},
    )
    for router in (*ROUTERS, *routers):
        app.include_router(router, dependencies=[Depends(caller)])
    app.include_router(probes.router)
    app.router.default = console
    app.add_middleware(Guard)
    problems.install(app)
    return app


def openapi() -> dict[str, Any]:
    return create_app().openapi()
