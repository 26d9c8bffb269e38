"""Accounts, sign-in, tokens and the audit log."""

import time

import pytest
from sqlalchemy import update
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from pilothouse.server.access import passwords
from pilothouse.server.access.denied import Denied
from pilothouse.store import schema
from pilothouse.store.queries.guesses import PER_ADDRESS, PER_NAME, PER_PAIR, WINDOW_SECONDS
from pilothouse.store.store import Store
from tests.support.accounts import PASSWORD, calling, command, person, sign_in, signed_in, token
from tests.support.server import Server
from tests.support.waiting import until


def watching(caller, session="s"):
    url = f"ws://{caller.addr}/api/v1/live?session={session}"
    return connect(url, additional_headers=caller.credentials)


def assert_closed(socket):
    with pytest.raises(ConnectionClosed) as closed:
        for _ in range(1000):
            socket.recv(20)
    assert closed.value.rcvd.code == 1008


def test_one_person_needs_no_login_until_the_first_account(tmp_path):
    with Server(tmp_path) as server, watching(calling(server)) as socket:
        assert server.get("/api/v1/me")["accounts"] is False
        proxied = server.request("GET", "/api/v1/stats", headers={"X-Forwarded-For": "127.0.0.9"})
        assert proxied.status == 403
        early = server.request("POST", "/api/v1/tokens", {"name": "t", "role": "agent"})
        assert "Add an admin first" in early.json()["detail"]
        first = {"name": "vic", "role": "viewer", "password": PASSWORD}
        assert (
            "must be an admin" in server.request("POST", "/api/v1/accounts", first).json()["detail"]
        )

        assert command(server, "account", "add", "Ada", "--role", "admin").returncode == 0
        assert_closed(socket)
        assert server.request("GET", "/api/v1/stats").status == 401
        ada = signed_in(server, " ADA ")
        assert ada.request("DELETE", "/api/v1/accounts/ada").status == 409
        assert ada.request("PATCH", "/api/v1/accounts/ada", {"role": "viewer"}).status == 409

        secret = command(server, "token", "add", "ci", "--role", "viewer").stdout.strip()
        ci = calling(server, Authorization=f"Bearer {secret}")
        assert ci.get("/api/v1/me")["name"] == "token ci"
        with watching(ci) as socket:
            assert command(server, "token", "revoke", "ci").returncode == 0
            assert_closed(socket)
        assert len(ada.get("/api/v1/audit", author="command line")["items"]) == 3
        stored = b"".join(server.stored().values())
        assert b"$argon2id$" in stored
        for hidden in (secret, PASSWORD, ada.credentials["Cookie"].partition("=")[2]):
            assert hidden.encode() not in stored
        assert server.output.count("\n") == 2


def test_the_cookie_is_of_no_use_to_another_page(admin, stranger):
    cookie = sign_in(stranger, "ada").headers["Set-Cookie"].lower()
    assert "httponly" in cookie and "samesite=strict" in cookie
    for origin in (f"http://127.0.0.1:{admin.port + 1}", "null"):
        assert admin.request("POST", "/api/v1/sign-out", headers={"Origin": origin}).status == 403
        assert sign_in(stranger, "ada", Origin=origin).status == 403
    assert admin.get("/api/v1/me")["name"] == "ada"


def test_signing_out_or_a_new_password_ends_sign_ins_and_their_sockets(admin):
    laptop, phone = person(admin, "bo", "viewer"), signed_in(admin, "bo")
    change = {"current": "not the password", "password": "caf\u00e9 au lait!"}
    assert laptop.request("POST", "/api/v1/me/password", change).status == 403
    with watching(phone) as socket:
        reply = laptop.request("POST", "/api/v1/me/password", change | {"current": PASSWORD})
        assert_closed(socket)
    assert calling(admin, Cookie=reply.headers["Set-Cookie"].partition(";")[0]).get("/api/v1/me")
    assert phone.request("GET", "/api/v1/me").status == 401
    phone = signed_in(admin, "bo", "cafe\u0301 au lait!")
    phone.post("/api/v1/sign-out", None)
    assert phone.request("GET", "/api/v1/me").status == 401


