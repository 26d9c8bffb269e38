"""Signing in and out, and one's own password."""

from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from sqlalchemy import Row

from pilothouse.model.roles import Right, Role
from pilothouse.server.access.auditing import mention
from pilothouse.server.access.checkpoint import address_of
from pilothouse.server.access.cookies import set_secret
from pilothouse.server.access.denied import Denied
from pilothouse.server.access.passwords import MAX_LENGTH
from pilothouse.server.identity import Calling
from pilothouse.server.services import Server, Services
from pilothouse.store.queries import accounts
from pilothouse.views.shape import Shape

router = APIRouter(prefix="/api/v1", tags=["Accounts"])


class SignIn(BaseModel):
    name: str = Field(max_length=200)
    password: str = Field(max_length=MAX_LENGTH)


class PasswordChange(BaseModel):
    current: str = Field(max_length=MAX_LENGTH)
    password: str


class Me(Shape):
    name: str
    role: Role
    rights: list[Right]
    #: False while the server has none, and so trusts every process on its machine.
    accounts: bool


@router.get("/me")
async def me(server: Server, caller: Calling) -> Me:
    shared = server.keyring.has_accounts
    return Me(name=caller.name, role=caller.role, rights=sorted(caller.rights), accounts=shared)


@router.post("/sign-in", status_code=204)
async def sign_in(server: Server, request: Request, reply: Response, body: SignIn) -> None:
    """Sets a cookie. After too many wrong passwords it is a 429."""
    if not (account := await _proven(server, request, body.name, body.password)):
        raise Denied(401, "That name and password don't match.")
    set_secret(
        request, reply, await server.keyring.change(partial(accounts.sign_in, account=account))
    )


@router.post("/sign-out", status_code=204)
async def sign_out(server: Server, caller: Calling, request: Request, reply: Response) -> None:
    await server.keyring.change(partial(accounts.sign_out, digest=caller.digest))
    set_secret(request, reply, "")


@router.post("/me/password", status_code=204)
async def change_password(
    server: Server, caller: Calling, request: Request, reply: Response, body: PasswordChange
) -> None:
    """It signs every other browser out."""
    if not await _proven(server, request, caller.account, body.current):
        raise Denied(403, "That is not your current password.")
    hashed = await server.passwords.hash(body.password)
    secret = await server.keyring.change(
        lambda write: accounts.sign_in(write, accounts.change(write, caller.account, None, hashed))
    )
    set_secret(request, reply, secret)


async def _proven(server: Services, request: Request, name: str, password: str) -> Row[Any] | None:
    name = accounts.normal(name)
    account = await server.store.read(partial(accounts.find, name=name))
    stored = account.password_hash if account else None
    right = await server.passwords.check(name, address_of(request), password, stored)
    if account:  # Any other name may be a password, typed in the wrong box.
        mention(author=name)
    return account if right else None
