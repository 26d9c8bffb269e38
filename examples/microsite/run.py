"""Twelve peers build a website, talking only through the relay.

It starts a console of its own. With OTEL_EXPORTER_OTLP_ENDPOINT set it starts the relay alone,
and the spans go there.
"""

import argparse
import asyncio
import os
import signal
import sys
from datetime import UTC, datetime
from pathlib import Path

from team import HOME, REPORT, Problem
from team.config import Script, Spec, read


def moment(text: str) -> datetime:
    given = datetime.fromisoformat(text)
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def seconds(text: str) -> float:
    if not 0 <= float(text) <= 120:
        raise argparse.ArgumentTypeError("give from 0 to 120 seconds")
    return float(text)


def address(text: str) -> str:
    return (text if "://" in text else f"http://{text}").rstrip("/")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--server", type=address, metavar="URL", help="use a Pilothouse server that is running")
    add("--exit", action="store_true", help="don't keep the console up afterwards")
    add("--no-browser", action="store_true")
    add("--pace", type=seconds, default=1.0, help="seconds that a worker takes (1)")
    add("--dist", type=lambda text: Path(text).resolve(), default=HOME / "dist", metavar="DIR")
    add("--spec", type=Path, default=HOME / "spec.yaml", metavar="FILE")
    add("--script", type=Path, default=HOME / "script.yaml", metavar="FILE")
    add("--check", action="store_true", help="print the spec and script as read, and run nothing")
    add(
        "--freeze-time",
        type=moment,
        default=os.environ.get("MICROSITE_FREEZE_TIME") or None,
        metavar="ISO",
        help="the time that the reports give (MICROSITE_FREEZE_TIME)",
    )
    return parser.parse_args()


async def run(spec: Spec, script: Script, options: argparse.Namespace) -> int:
    from aiohttp import ClientError
    from team.flow import build

    work, loop = asyncio.current_task(), asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Only once, so that a second Ctrl-C can't cut the clean-up short.
        loop.add_signal_handler(number, lambda: work.cancelling() or work.cancel())
    try:
        return 0 if await build(spec, script, options) else 1
    except asyncio.CancelledError:
        return 130
    except ClientError as error:
        raise Problem(f"Can't reach the relay: {error}") from None


def main() -> int:
    sys.stdout.reconfigure(encoding="utf-8")
    options = parse()
    spec, script, dist = read(Spec, options.spec), read(Script, options.script), options.dist
    if options.check:
        print(spec.model_dump_json(indent=1), script.model_dump_json(indent=1), sep="\n")
        return 0
    if dist.exists() and not (dist / REPORT).exists() and (dist.is_file() or any(dist.iterdir())):
        raise Problem(f"{dist} holds something else. Give --dist a new or empty folder.")
    return asyncio.run(run(spec, script, options))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Problem as problem:
        sys.exit(str(problem))
    except KeyboardInterrupt:
        sys.exit(130)
