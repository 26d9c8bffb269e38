"""OTLP/HTTP."""

from typing import Any

from fastapi import APIRouter, HTTPException, Request, Response

from pilothouse.server.bodies import body_of
from pilothouse.server.exports import EXPORTS, Export
from pilothouse.server.problems import JSON, PROTOBUF, media_type, otlp_reply
from pilothouse.server.services import Server

_ENCODINGS: dict[str, Any] = {PROTOBUF: {}, JSON: {}}

router = APIRouter(
    tags=["OTLP"],
    responses={
        200: {"description": "An OTLP export response.", "content": _ENCODINGS},
        "4XX": {"description": "A google.rpc.Status.", "content": _ENCODINGS},
    },
)


def _route(export: Export) -> None:
    @router.post(export.path, name=f"export_{export.handle.__name__}", response_class=Response)
    async def handle(request: Request, server: Server) -> Response:
        """An OTLP export request, in protobuf or JSON, with or without gzip."""
        kind = media_type(request)
        if kind not in (JSON, PROTOBUF, "application/protobuf"):
            raise HTTPException(415, f"Content-Type must be {PROTOBUF} or {JSON}, not {kind!r}.")
        async with body_of(request, server.intake) as body:
            return otlp_reply(request, await export.handle(server.intake, body, kind == JSON))


for _export in EXPORTS:
    _route(_export)
