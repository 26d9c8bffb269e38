"""`pilothouse calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from pilothouse.cli.remote import Remote, ServerOption
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.drift import Profile
from pilothouse.model.errors import UsageError
from pilothouse.model.paths import to_segment


def calibrate(
    agent: Annotated[str, typer.Option(metavar="NAME", help="As the console shows it.")],
    rate: Annotated[
        float, typer.Option(help="The share of good runs that may get a warning.")
    ] = 0.05,
    marked_only: Annotated[
        bool, typer.Option("--marked-only", help="Learn only from sessions marked good.")
    ] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also save it, for DefaultSteerer(profile=FILE)."),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget", help="Delete the agent's profile instead.")
    ] = False,
    server: ServerOption = DEFAULT_SERVER,
) -> None:
    """Learn what is normal for an agent. Its stored sessions set what counts as drift."""
    if not 0 < rate < 1:
        raise UsageError(f"--rate is {rate:g}; give a share, such as 0.05 for 5%.")
    path = f"/profiles/{to_segment(agent)}"
    with Remote(server) as remote:
        if forget:
            with remote.stream("DELETE", path):
                print(f"The server uses the default limits for {agent!r} again.")
            return
        asked = {"false_alarm_rate": rate, "marked_only": marked_only}
        profile = Profile(**remote.call("POST", path, json=asked, timeout=900)["profile"])
    bound = profile.bound or 0
    print(
        f"Learned from {profile.good_runs} good runs of {agent!r}. The server uses it from now on."
    )
    print(f"Expect a warning on at most {bound:.1%} of good runs like them.")
    if bound > rate:
        print(
            f"That is above {rate:.1%}, because some of them show a fault that always warns, "
            "such as a failing loop. Mark those sessions bad, or gather more runs."
        )
    if out:
        try:
            profile.save(out)
        except OSError as error:
            raise UsageError(f"Can't write {out}: {error.strerror}.") from error
        print(f"Saved to {out}.")
