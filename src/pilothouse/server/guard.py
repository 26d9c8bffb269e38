"""What every request passes first. Steering an agent is running code on its machine."""

from functools import lru_cache
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.convertors import Convertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pilothouse.model.paths import from_segment, to_segment
from pilothouse.server.problems import problem
from pilothouse.server.settings import Settings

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
        return from_segment(value)

    def to_string(self, value: str) -> str:
        return to_segment(value)


register_url_convertor("id", _Id())


class Guard:
    """Checks Host and Origin, drops a path prefix, bounds the body and sets security headers."""

    def __init__(self, app: ASGIApp, settings: Settings | None = None) -> None:
        settings = settings or Settings()
        self._app, self._public = app, urlsplit(settings.public_url)
        self._public_url = settings.public_url
        # On a network it goes by names that it can't know, and there it always has accounts.
        self._any_host = not ip_address(settings.host).is_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        path, prefix = scope["raw_path"].decode(errors="replace"), self._public.path
        if prefix and f"{path}/".startswith(f"{prefix}/"):  # Some proxies take it off themselves.
            path = path.removeprefix(prefix) or "/"
        scope["path"], scope["public_url"] = path, self._public_url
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

        if not (refusal := self._refusal(request)):
            bounded = not scope["path"].startswith(_TELEMETRY)
            return await self._app(scope, receive_bounded if bounded else receive, send_secured)
        if scope["type"] == "websocket":
            return await send({"type": "websocket.close", "code": 1008})
        return await problem(request, 403, refusal)(scope, receive, send_secured)

    def _refusal(self, request: HTTPConnection) -> str:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        public = self._public
        # A proxy may leave the port out.
        is_public = bool(public.netloc) and _name_in(host) == public.hostname
        # A web page can point a name of its own at 127.0.0.1, but then that name is the Host.
        if not (self._any_host or is_public or _is_loopback(_name_in(host))):
            return "This server answers only as localhost, a loopback address or its --public-url."
        if origin is None or request.scope.get("method") in ("GET", "HEAD"):
            return ""
        scheme, _, page = origin.lower().partition("://")
        if public.netloc and (scheme, page) == public[:2]:
            return ""
        if page != host or is_public:
            return "A page from another origin can't write to this server."
        return ""


@lru_cache(256)
def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


@lru_cache(256)
def _is_loopback(name: str) -> bool:
    try:
        return name.rstrip(".").rpartition(".")[2] == "localhost" or ip_address(name).is_loopback
    except ValueError:
        return False
