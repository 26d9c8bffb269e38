"""The one route that is for `pilothouse demo` alone."""

from fastapi import APIRouter

from pilothouse.server.services import Server
from pilothouse.store.errors import NotFound
from pilothouse.views.shape import Shape

router = APIRouter(prefix="/api/v1", tags=["Demo"])


class DemoRun(Shape):
    session_id: str


@router.post("/demo/start")
def start_demo(server: Server) -> DemoRun:
    """Run the demo's team again, in a new session."""
    if not (start := server.settings.demo):
        raise NotFound("This server is not the demo. Run `pilothouse demo`.")
    return DemoRun(session_id=start())
