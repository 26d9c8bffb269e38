"""`pilothouse relay`: no store and no console, and spans for any OTLP backend."""

import os
import secrets
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from fastapi import Depends, FastAPI, HTTPException
from starlette.requests import HTTPConnection

from pilothouse.relay.asgi import RelayRoutes, bearer
from pilothouse.relay.exchange import Exchange
from pilothouse.relay.relay import Relay
from pilothouse.relay.tasks import TasksInMemory
from pilothouse.relay.topology import Topology
from pilothouse.server import problems
from pilothouse.server.app import APP_OPTIONS
from pilothouse.server.guard import Guard
from pilothouse.server.routes import peers
from pilothouse.server.run import listen, run_app, tune_interpreter
from pilothouse.server.settings import HOST
from pilothouse.sinks.base import SpanSink
lazy from pilothouse.otel import OTLPSink

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def serve_relay(
    port: int,
    topology: Topology,
    *,
    admin_token: str = "",
    mask_patterns: Sequence[str] = (),
    capture_content: bool = True,
    on_ready: Callable[[str, bool], None],
) -> None:
    """Run until Ctrl-C or SIGTERM. `on_ready` gets the address, and whether spans are exported."""
    sink = _exporter(mask_patterns, capture_content)

    def record(exchange: Exchange) -> None:
        if sink and exchange.end_ns:
            for span in exchange.spans():
                sink.write_span(span)

    relay = Relay(topology, record, TasksInMemory())

    async def admin(connection: HTTPConnection) -> None:
        given = bearer(connection.headers)
        if admin_token and not secrets.compare_digest(given.encode(), admin_token.encode()):
            raise HTTPException(401, "Send the relay's admin token, as Authorization: Bearer.")

    with listen(port, "--port") as listener, suppress(KeyboardInterrupt):

        @asynccontextmanager
        async def lifespan(app: FastAPI) -> AsyncGenerator[None]:
            tune_interpreter()
            on_ready(f"http://{HOST}:{listener.getsockname()[1]}", sink is not None)
            yield
            await relay.line.close()
            if sink:
                await sink.close()

        app = FastAPI(title="Pilothouse relay", lifespan=lifespan, **APP_OPTIONS)
        app.include_router(peers.router, dependencies=[Depends(admin)])
        app.dependency_overrides[peers.current_relay] = lambda: relay
        for probe in ("/healthz", "/readyz"):
            app.add_api_route(probe, _ok)
        app.add_middleware(RelayRoutes, relay_of=lambda request: relay)
        app.add_middleware(Guard)
        problems.install(app)
        run_app(app, listener)


async def _ok() -> dict[str, str]:
    return {"status": "ok"}


def _exporter(mask_patterns: Sequence[str], capture_content: bool) -> SpanSink | None:
    if not any(os.environ.get(name, "").strip() for name in _ENDPOINTS):
        return None
    name = os.environ.get("OTEL_SERVICE_NAME") or "relay"
    return OTLPSink(name=name, mask_patterns=mask_patterns, capture_content=capture_content)
