"""How a server is set up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address
from pathlib import Path

from platformdirs import user_data_path

from pilothouse.client.address import Address
from pilothouse.drift.stall import STALL_AFTER
from pilothouse.ingest.upkeep.retention import Retention
from pilothouse.model.prices import Price
from pilothouse.relay.topology import Topology, star
from pilothouse.store.location import Location, locate

HOST = "127.0.0.1"


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    #: An IP address.
    host: str = HOST
    #: Where people reach it, if that is through a proxy.
    public: Address | None = None
    #: 0 takes any free port.
    port: int = 7531
    #: None is the user's data folder.
    data: Path | None = None
    #: A database URL, in place of the file in `data`.
    db: str | None = field(default=None, repr=False)
    grpc_port: int | None = None
    #: By model name.
    prices: Mapping[str, Price] = field(default_factory=dict)
    #: Regular expressions to mask, besides the well-known secret formats.
    mask_patterns: Sequence[str] = ()
    capture_content: bool = True
    retention: Retention = field(default_factory=Retention)
    #: The OTLP/HTTP address of another backend.
    forward: str | None = None
    forward_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    #: Seconds of silence after which a trace with an open span is stalled.
    stall_after: float = STALL_AFTER
    #: Which of the relay's peers may call which.
    topology: Topology = star
    #: The agents to host, each as MODULE:OBJECT, and how many tasks each takes at once.
    agents: Sequence[str] = ()
    slots: int = 4
    #: Given a line, from a thread of its own, whenever a launched run moves on.
    progress: Callable[[str], None] | None = None
    open_browser: bool = False
    #: Starts a run of the demo's team, and gives its session's id.
    demo: Callable[[], str] | None = None

    @property
    def shared(self) -> bool:
        """Whether other machines can reach it."""
        return bool(self.public) or not ip_address(self.host).is_loopback

    @property
    def public_url(self) -> str:
        """As a browser writes it, with no default port. Empty if there is none."""
        if not (public := self.public):
            return ""
        host = public.target.removesuffix(":443" if public.secure else ":80")
        return f"http{'s' * public.secure}://{host}{public.prefix}"

    def own_address(self, port: int) -> Address:
        return Address(self.host, port, "", secure=False, grpc=False)

    @property
    def database(self) -> Location:
        return locate(self.db) if self.db else self.file

    @property
    def file(self) -> Path:
        """The database, unless `db` names another."""
        return (self.data or user_data_path("pilothouse")).expanduser() / "pilothouse.db"
