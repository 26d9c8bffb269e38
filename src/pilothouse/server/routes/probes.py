"""Probes for whatever runs the server. They need no credentials."""

from fastapi import APIRouter

from pilothouse.server.services import Server
from pilothouse.store import counters

router = APIRouter(tags=["Server"])


@router.get("/healthz")
async def health() -> dict[str, str]:
    return {"status": "ok"}


@router.get("/readyz")
async def ready(server: Server) -> dict[str, str]:
    """A 503 while the database can't be reached or written."""
    await server.store.read(counters.read)
    if server.store.writer.fault:
        # Nothing else may be writing, so try, or a server taken out of service would stay out.
        await server.store.write(lambda write: write.new_key(), urgent=True)
    return {"status": "ok"}
