"""Who is calling, as the checkpoint found before the route ran."""

import getpass
from collections.abc import Iterable
from functools import cache
from typing import Annotated, NamedTuple

from fastapi import Depends
from starlette.requests import HTTPConnection

from pilothouse.model.roles import Right, Role
from pilothouse.server.access.denied import Denied

_HELD_BY = {
    Right.SEND: "an agent token",
    Right.WORK: "a worker token",
    Right.READ: "a viewer",
    Right.ACT: "an operator",
    Right.MANAGE: "an admin",
}


class Caller(NamedTuple):
    #: Who its controls, answers and notes are credited to.
    name: str
    role: Role
    #: Those of its role, less any that a token's owner has since lost.
    rights: frozenset[Right]
    account: str = ""
    #: The token's name. Empty for a sign-in.
    token: str = ""
    digest: str = ""
    expires_ns: int = 0
    #: The names and groups that it may answer to as a worker. "*" is any.
    assignees: frozenset[str] = frozenset("*")

    @property
    def sender(self) -> str:
        """Who its runs belong to. A token that replaces one of the same name takes them over."""
        return f"{self.account}/{self.token}" if self.digest else ""

    def require(self, right: Right) -> None:
        if right not in self.rights:
            demoted = right in self.role.rights
            why = f"{self.account} has lost that right" if demoted else f"your role is {self.role}"
            raise Denied(403, f"This needs {_HELD_BY[right]}, and {why}.")

    def require_names(self, names: Iterable[str]) -> None:
        """Whoever answers to a name is sent its tasks, and is believed about their results."""
        for name in () if "*" in self.assignees else names:
            if name not in self.assignees:
                short = name.encode()[:60].decode(errors="ignore")  # It ends a socket: 123 bytes.
                raise Denied(403, f"'{short}' is not among the assignees of this worker token.")


@cache
def local_caller() -> Caller:
    """With no account, only this machine can connect, so it is whoever runs the server."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:  # A container may run as a user that has no name.
        name = "local"
    return Caller(name, Role.ADMIN, Role.ADMIN.rights)


async def _caller(connection: HTTPConnection) -> Caller:
    caller: Caller = connection.scope["user"]
    return caller


async def _author(connection: HTTPConnection) -> str:
    return (await _caller(connection)).name


#: Annotate a route's parameter with one of these. An author never comes from a request's body.
Calling = Annotated[Caller, Depends(_caller)]
Author = Annotated[str, Depends(_author)]
