"""A running server, as the commands that talk to one see it."""

import os
import time
from collections.abc import Generator
from contextlib import contextmanager
from typing import Annotated, Any, Self
from urllib.parse import quote

import orjson
import typer
lazy import httpx2
lazy from httpx2 import Response

from pilothouse.client.address import Address
from pilothouse.client.config import ClientConfig
from pilothouse.model.errors import PilothouseError, UsageError

ServerOption = Annotated[
    str,
    typer.Option(
        "--server",
        envvar="PILOTHOUSE_SERVER",
        metavar="ADDRESS",
        help="host:port or a URL. A token is read from PILOTHOUSE_TOKEN.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]

#: How long to keep asking a server that says it is busy.
_PATIENCE_S = 120


class Unreachable(PilothouseError):
    """No answer came, or it was cut short."""


class Refused(PilothouseError):
    """The server answered with an error."""


def web_address(server: str) -> Address:
    address = Address.parse(server)
    if address.grpc:
        raise UsageError(f"{address} is a gRPC address. Give the one that the console is on.")
    return address


def session_path(session_id: str) -> str:
    # Dots too, or a session named ".." would be read as a step up the path.
    return "/sessions/" + quote(session_id, safe="").replace(".", "%2E")


class Remote:
    def __init__(self, server: str) -> None:
        self.address = web_address(server)
        token = ClientConfig(server, token=os.environ.get("PILOTHOUSE_TOKEN")).token
        self._http = httpx2.Client(
            base_url=f"{self.address}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx2.Timeout(60, connect=5),
            trust_env=not self.address.local,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def get(self, path: str, **query: Any) -> Any:
        """Parameters that are None or empty are left out."""
        given = {name: value for name, value in query.items() if value not in (None, "", [])}
        return self.call("GET", path, params=given)

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            try:
                return orjson.loads(response.read())
            except orjson.JSONDecodeError:
                raise Refused(f"What answers at {self.address} is not Pilothouse.") from None

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Generator[Response]:
        deadline = time.monotonic() + _PATIENCE_S
        try:
            while True:
                with self._http.stream(method, path, **options) as response:
                    if response.is_success:
                        yield response
                        return
                    if response.status_code in (502, 504):
                        raise Unreachable(f"The proxy at {self.address} has lost its server.")
                    wait = response.headers.get("retry-after", "")
                    if not wait.isdecimal() or time.monotonic() + int(wait) > deadline:
                        raise self._refusal(response)
                time.sleep(max(int(wait), 1))
        except httpx2.ConnectError as error:
            raise Unreachable(
                f"Can't reach a server at {self.address}: {error}. "
                "Start one with `pilothouse serve`, or pass --server."
            ) from error
        except httpx2.HTTPError as error:
            raise Unreachable(f"Lost the server at {self.address}: {error}.") from error

    def _refusal(self, response: Response) -> Refused:
        try:
            detail = orjson.loads(response.read())["detail"]
        except orjson.JSONDecodeError, LookupError, TypeError:
            detail = f"{self.address} answered {response.status_code} {response.reason_phrase}."
        advice = " Set PILOTHOUSE_TOKEN to a valid token." if response.status_code == 401 else ""
        return Refused(f"{detail}{advice}")
