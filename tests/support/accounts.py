"""A server that has accounts, and people and tokens to call it as."""

import copy
import subprocess

from tests.support.command import command_line
from tests.support.server import Server

PASSWORD = "correct horse battery"


def command(server, *words, password=PASSWORD):
    """Run `pilothouse account ...` or `pilothouse token ...` on the server's data."""
    line = command_line(*words, *server.place)
    return subprocess.run(line, input=f"{password}\r\n", capture_output=True, text=True)


def calling(server, **credentials):
    """The same server, with these headers on every request."""
    caller = copy.copy(server)
    caller.credentials = credentials
    caller.request = lambda method, path, body=None, headers=None: Server.request(
        server, method, path, body, credentials | (headers or {})
    )
    return caller


def sign_in(server, name, password=PASSWORD, **headers):
    return server.request("POST", "/api/v1/sign-in", {"name": name, "password": password}, headers)


def signed_in(server, name, password=PASSWORD):
    reply = sign_in(server, name, password)
    assert reply.status == 204, reply.body
    return calling(server, Cookie=reply.headers["Set-Cookie"].partition(";")[0])


def person(admin, name, role):
    """A new account, signed in."""
    admin.post("/api/v1/accounts", {"name": name, "role": role, "password": PASSWORD})
    return signed_in(admin, name)


def token(owner, name, role, **fields):
    """A new token, as a caller with `.token` and `.token_id`."""
    made = owner.post("/api/v1/tokens", {"name": name, "role": role, **fields})
    caller = calling(owner, Authorization=f"Bearer {made['token']}")
    caller.token, caller.token_id = made["token"], made["id"]
    return caller
