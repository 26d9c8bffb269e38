"""Who is calling. Every route under `/api` and `/v1` depends on this."""

import getpass
from functools import cache
from typing import Annotated

from fastapi import Depends


@cache
def _os_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as a user that has no name.
        return "local"


async def caller() -> str:
    """Only this machine can connect, so it is whoever runs the server."""
    return _os_user()


#: Annotate a route's parameter with this. An author never comes from a request's body.
Author = Annotated[str, Depends(caller)]
