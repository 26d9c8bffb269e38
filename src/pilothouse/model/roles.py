"""Roles, and the rights that each one holds."""

from enum import StrEnum


class Right(StrEnum):
    #: Send telemetry, and receive the controls for one's own runs.
    SEND = "send"
    #: Take launched tasks.
    WORK = "work"
    READ = "read"
    #: Steer, answer, launch and write notes.
    ACT = "act"
    MANAGE = "manage"


class Role(StrEnum):
    """The first two are for tokens only."""

    AGENT = "agent"
    WORKER = "worker"
    VIEWER = "viewer"
    OPERATOR = "operator"
    ADMIN = "admin"

    @property
    def rights(self) -> frozenset[Right]:
        return _RIGHTS[self]


_RIGHTS = {
    Role.AGENT: frozenset({Right.SEND}),
    Role.WORKER: frozenset({Right.SEND, Right.WORK}),
    Role.VIEWER: frozenset({Right.READ}),
    Role.OPERATOR: frozenset(Right) - {Right.MANAGE},
    Role.ADMIN: frozenset(Right),
}