def test_a_token_never_has_more_rights_than_its_owner(admin):
    cy = person(admin, "cy", "operator")
    assert cy.request("POST", "/api/v1/tokens", {"name": "up", "role": "admin"}).status == 422
    script, adas = token(cy, "script", "operator"), token(admin, "adas", "viewer")
    assert [each["name"] for each in cy.get("/api/v1/tokens")["items"]] == ["script"]
    assert cy.request("DELETE", f"/api/v1/tokens/{adas.token_id}").status == 404
    with watching(script) as socket:
        admin.request("PATCH", "/api/v1/accounts/cy", {"role": "viewer"}).ok()
        assert_closed(socket)
    assert script.get("/api/v1/me")["rights"] == ["read"]
    admin.request("DELETE", "/api/v1/accounts/cy").ok()
    assert script.request("GET", "/api/v1/me").status == 401


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"name": "Ada"}, "already"),
        ({"name": "\u0430da"}, "can't be a name"),
        ({"password": "short"}, "from 10"),
        ({"role": "agent"}, "is for tokens"),
    ],
)
def test_a_bad_account_is_refused_with_its_cause(admin, change, cause):
    body = {"name": "new", "role": "viewer", "password": PASSWORD} | change
    assert cause in admin.request("POST", "/api/v1/accounts", body).json()["detail"]


def test_guessing_is_cut_short_and_recorded(admin, stranger):
    person(admin, "dee", "viewer")
    unknown = sign_in(stranger, "my secret password", "dee")
    for _ in range(PER_PAIR):
        wrong = sign_in(stranger, "dee", "a wrong guess", **{"X-Forwarded-For": f"127.1.0.{_}"})
        assert (wrong.status, wrong.body) == (401, unknown.body)
    refused = sign_in(stranger, "dee")
    assert refused.status == 429 and 0 < int(refused.headers["Retry-After"]) <= 900
    log = admin.get("/api/v1/audit", limit=1000)["items"]
    assert [e["status"] for e in log if e["author"] == "dee"] == [401] * PER_PAIR + [204]
    assert "secret" not in str(log)
    admin.request("PATCH", "/api/v1/accounts/dee", {"password": "a fresh start"}).ok()
    signed_in(stranger, "dee", "a fresh start")


async def test_one_address_cannot_lock_an_account_and_limits_lapse(monkeypatch, tmp_path):
    monkeypatch.setattr(passwords, "matches", lambda password, stored: password == stored)
    limiter = passwords.Passwords(store := Store(tmp_path / "pilothouse.db"))

    async def guesses(pairs):
        for count, (name, address) in enumerate(pairs):
            try:
                await limiter.check(name, address, "wrong", "right")
            except Denied:
                return count
        return None

    assert await guesses([("ada", "a")] * 200) == PER_PAIR
    assert await limiter.check("ada", "b", "right", "right")
    assert await guesses((f"name{n}", "c") for n in range(200)) == PER_ADDRESS
    assert await guesses(("bo", f"address{n}") for n in range(200)) == PER_NAME
    earlier = update(schema.guesses).values(time_ns=time.time_ns() - WINDOW_SECONDS * 10**9)
    await store.write(lambda write: write.db.execute(earlier).rowcount)
    assert await limiter.check("ada", "a", "right", "right")
    store.close()


def test_you_see_who_has_a_session_open(admin):
    def viewers():
        return admin.get("/api/v1/sessions/a%2Fb/viewers")["items"]

    eli = person(admin, "eli", "viewer")
    with watching(admin, "a/b"), watching(admin, "a/b"), watching(eli, "other"):
        with watching(eli, "a/b"):
            until(lambda: viewers() == ["ada", "eli"])
        until(lambda: viewers() == ["ada"])
