"""Serves the built console. Any path that is not a file or an API route is one of its pages."""

import asyncio
import gzip
import mimetypes
from functools import lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from pilothouse.server.problems import problem

STATIC = Path(__file__).with_name("static")
_NOT_PAGES = ("/api/", "/v1/", "/assets/")
# Windows takes these from its registry, where they are often wrong.
_TYPES = {".js": "text/javascript", ".css": "text/css"}
_NOT_BUILT = "The console is not built. In the checkout, run: make console"


async def console(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": 1008})
    else:
        response = await asyncio.to_thread(_respond, Request(scope))
        await response(scope, receive, send)


def _respond(request: Request) -> Response:
    path = request.scope["path"]
    if request.method not in ("GET", "HEAD"):
        return problem(request, 404, f"No route takes {path}. OTLP traces go to /v1/traces.")
    files = {f"/{file.relative_to(STATIC).as_posix()}": file for file in STATIC.rglob("*.*")}
    if path not in files and path.startswith(_NOT_PAGES):
        return problem(request, 404, f"There is nothing at {path}.")
    if not (file := files.get(path) or files.get("/index.html")):
        return problem(request, 404, _NOT_BUILT)
    # An asset's name holds the hash of its content.
    lasting = path.startswith("/assets/")
    headers = {
        "Cache-Control": "max-age=31536000, immutable" if lasting else "no-cache",
        "Vary": "Accept-Encoding",
    }
    kind = _TYPES.get(file.suffix) or mimetypes.guess_type(file.name)[0]
    if lasting and "gzip" in request.headers.get("accept-encoding", ""):
        return Response(_compressed(file), 200, headers | {"Content-Encoding": "gzip"}, kind)
    body = file.read_bytes()
    if file.name == "index.html":
        base = urlsplit(request.scope["public_url"]).path
        body = body.replace(b'<base href="/"', f'<base href="{base}/"'.encode())
    return Response(body, 200, headers, kind)


@lru_cache(maxsize=256)
def _compressed(file: Path) -> bytes:
    return gzip.compress(file.read_bytes(), 6)
