"""`pilothouse demo`."""

import sys
from typing import Annotated

from typer import Option
lazy from platformdirs import user_data_path

from pilothouse.cli.serve import Data, NoBrowser, Port
lazy from pilothouse.demo.host import Demo
lazy from pilothouse.server import run
lazy from pilothouse.server.settings import Settings


def demo(
    port: Port = 7531,
    data: Data = None,
    no_browser: NoBrowser = False,
    speed: Annotated[
        float, Option(metavar="FACTOR", min=0.1, max=1000, help="How fast the team works.")
    ] = 1,
) -> None:
    """Run the server with a team of agents to watch and steer. It needs no API key."""
    host = Demo(speed)
    settings = Settings(
        port=port,
        data=data or user_data_path("pilothouse") / "demo",
        demo=host.start,
        open_browser=not no_browser and sys.stdout.isatty(),
    )

    def begin(url: str) -> None:
        host.connect(url)
        host.start()
        print(f"The demo is at {url}\nOnly its model is scripted. Ctrl-C ends it.", flush=True)

    run.serve(settings, on_ready=begin)
