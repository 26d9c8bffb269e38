"""Accounts, tokens and the audit log."""

from functools import partial
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Row

from pilothouse.model.roles import Right, Role
from pilothouse.server.access.auditing import mention
from pilothouse.server.access.denied import Denied
from pilothouse.server.identity import Caller, Calling
from pilothouse.server.routes.parameters import Limit, Offset
from pilothouse.server.services import Server
from pilothouse.store.errors import Conflict
from pilothouse.store.queries import accounts, audit
from pilothouse.views.shape import Page, Shape, page_of
from pilothouse.workers.order import Name

router = APIRouter(prefix="/api/v1", tags=["Accounts"])


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Named(_Strict):
    name: str = Field(max_length=200)
    role: Role


class TokenRequest(_Named):
    #: The names and groups that a worker may answer to, or "*". By default, only `name`.
    assignees: list[Name] = Field(default=[], max_length=200)


class AccountRequest(_Named):
    password: str


class AccountChange(_Strict):
    role: Role | None = None
    password: str | None = None


class AccountView(Shape):
    name: str
    role: Role
    created_ms: float


class TokenView(AccountView):
    id: str
    #: Empty if it was made on the command line, for nobody.
    account: str
    assignees: list[str]


class NewToken(TokenView):
    #: Shown this once.
    token: str


class AuditEntry(Shape):
    time_ms: float
    author: str
    action: str
    subject: str
    #: The reply's HTTP status.
    status: int
    #: The name of the token that was used, if one was.
    token: str
    address: str


@router.get("/accounts")
def list_accounts(server: Server, limit: Limit = 1000, cursor: Offset = 0) -> Page[AccountView]:
    with server.store.snapshot() as db:
        rows = accounts.every_account(db)
    return page_of([AccountView(**_fields(row)) for row in rows], limit, cursor)


@router.post("/accounts", status_code=201)
async def add_account(server: Server, body: AccountRequest) -> AccountView:
    """The first must be an admin. From then on, everything needs credentials."""
    if server.settings.demo:
        raise Conflict("The demo has no accounts. Use `pilothouse serve`.")
    mention(body.name, body.role)
    hashed = await server.passwords.hash(body.password)
    job = partial(accounts.add, name=body.name, role=body.role, password_hash=hashed)
    return AccountView(**_fields(await server.keyring.change(job)))


@router.patch("/accounts/{name:id}")
async def change_account(server: Server, name: str, body: AccountChange) -> AccountView:
    """A new password signs the account out everywhere."""
    mention(body.role, body.password and "new password")
    hashed = None if body.password is None else await server.passwords.hash(body.password)
    job = partial(accounts.change, name=name, role=body.role, password_hash=hashed)
    return AccountView(**_fields(await server.keyring.change(job)))


@router.delete("/accounts/{name:id}", status_code=204)
async def remove_account(server: Server, name: str) -> None:
    """Its tokens are revoked too."""
    await server.keyring.change(partial(accounts.remove, name=name))


@router.get("/tokens")
def list_tokens(
    server: Server, caller: Calling, limit: Limit = 1000, cursor: Offset = 0
) -> Page[TokenView]:
    """Your own, or everyone's if you are an admin."""
    owner = _reach(caller)
    with server.store.snapshot() as db:
        rows = [row for row in accounts.every_token(db) if owner in (None, row.account)]
    return page_of([TokenView(**_token_fields(row)) for row in rows], limit, cursor)


@router.post("/tokens", status_code=201)
async def add_token(server: Server, caller: Calling, body: TokenRequest) -> NewToken:
    """It is yours, and can't have a right that you lack."""
    mention(body.name, body.role, ", ".join(body.assignees))
    _reach(caller)
    job = partial(accounts.add_token, **dict(body), account=caller.account)
    row, secret = await server.keyring.change(job)
    return NewToken(**_token_fields(row), token=secret)


@router.delete("/tokens/{token_id:id}", status_code=204)
async def revoke_token(server: Server, caller: Calling, token_id: str) -> None:
    """Its open sockets are closed."""
    job = partial(accounts.revoke, token_id=token_id, owner=_reach(caller))
    mention((await server.keyring.change(job)).name)


@router.get("/audit")
def list_audit(
    server: Server, author: str = "", limit: Limit = 100, cursor: str | None = None
) -> Page[AuditEntry]:
    """Newest first."""
    with server.store.snapshot() as db:
        rows, following = audit.newest(db, accounts.normal(author), limit, cursor)
    entries = [AuditEntry(**row._asdict(), time_ms=row.time_ns / 1e6) for row in rows]
    return Page(items=entries, next_cursor=following)


def _reach(caller: Caller) -> str | None:
    """Whose tokens the caller may see and change. None is everyone's."""
    if Right.MANAGE in caller.rights:
        return None
    if caller.token:  # Or a stolen token could outlive its revocation.
        raise Denied(403, "Only an admin's token can manage tokens. Sign in instead.")
    return caller.account


def _token_fields(row: Row[Any]) -> dict[str, Any]:
    return _fields(row) | {"assignees": accounts.assignees_of(row)}


def _fields(row: Row[Any]) -> dict[str, Any]:
    return row._asdict() | {"created_ms": row.created_ns / 1e6}
