"""Where a store is: a SQLite file, or a database in PostgreSQL."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from pilothouse.store.errors import CannotOpen

_POSTGRES = re.compile(r"postgres(?:ql)?(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
_FORMS = "sqlite:///pilothouse.db or postgresql://user:password@host/database"


@dataclass(frozen=True, slots=True)
class PostgresUrl:
    """Printing it gives no password."""

    #: As libpq takes it.
    whole: str = field(repr=False)
    shown: str

    def __str__(self) -> str:
        return self.shown


Location = Path | PostgresUrl


def locate(url: str) -> Location:
    """What a `--db` URL names. No error repeats the URL, which may hold a password."""
    if postgres := _POSTGRES.fullmatch(url.strip()):
        return _postgres(postgres[1])
    try:
        parsed = make_url(url.strip())
        if parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:"):
            return Path(str(parsed.database)).expanduser()
    except ArgumentError, ValueError:
        pass
    raise CannotOpen(f"A database is named by a URL such as {_FORMS}.")


def _postgres(rest: str) -> PostgresUrl:
    credentials, at, place = rest.rpartition("@")
    user = credentials.partition(":")[0]
    # libpq would take part of such a password for the host, and name it in its errors.
    if "@" in credentials or "/" in credentials or "?" in user:
        raise CannotOpen(
            "The PostgreSQL URL is ambiguous. In a user name, password or option, "
            "write @ as %40 and / as %2F."
        )
    return PostgresUrl(f"postgresql://{rest}", f"postgresql://{user}{at}{place.partition('?')[0]}")
