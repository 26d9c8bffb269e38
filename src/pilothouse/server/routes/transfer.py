"""Whole sessions out and in, as JSON lines."""

from collections.abc import Iterator
from tempfile import SpooledTemporaryFile

from fastapi import APIRouter, Request
from fastapi.responses import StreamingResponse

from pilothouse.ingest import transfer
from pilothouse.server.bodies import body_of
from pilothouse.server.messages import Imported
from pilothouse.server.routes.parameters import SESSION
from pilothouse.server.services import Server

router = APIRouter(tags=["Transfer"])

_CHUNK = 2**20


@router.get(f"{SESSION}/export", response_class=StreamingResponse)
def export_session(server: Server, session_id: str) -> StreamingResponse:
    # Written out first: a slow download must not hold a snapshot of the database open.
    file = SpooledTemporaryFile(32 * _CHUNK)  # noqa: SIM115
    with server.store.snapshot() as db:
        for line in transfer.export(db, session_id):
            file.write(line)
    headers = {"Content-Length": str(file.tell())}

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            while chunk := file.read(_CHUNK):
                yield chunk

    return StreamingResponse(chunks(), headers=headers, media_type="application/jsonl")


@router.post("/api/v1/import")
async def import_lines(request: Request, server: Server) -> Imported:
    """Any lines of an export, or of OTLP JSON, with or without gzip. Repeating it is harmless."""
    async with body_of(request, server.intake) as body:
        spans, events, unread = await transfer.load(body, server.store, server.intake)
    rejections = [each for each in (unread, spans.rejected, events.rejected) if each.count]
    return Imported(
        sessions=sorted(spans.sessions | events.sessions),
        spans=spans.count,
        events=events.count,
        rejected=sum(each.count for each in rejections),
        message=" ".join(each.message for each in rejections),
    )
