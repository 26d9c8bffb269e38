"""`pilothouse serve`."""

import math
import os
import re
import sys
from pathlib import Path
from typing import Annotated
from urllib.parse import unquote, urlsplit

from typer import Option

from pilothouse.drift.stall import STALL_AFTER
from pilothouse.model.errors import UsageError
from pilothouse.model.prices import Price

Port = Annotated[int, Option(min=0, max=65535, help="The port, on 127.0.0.1. 0 takes a free one.")]
Data = Annotated[
    Path | None,
    Option(metavar="DIR", envvar="PILOTHOUSE_DATA", help="Where to keep the database."),
]
NoBrowser = Annotated[bool, Option("--no-browser", help="Don't open the console.")]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_BYTES = {"kb": 10**3, "mb": 10**6, "gb": 10**9, "tb": 10**12, "mib": 2**20, "gib": 2**30}


def serve(
    port: Port = 7531,
    data: Data = None,
    no_browser: NoBrowser = False,
    db: Annotated[
        str | None, Option(metavar="URL", help="A database, such as sqlite:///pilothouse.db.")
    ] = None,
    grpc_port: Annotated[
        int | None, Option(min=1, max=65535, help="Also take OTLP and agents over gRPC here.")
    ] = None,
    price: Annotated[
        list[str] | None,
        Option(
            metavar="MODEL=IN,OUT",
            help="Dollars per million tokens; cache read and write may follow. Repeatable.",
        ),
    ] = None,
    mask: Annotated[
        list[str] | None, Option(metavar="REGEX", help="Mask this too. Repeatable.")
    ] = None,
    no_content: Annotated[
        bool, Option("--no-content", help="Store no prompts, replies, arguments or results.")
    ] = False,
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
) -> None:
    """Run the server and its console."""
    from pilothouse.ingest.retention import Retention
    from pilothouse.server import run
    from pilothouse.server.settings import Settings

    size = _amount("--max-size", max_size, _BYTES, "10GB")
    settings = Settings(
        port=port,
        data=data,
        db=db,
        grpc_port=grpc_port,
        prices=dict(map(_price, price or ())),
        mask_patterns=mask or (),
        capture_content=not no_content,
        retention=Retention(_amount("--max-age", max_age, _SECONDS, "30d"), int(size or 0) or None),
        forward=forward and _backend(forward),
        forward_headers=_headers(os.environ.get("PILOTHOUSE_FORWARD_HEADERS", "")),
        stall_after=_amount("--stall-after", stall_after, _SECONDS, "5m") or STALL_AFTER,
        open_browser=not no_browser and sys.stdout.isatty(),
    )

    def announce(url: str) -> None:
        print(f"Pilothouse is at {url}\nIts data is in {settings.database}", flush=True)

    run.serve(settings, on_ready=announce)


def _amount(option: str, text: str | None, units: dict[str, int], example: str) -> float | None:
    if text is None:
        return None
    parts = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]+)", text.strip(), re.IGNORECASE)
    # 6M could be minutes or months, and the wrong guess deletes data.
    if not parts or parts[2] == "M" or float(parts[1]) * units.get(parts[2].lower(), 0) < 1:
        raise UsageError(
            f"{option} takes an amount such as {example}, not {text!r}. Units: {', '.join(units)}."
        )
    return float(parts[1]) * units[parts[2].lower()]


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
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
        raise UsageError(
            "--forward takes a URL such as http://localhost:4318. "
            "Credentials go in PILOTHOUSE_FORWARD_HEADERS."
        )
    return url


def _headers(text: str) -> dict[str, str]:
    """The form of OTEL_EXPORTER_OTLP_HEADERS."""
    pairs = [unquote(pair).partition("=") for pair in text.split(",") if pair.strip()]
    headers = {name.strip(): value.strip() for name, _, value in pairs}
    for name, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", name) and re.fullmatch(r"[ -~]+", value)):
            raise UsageError("PILOTHOUSE_FORWARD_HEADERS takes the form name=value,name=value.")
    return headers
