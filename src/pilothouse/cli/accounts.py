"""`pilothouse account` and `pilothouse token`. They open the database, so they need no sign-in."""

import sys
from collections.abc import Callable, Generator, Iterable
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option
lazy from sqlalchemy import inspect

from pilothouse.cli.serve import Data, Db
from pilothouse.model.errors import UsageError
from pilothouse.model.roles import Role
lazy from pilothouse.server.access.passwords import hashed
lazy from pilothouse.server.settings import Settings
lazy from pilothouse.store.queries import accounts, audit
lazy from pilothouse.store.store import connect
lazy from pilothouse.store.writer import Write, Writer

if TYPE_CHECKING:
    from pilothouse.store.database import Database


account = typer.Typer(help="Manage who can sign in, on the server's machine.", no_args_is_help=True)
token = typer.Typer(help="Manage API tokens, on the server's machine.", no_args_is_help=True)


class PersonRole(StrEnum):
    """The other roles are for tokens."""

    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"


@account.command("add")
def add_account(
    name: str,
    role: Annotated[PersonRole, Option()],
    data: Data = None,
    db: Db = None,
) -> None:
    """Add a person. The password is asked for, or read from standard input."""
    hashed = _new_password()
    with _opened(data, db, create=True) as database:
        row = _change(
            database,
            "add an account",
            f"{name} · {role}",
            lambda w: accounts.add(w, name, Role(role), hashed),
        )
        print(f"Added {row.name} as {role}, in {database.location}")


@account.command("change")
def change_account(
    name: str,
    role: PersonRole | None = None,
    password: Annotated[bool, Option("--password", help="Ask for a new one.")] = False,
    data: Data = None,
    db: Db = None,
) -> None:
    """Change a person's role or password."""
    new_role = Role(role) if role else None
    if not (role or password):
        raise UsageError("Pass --role, --password or both.")
    with _opened(data, db) as database:
        hashed = _new_password() if password else None
        subject = " · ".join(filter(None, (name, role, hashed and "new password")))
        _change(
            database,
            "change an account",
            subject,
            lambda w: accounts.change(w, name, new_role, hashed),
        )
    print(f"Changed {name}.")


@account.command("remove")
def remove_account(name: str, data: Data = None, db: Db = None) -> None:
    """Remove a person, and revoke their tokens."""
    with _opened(data, db) as database:
        _change(database, "remove an account", name, lambda write: accounts.remove(write, name))
    print(f"Removed {name}, and revoked their tokens.")


@account.command("list")
def list_accounts(data: Data = None, db: Db = None) -> None:
    """List people and their roles."""
    with _opened(data, db) as database, database.reading() as reading:
        _print_table("NAME ROLE", ((row.name, row.role) for row in accounts.every_account(reading)))


@token.command("add")
def add_token(
    name: str,
    role: Role = Role.AGENT,
    owner: Annotated[
        str, Option("--account", metavar="NAME", help="Credit what it does to this person.")
    ] = "",
    assignee: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A name or group that a worker may answer to, or *. Repeatable. "
            "By default, only the token's name.",
        ),
    ] = None,
    data: Data = None,
    db: Db = None,
) -> None:
    """Print a new token. It can't be shown again."""
    with _opened(data, db) as database:
        _, secret = _change(
            database,
            "add a token",
            f"{name} · {role}",
            lambda w: accounts.add_token(w, name, role, owner, assignee or ()),
        )
    print(secret)


@token.command("revoke")
def revoke_token(
    which: Annotated[str, Argument(metavar="NAME_OR_ID")], data: Data = None, db: Db = None
) -> None:
    """Revoke a token. A running server closes its sockets within a second."""

    def revoke(write: Write) -> None:
        named = [
            t.id for t in accounts.every_token(write.db) if accounts.normal(which) in (t.id, t.name)
        ]
        if len(named) != 1:
            problem = f"{len(named)} tokens are" if named else "No token is"
            raise UsageError(
                f"{problem} called {which!r}. `pilothouse token list` shows their ids."
            )
        accounts.revoke(write, named[0])

    with _opened(data, db) as database:
        _change(database, "revoke a token", which, revoke)
    print(f"Revoked {which}.")


@token.command("list")
def list_tokens(data: Data = None, db: Db = None) -> None:
    """List tokens, without their secrets."""
    with _opened(data, db) as database, database.reading() as reading:
        tokens = accounts.every_token(reading)
    rows = [(t.id, t.name, t.role, t.account, ",".join(accounts.assignees_of(t))) for t in tokens]
    _print_table("ID NAME ROLE ACCOUNT ASSIGNEES", rows)


@contextmanager
def _opened(data: Path | None, db: str | None, *, create: bool = False) -> Generator[Database]:
    """Without the store's lock, so a server may be running."""
    location = Settings(data=data, db=db).database
    if isinstance(location, Path) and not (create or location.exists()):
        raise UsageError(f"There is no database at {location}. Pass the server's --data.")
    with closing(connect(location)) as database:
        if database.shared and not create:
            with database.reading() as reading:
                if not inspect(reading).get_table_names():
                    raise UsageError(f"{location} is empty. Pass the server's --db.")
        database.migrate()
        yield database


def _change[T](database: Database, action: str, subject: str, job: Callable[[Write], T]) -> T:
    def audited(write: Write) -> T:
        audit.record(write, audit.Entry("command line", action, subject))
        return job(write)

    with closing(Writer(database)) as writer:
        return writer.submit(audited).result()


def _new_password() -> str:
    if sys.stdin.isatty():
        return hashed(typer.prompt("Password", hide_input=True, confirmation_prompt=True))
    try:
        line = sys.stdin.buffer.readline().decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError("The password is not UTF-8 text.") from None
    return hashed(line.rstrip("\r\n"))


def _print_table(heading: str, rows: Iterable[Iterable[str]]) -> None:
    table = [heading.split(), *map(list, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())
