"""The sign-in cookie. Other sites never get to send it, and `Guard` refuses other origins."""

import re

from starlette.requests import HTTPConnection
from starlette.responses import Response

from pilothouse.server.settings import Settings
from pilothouse.store.queries.accounts import SIGN_IN_SECONDS

_PORT = re.compile("[0-9]{1,5}")


def secret_in(request: HTTPConnection) -> str:
    return request.cookies.get(_name(request), "")


def set_secret(request: HTTPConnection, reply: Response, secret: str) -> None:
    """An empty secret removes the cookie."""
    public = _settings(request).public
    reply.headers["Cache-Control"] = "no-store"
    reply.set_cookie(
        _name(request),
        secret,
        max_age=SIGN_IN_SECONDS if secret else 0,
        path=(public and public.prefix) or "/",
        secure=bool(public and public.secure),
        httponly=True,
        samesite="strict",
    )


def _name(request: HTTPConnection) -> str:
    # Browsers share a host's cookies among its ports. Behind a balancer, this one is not ours.
    public, port = _settings(request).public, request.headers.get("host", "").rpartition(":")[2]
    return f"pilothouse-{public.port if public else port if _PORT.fullmatch(port) else 80}"


def _settings(request: HTTPConnection) -> Settings:
    settings: Settings = request.app.state.services.settings
    return settings
