"""Applies the rules to every request and socket, before its body is read."""

from contextlib import suppress

from starlette.requests import HTTPConnection
from starlette.routing import Match
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pilothouse.relay.asgi import bearer
from pilothouse.server.access import auditing, rules
from pilothouse.server.access.cookies import secret_in
from pilothouse.server.access.denied import Denied
from pilothouse.server.access.keyring import Keyring
from pilothouse.server.identity import Caller
from pilothouse.server.problems import problem
from pilothouse.server.services import Services
from pilothouse.store.errors import Unavailable
from pilothouse.store.queries.audit import Entry

_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")
_PROXIED = "This server has no accounts, so it can't be used through a proxy. See docs/accounts.md."
_POLICY_VIOLATION = 1008


class Checkpoint:
    """Middleware. It leaves the `Caller` in `scope["user"]`."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        method, path = scope.get("method", rules.SOCKET), scope["path"]
        if not (found := rules.listed(method, path)) and not _is_route(scope):
            return await self._app(scope, receive, send)  # The console's own files, or a 404.
        rule, ids = found or rules.unlisted(method, path)
        request = HTTPConnection(scope)
        services: Services = request.app.state.services
        keyring, caller, denied = services.keyring, None, None
        if rule.needs:
            try:
                scope["user"] = caller = await _identify(request, keyring)
                caller.require(rule.needs)
            except Denied as error:
                denied = error
            except Unavailable as error:
                return await problem(request, 503, str(error))(scope, receive, send)

        if method == rules.SOCKET:
            if caller and not denied:
                return await self._hold(keyring, caller, scope, receive, send)
            return await send({"type": "websocket.close", "code": _POLICY_VIOLATION})
        app = problem(request, denied.status, str(denied), denied.headers) if denied else self._app
        if not rule.action:
            return await app(scope, receive, send)

        name, token = (caller.name, caller.token) if caller else ("", "")
        entry = Entry(name, rule.action, " · ".join(ids), token=token, address=address_of(request))
        draft = auditing.Draft(entry)

        async def send_audited(message: Message) -> None:
            if message["type"] == "http.response.start" and keyring.has_accounts:
                await draft.store(services.store, services.intake.masker, message["status"])
            await send(message)

        before = auditing.draft.set(draft)
        try:
            return await app(scope, receive, send_audited)
        except Exception:  # It may have had its effect, and its 500 is sent from further out.
            if keyring.has_accounts:
                await draft.store(services.store, services.intake.masker, 500)
            raise
        finally:
            auditing.draft.reset(before)

    async def _hold(
        self, keyring: Keyring, caller: Caller, scope: Scope, receive: Receive, send: Send
    ) -> None:
        try:
            async with keyring.holding(caller):
                await self._app(scope, receive, send)
        except Denied as error:
            with suppress(OSError, RuntimeError):  # It has closed already.
                closing = {"code": _POLICY_VIOLATION, "reason": str(error)}
                await send({"type": "websocket.close", **closing})


def address_of(request: HTTPConnection) -> str:
    return request.client.host[:64] if request.client else ""


async def _identify(request: HTTPConnection, keyring: Keyring) -> Caller:
    # A proxy makes everyone look local.
    if not keyring.has_accounts and any(name in request.headers for name in _PROXY_HEADERS):
        raise Denied(403, _PROXIED)
    return await keyring.identify(bearer(request.headers) or secret_in(request))


def _is_route(scope: Scope) -> bool:
    return any(route.matches(dict(scope))[0] is not Match.NONE for route in scope["app"].routes)
