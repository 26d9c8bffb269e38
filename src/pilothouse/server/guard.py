"""What every request passes first. Steering an agent is running code on its machine."""

from ipaddress import ip_address
from urllib.parse import quote, unquote, urlsplit

from starlette.convertors import Convertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pilothouse.server.problems import problem

#: For routes that take no telemetry. Those that do count their own, after decompression.
MAX_BODY_BYTES = 8 * 2**20
_TELEMETRY = ("/v1/", "/api/v1/import")
_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; object-src 'none'; base-uri 'self'; "
    "form-action 'self'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class _Id(Convertor[str]):
    """`{name:id}` in a route. Routing sees the raw path, so that an id may hold a slash."""

    regex = "[^/]+"

    def convert(self, value: str) -> str:
        return unquote(value)

    def to_string(self, value: str) -> str:
        return quote(value, safe="")


register_url_convertor("id", _Id())


class Guard:
    """Checks Host and Origin, bounds the body, and sets the browser's security headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        scope["path"] = scope["raw_path"].decode(errors="replace")
        request, received = HTTPConnection(scope), 0

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, "The body is over the limit of 8 MiB.")
            return message

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        if not (refusal := _refusal(request)):
            bounded = not scope["path"].startswith(_TELEMETRY)
            return await self._app(scope, receive_bounded if bounded else receive, send_secured)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await problem(request, 403, refusal)(scope, receive, send_secured)


def _refusal(request: HTTPConnection) -> str:
    host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
    # A web page can point a name of its own at 127.0.0.1, but then that name is the Host.
    if not _is_loopback(host):
        return "This server answers only as localhost or a loopback address."
    reads = request.scope.get("method") in ("GET", "HEAD")
    if not reads and origin is not None and origin.lower().partition("://")[2] != host:
        return "A page from another origin can't write to this server."
    return ""


def _is_loopback(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name.rstrip(".").rpartition(".")[2] == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
