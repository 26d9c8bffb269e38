"""Where a server is, however the user wrote it."""

from ipaddress import ip_address
from typing import NamedTuple
from urllib.parse import urlsplit

from pilothouse.model.errors import UsageError

_WEB_SCHEMES = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_GRPC_SCHEMES = {"grpc": 4317, "grpcs": 443}
_AGENT_ROUTE = "/api/v1/agent"


class Address(NamedTuple):
    host: str
    port: int
    #: The path that a reverse proxy serves Pilothouse under, without a final slash.
    prefix: str
    secure: bool
    grpc: bool

    @classmethod
    def parse(cls, text: str) -> Address:
        """Takes host:port or a URL. Raises `UsageError` for anything else."""
        try:
            return cls._parse(text)
        except ValueError as error:
            shown = str(text).rpartition("@")[2].partition("?")[0]  # either may be a credential
            raise UsageError(
                f"{shown!r} is not a server address: {error}. "
                "Give host:port, or a URL such as https://pilothouse.example.com."
            ) from None

    @classmethod
    def _parse(cls, text: str) -> Address:
        if not isinstance(text, str):
            raise ValueError("it is not a string")
        scheme, explicit, rest = text.strip().rpartition("://")
        scheme = scheme.lower() if explicit else "http"
        url = urlsplit(f"//{rest}")
        default_port = (_WEB_SCHEMES | _GRPC_SCHEMES).get(scheme)
        if default_port is None:
            raise ValueError("the scheme must be http, https, ws, wss, grpc or grpcs")
        if "@" in url.netloc or url.query or url.fragment:
            raise ValueError("it can't hold a user, query or fragment (credentials go in token=)")
        if not url.hostname or len(rest.split()) > 1:
            raise ValueError("it has no host, or holds a space")
        if url.port == 0 or (url.port is None and not explicit):
            raise ValueError("it has no port")
        return cls(
            url.hostname,
            url.port or default_port,
            url.path.rstrip("/").removesuffix(_AGENT_ROUTE),
            secure=scheme in ("https", "wss", "grpcs"),
            grpc=scheme in _GRPC_SCHEMES,
        )

    def __str__(self) -> str:
        return f"{'grpc' if self.grpc else 'http'}{'s' * self.secure}://{self.target}{self.prefix}"

    @property
    def target(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def socket_url(self) -> str:
        return f"ws{'s' * self.secure}://{self.target}{self.prefix}{_AGENT_ROUTE}"

    @property
    def local(self) -> bool:
        """Whether it is this machine, which no proxy could reach."""
        try:
            address = ip_address(self.host)
        except ValueError:
            return self.host.rstrip(".").rpartition(".")[2] == "localhost"
        return address.is_loopback or address.is_unspecified
