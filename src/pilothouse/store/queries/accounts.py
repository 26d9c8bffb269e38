"""Accounts, tokens and sign-ins. Every change advances `Counter.ACCESS`, which servers watch."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Row, delete, insert, select, update

from pilothouse.model.errors import UsageError
from pilothouse.model.ids import new_id
from pilothouse.model.roles import Right, Role
from pilothouse.model.text import suggestion
from pilothouse.store.counters import Counter
from pilothouse.store.errors import Conflict, NotFound
from pilothouse.store.queries import guesses
from pilothouse.store.schema import accounts, sign_ins, tokens
from pilothouse.store.writer import Write

SIGN_IN_SECONDS = 14 * 86_400
#: Of one account's tokens, and of its sign-ins.
MAX_EACH = 1000

# ASCII, so that no name can pass for another.
_NAME = re.compile(r"[a-z0-9][a-z0-9._@+-]{0,63}")


def normal(name: str) -> str:
    return name.strip().lower()


def digest_of(secret: str) -> str:
    """Secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode()).hexdigest()


def every_account(db: Connection) -> list[Row[Any]]:
    return list(db.execute(select(accounts).order_by(accounts.c.name)))


def every_token(db: Connection) -> list[Row[Any]]:
    return list(db.execute(select(tokens).order_by(tokens.c.created_ns, tokens.c.id)))


def find(db: Connection, name: str) -> Row[Any] | None:
    return db.execute(select(accounts).where(accounts.c.name == normal(name))).first()


def get(db: Connection, name: str) -> Row[Any]:
    if account := find(db, name):
        return account
    hint = suggestion(normal(name), (row.name for row in every_account(db)))
    raise NotFound(f"There is no account {name!r}.{hint}")


def add(write: Write, name: str, role: Role, password_hash: str) -> Row[Any]:
    name = _checked_name(name)
    if find(write.db, name):
        raise Conflict(f"There is an account {name!r} already.")
    row = {"name": name, "role": _for_people(role), "password_hash": password_hash}
    write.db.execute(insert(accounts), row | {"created_ns": write.now_ns})
    _changed(write, "The first account must be an admin.")
    return get(write.db, name)


def change(write: Write, name: str, role: Role | None, password_hash: str | None) -> Row[Any]:
    """A new password signs the account out everywhere."""
    name = get(write.db, name).name
    which = update(accounts).where(accounts.c.name == name)
    if role:
        write.db.execute(which.values(role=_for_people(role)))
    if password_hash:
        write.db.execute(which.values(password_hash=password_hash))
        write.db.execute(delete(sign_ins).where(sign_ins.c.account == name))
        guesses.forget(write, name)
    _changed(write)
    return get(write.db, name)


def remove(write: Write, name: str) -> None:
    """Its tokens and sign-ins go with it."""
    name = get(write.db, name).name
    for column in (accounts.c.name, tokens.c.account, sign_ins.c.account):
        write.db.execute(delete(column.table).where(column == name))
    _changed(write)


def add_token(
    write: Write, name: str, role: Role, account: str, assignees: Sequence[str] = ()
) -> tuple[Row[Any], str]:
    """The token's row, and its secret. With no `account`, it is nobody's."""
    answers_to = [each.strip() for each in assignees if each.strip()]
    if role is Role.WORKER:
        answers_to = answers_to or [name.strip()]
    elif answers_to:
        raise UsageError("Only a token with the worker role has assignees.")
    name, db = _checked_name(name), write.db
    if account:
        owner = get(db, account)
        if not role.rights <= Role(owner.role).rights:
            raise UsageError(f"The {role} role has rights that {owner.name} does not.")
        account = owner.name
    taken = set(db.scalars(select(tokens.c.name).where(tokens.c.account == account)))
    if name in taken:
        raise Conflict(f"There is a token {name!r} already. Revoke it, or choose another name.")
    if len(taken) >= MAX_EACH:
        raise Conflict(f"There are {MAX_EACH} tokens already, which is the limit.")
    secret, token_id = _new_secret(), new_id()
    row = {"id": token_id, "name": name, "account": account, "role": role.value}
    row["assignees"] = orjson.dumps(answers_to).decode()
    db.execute(insert(tokens), row | {"digest": digest_of(secret), "created_ns": write.now_ns})
    _changed(write, "Tokens are not checked until there is an account. Add an admin first.")
    return db.execute(select(tokens).where(tokens.c.id == token_id)).one(), secret


def assignees_of(token: Row[Any]) -> list[str]:
    """The names and groups that a worker token may answer to."""
    return list(orjson.loads(token.assignees))


def revoke(write: Write, token_id: str, *, owner: str | None = None) -> Row[Any]:
    """With an `owner`, other people's tokens are not found."""
    token = write.db.execute(select(tokens).where(tokens.c.id == token_id)).first()
    if token is None or owner not in (None, token.account):
        raise NotFound(f"There is no token with the id {token_id!r}.")
    write.db.execute(delete(tokens).where(tokens.c.id == token_id))
    _changed(write)
    return token


def sign_in(write: Write, account: Row[Any]) -> str:
    """Gives the cookie's secret. `account` is as it was when its password was checked."""
    now = find(write.db, account.name)
    if now is None or now.password_hash != account.password_hash:
        raise Conflict("This account has just been changed. Try again.")
    own = select(sign_ins.c.digest).where(sign_ins.c.account == account.name)
    oldest = own.order_by(sign_ins.c.expires_ns.desc()).offset(MAX_EACH - 1)
    _end_sign_ins(write, (sign_ins.c.expires_ns < write.now_ns) | sign_ins.c.digest.in_(oldest))
    secret, expires_ns = _new_secret(), write.now_ns + SIGN_IN_SECONDS * 10**9
    row = {"digest": digest_of(secret), "account": account.name, "expires_ns": expires_ns}
    write.db.execute(insert(sign_ins), row)
    return secret


def sign_out(write: Write, digest: str) -> None:
    _end_sign_ins(write, sign_ins.c.digest == digest)


def _end_sign_ins(write: Write, which: ColumnElement[bool]) -> None:
    write.db.execute(delete(sign_ins).where(which))
    write.advance(Counter.ACCESS)


def _changed(write: Write, if_no_admin: str = "That would leave no admin.") -> None:
    # This also means that a server which has had an account never opens to everyone again.
    if not write.db.execute(select(accounts).where(accounts.c.role == Role.ADMIN.value)).first():
        raise Conflict(if_no_admin)
    write.advance(Counter.ACCESS)


def _new_secret() -> str:
    return f"pilothouse_token_{secrets.token_hex(24)}"


def _checked_name(name: str) -> str:
    if not _NAME.fullmatch(normal(name)):
        raise UsageError(
            f"{name[:80]!r} can't be a name. Use up to 64 of a-z, 0-9 and . _ @ + -, "
            "beginning with a letter or digit."
        )
    return normal(name)


def _for_people(role: Role) -> str:
    if Right.READ not in role.rights:
        raise UsageError(f"The {role} role is for tokens. A person is a viewer, operator or admin.")
    return role.value
