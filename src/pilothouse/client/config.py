"""A client's settings."""

import os
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Self

from pilothouse.client.address import Address
from pilothouse.model.errors import UsageError

DEFAULT_SERVER = "127.0.0.1:7531"


@dataclass(frozen=True, slots=True)
class ClientConfig:
    """Where telemetry goes, and what it may hold. Raises `UsageError` for a bad value."""

    #: host:port, or an http(s), ws(s) or grpc(s) URL. gRPC needs the `grpc` extra, and does not
    #: survive `fork`. Proxy variables apply, except to loopback.
    server_addr: str = DEFAULT_SERVER
    _: KW_ONLY
    token: str | None = field(default=None, repr=False)
    #: Regular expressions to mask, besides the well-known secret formats.
    mask_patterns: Sequence[str] = ()
    #: False leaves out prompts, replies, and tools' arguments and results.
    capture_content: bool = True
    #: Where unsent records wait. By default, a folder in the user's state directory.
    spool_dir: str | os.PathLike[str] | None = None
    #: The most that may wait there for this server and token, in bytes. 0 writes nothing to disk.
    spool_limit: int = 2**30

    def __post_init__(self) -> None:
        Address.parse(self.server_addr)
        token = (self.token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise UsageError("The token holds a character that no token has. Copy it again.")
        if self.spool_limit < 0:
            raise UsageError(f"spool_limit is {self.spool_limit}; it must be 0 or more bytes.")
        object.__setattr__(self, "token", token or None)
        object.__setattr__(self, "mask_patterns", checked_patterns(self.mask_patterns))
        if self.spool_dir is not None:  # the program may change directory later
            folder = os.path.abspath(os.path.expanduser(self.spool_dir))  # noqa: PTH100, PTH111
            object.__setattr__(self, "spool_dir", folder)

    @classmethod
    def from_environ(cls) -> Self:
        """Read `PILOTHOUSE_SERVER` and `PILOTHOUSE_TOKEN`. An empty one counts as unset."""
        server = os.environ.get("PILOTHOUSE_SERVER", "").strip()
        return cls(server or DEFAULT_SERVER, token=os.environ.get("PILOTHOUSE_TOKEN"))


def checked_patterns(patterns: Sequence[str]) -> tuple[str, ...]:
    """Fail now, in the caller, rather than when there is a secret to mask."""
    checked = (patterns,) if isinstance(patterns, str) else tuple(patterns)
    for pattern in checked:
        try:
            re.compile(pattern)
        except re.error as error:
            raise UsageError(f"The mask pattern {pattern!r} is not valid: {error}.") from error
    return checked
