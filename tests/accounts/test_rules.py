"""Every route and socket, tried as every kind of caller."""

import asyncio
import re

import pytest
from fastapi import APIRouter
from starlette.testclient import TestClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pilothouse.model.roles import Role
from pilothouse.server.access import rules
from pilothouse.server.app import ROUTERS, create_app
from pilothouse.server.services import Services
from pilothouse.server.settings import Settings
from pilothouse.store.queries import accounts
from tests.support.accounts import calling, token

ROUTES = [
    (method, route.path)
    for route in (*(route for router in ROUTERS for route in router.routes), *create_app().routes)
    if hasattr(route, "endpoint")
    for method in sorted(getattr(route, "methods", None) or ["SOCKET"])
]

# Stated here a second time, in other terms, so that a slip in the table shows.
PUBLIC = r"GET /healthz|GET /readyz|POST /api/v1/sign-in"
TELEMETRY = r"POST /v1/\w+|SOCKET /api/v1/agent"
ONES_OWN = r"POST /api/v1/(sign-out|me/password)"
ADMINS = (
    r"\w+ /api/v1/(accounts|audit|peers|import|tokens).*"
    r"|(POST|DELETE) /api/v1/alerts/destinations.*|DELETE /api/v1/sessions/[^/]+"
)


def allowed(role, route):
    if re.fullmatch(PUBLIC, route) or role == "admin":
        return True
    if re.fullmatch(TELEMETRY, route):
        return role in ("agent", "worker", "operator")
    if re.fullmatch(ADMINS, route):
        return False
    if re.match("GET|HEAD|SOCKET", route) or re.fullmatch(ONES_OWN, route):
        return role in ("viewer", "operator")
    return role == "operator"


def concrete(path):
    return re.sub(r"\{.*?\}", "no%2Fsuch", path)


def gets_in(caller, method, path):
    if method == "SOCKET":
        try:
            with connect(f"ws://{caller.addr}{path}", additional_headers=caller.credentials):
                return True
        except InvalidStatus as error:
            assert error.response.status_code == 403
            return False
    body = {"name": "a name", "role": "viewer"} if method in ("POST", "PUT", "PATCH") else None
    status = caller.request(method, path, body).status
    assert status < 500, (method, path)
    return status not in (401, 403)


@pytest.mark.parametrize("role", ["nobody", "forged", *Role])
def test_each_role_gets_into_its_own_routes_and_no_others(admin, role):
    if role in set(Role):
        caller = token(admin, f"walk-{role}", role)
    else:
        forged = {"Authorization": f"Bearer pilothouse_token_{'0' * 48}"}
        caller = calling(admin, **forged if role == "forged" else {})
    assert len(ROUTES) > 60
    entered = {f"{m} {path}" for m, path in ROUTES if gets_in(caller, m, concrete(path))}
    assert entered == {f"{m} {path}" for m, path in ROUTES if allowed(role, f"{m} {path}")}


def test_every_route_has_a_rule_of_its_own_and_every_write_is_audited():
    found = {(m, path): rules.listed(m, concrete(path)) for m, path in ROUTES if m != "HEAD"}
    assert [route for route, rule in found.items() if not rule] == []
    used = [rule for rule, _ in found.values()]
    assert len(set(used)) == len(used)
    assert set(used) == set(rules.RULES)
    writes = [rule for rule in used if rule.method not in ("GET", "SOCKET")]
    assert all(rule.action or rule.needs == "send" for rule in writes)


def test_a_route_that_nobody_classified_needs_an_admin(tmp_path):
    def people(write):
        accounts.add(write, "ada", Role.ADMIN, "no password")
        return {role: accounts.add_token(write, role, role, "")[1] for role in Role}

    router = APIRouter()
    router.get("/new")(lambda: "in")
    app = create_app([router])
    app.state.services = services = Services(Settings(data=tmp_path))
    try:
        client, statuses = TestClient(app, "http://localhost"), {}
        for role, secret in asyncio.run(services.keyring.change(people)).items():
            reply = client.get("/new", headers={"Authorization": f"Bearer {secret}"})
            statuses[role] = reply.status_code
        assert statuses == dict.fromkeys(Role, 403) | {"admin": 200}
        assert client.get("/new").status_code == 401
    finally:
        services.close()


def test_a_stranger_gets_the_console_and_nothing_by_another_spelling(stranger):
    assert b"<base" in stranger.request("GET", "/sessions/s1").body
    for path in ("/api/v1/stats/", "//api/v1/stats", "/api/v1/%73tats", "/a2a/../api/v1/stats"):
        assert b"backlog" not in stranger.request("GET", path).body
    assert stranger.request("POST", "/api/v1/launches", b"{not json").status == 401
