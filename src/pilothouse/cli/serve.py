"""`pilothouse serve`."""

import math
import os
import re
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from typer import Option

from pilothouse.cli.amounts import BYTES, SECONDS, amount
from pilothouse.cli.team import Slots
from pilothouse.cli.terminal import inert
from pilothouse.client.address import Address
from pilothouse.drift.stall import STALL_AFTER
from pilothouse.model.errors import UsageError
from pilothouse.model.prices import Price
lazy from pilothouse.ingest.upkeep.retention import Retention
lazy from pilothouse.relay.topology import chosen
lazy from pilothouse.server import run
lazy from pilothouse.server.settings import Settings

Port = Annotated[
    int, Option(metavar="PORT", min=0, max=65535, help="The port. 0 takes a free one.")
]
Data = Annotated[
    Path | None,
    Option(metavar="DIR", envvar="PILOTHOUSE_DATA", help="Where to keep the database."),
]
Db = Annotated[
    str | None,
    Option(
        metavar="URL",
        envvar="PILOTHOUSE_DB",
        help="A database: postgresql://user@host/name, or sqlite:///pilothouse.db.",
    ),
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Don't open the console.")]
Mask = Annotated[list[str] | None, Option(metavar="REGEX", help="Mask this too. Repeatable.")]
NoContent = Annotated[
    bool, Option("--no-content", help="Keep no prompts, replies, arguments or results.")
]
TopologyName = Annotated[
    str | None, Option(metavar="star|open", help="Which A2A peers may call which. Default: star.")
]
Allow = Annotated[
    list[str] | None,
    Option(metavar="FROM:TO", help="Allow only these A2A calls: ids, @roles or *. Repeatable."),
]


def serve(
    port: Port = 7531,
    data: Data = None,
    no_browser: NoBrowser = False,
    agent: Annotated[
        list[str] | None,
        Option(metavar="MODULE:OBJECT", help="Host this agent, to launch work on. Repeatable."),
    ] = None,
    slots: Slots = 4,
    db: Db = None,
    host: Annotated[
        str, Option(metavar="IP", help="Listen here. Beyond loopback, it needs accounts.")
    ] = "127.0.0.1",
    public_url: Annotated[
        str | None, Option(metavar="URL", help="Its address behind a proxy. It needs accounts.")
    ] = None,
    grpc_port: Annotated[
        int | None,
        Option(metavar="PORT", min=1, max=65535, help="Also take OTLP and agents over gRPC here."),
    ] = None,
    price: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL=IN,OUT",
            help="Dollars per million tokens; cache read and write may follow. Repeatable.",
        ),
    ] = None,
    mask: Mask = None,
    no_content: NoContent = False,
    max_age: Annotated[
        str | None, Option(metavar="30d", help="Delete sessions that have been quiet this long.")
    ] = None,
    max_size: Annotated[
        str | None, Option(metavar="10GB", help="Delete the oldest sessions past this size.")
    ] = None,
    forward: Annotated[
        str | None, Option(metavar="URL", help="Pass spans on to this OTLP/HTTP backend.")
    ] = None,
    stall_after: Annotated[
        str | None, Option(metavar="5m", help="Call a trace stalled after this much silence.")
    ] = None,
    topology: TopologyName = None,
    allow: Allow = None,
) -> None:
    """Run the server and its console."""
    size = amount("--max-size", max_size, BYTES, "10GB")
    settings = Settings(
        host=_host(host),
        public=_public(public_url) if public_url else None,
        port=port,
        data=data,
        db=db,
        grpc_port=grpc_port,
        prices=dict(map(_price, price or ())),
        mask_patterns=mask or (),
        capture_content=not no_content,
        retention=Retention(amount("--max-age", max_age, SECONDS, "30d"), int(size or 0) or None),
        forward=forward and _backend(forward),
        forward_headers=_headers(os.environ.get("PILOTHOUSE_FORWARD_HEADERS", "")),
        stall_after=amount("--stall-after", stall_after, SECONDS, "5m") or STALL_AFTER,
        topology=chosen(topology, allow or ()),
        agents=agent or (),
        slots=slots,
        progress=lambda line: print(inert(line), flush=True),
        open_browser=not no_browser and sys.stdout.isatty(),
    )

    def announce(url: str) -> None:
        print(f"Pilothouse is at {url}\nIts data is in {settings.database}", flush=True)
        if settings.shared and not url.startswith("https:"):
            print("Passwords and tokens cross the network in the clear: see docs/accounts.md.")

    run.serve(settings, on_ready=announce)


def _host(text: str) -> str:
    try:
        return "127.0.0.1" if text == "localhost" else str(ip_address(text.strip(" []")))
    except ValueError:
        raise UsageError(
            f"--host takes an IP address, such as 0.0.0.0, not {text!r}. See also --public-url."
        ) from None


def _public(url: str) -> Address:
    if not re.match(r"\s*https?://", url, re.IGNORECASE):
        raise UsageError("--public-url takes a URL such as https://example.com/pilothouse.")
    address = Address.parse(url)
    # It goes into the console's page and the cookie, and must not be mistaken for a route.
    if not re.fullmatch(
        r"(?!/(api|v1|a2a|assets)(/|$))(/[\w~-][\w.~-]*)*", address.prefix, re.ASCII
    ):
        raise UsageError(f"--public-url can't have the path {address.prefix!r}. Try /pilothouse.")
    return address


def _price(text: str) -> tuple[str, Price]:
    model, _, numbers = text.rpartition("=")
    try:
        rates = [float(number.strip().lstrip("$")) for number in numbers.split(",")]
    except ValueError:
        rates = []
    if not model.strip() or not 2 <= len(rates) <= 4 or not all(0 <= r < math.inf for r in rates):
        raise UsageError(f"--price takes the form my-model=0.5,1.5, not {text!r}.")
    names = ("input", "output", "cache_read", "cache_write")
    return model.strip(), Price(**dict(zip(names, rates, strict=False)))


def _backend(url: str) -> str:
    with suppress(ValueError):  # from a malformed host or port
        parts = urlsplit(url)
        reachable = parts.hostname and parts.port != 0
        if parts.scheme in ("http", "https") and reachable and "@" not in parts.netloc:
            return url
    raise UsageError(
        "--forward takes a URL such as http://localhost:4318. "
        "Credentials go in PILOTHOUSE_FORWARD_HEADERS."
    )


def _headers(text: str) -> dict[str, str]:
    """The form of OTEL_EXPORTER_OTLP_HEADERS."""
    pairs = [unquote(pair).partition("=") for pair in text.split(",") if pair.strip()]
    headers = {name.strip(): value.strip() for name, _, value in pairs}
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name) and re.fullmatch(r"[ -~]+", value)):
            raise UsageError("PILOTHOUSE_FORWARD_HEADERS takes the form name=value,name=value.")
    return headers
