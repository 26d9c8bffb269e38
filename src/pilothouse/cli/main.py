"""The `pilothouse` command. Each command imports what it needs only when it runs."""

import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from pilothouse.cli import (
    accounts,
    calibrate,
    connect,
    db,
    demo,
    flow,
    relay,
    serve,
    sessions,
    tail,
    team,
    transfer,
)
from pilothouse.model.errors import PilothouseError

app = typer.Typer(
    help="Watch your agents live, catch them drifting, steer them back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(demo.demo)
app.command()(serve.serve)
app.command()(team.worker)
app.command()(team.run)
app.command()(relay.relay)
app.command()(connect.connect)
app.command()(sessions.sessions)
app.command()(tail.tail)
app.command()(flow.flow)
app.command()(calibrate.calibrate)
app.command()(transfer.export)
app.command("import")(transfer.import_)
app.add_typer(accounts.account, name="account")
app.add_typer(accounts.token, name="token")
app.add_typer(db.db, name="db")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pilothouse {version('pilothouse')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Print the version.", callback=_print_version),
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app(prog_name="pilothouse")
    except PilothouseError as error:
        sys.exit(f"pilothouse: {error}")


if __name__ == "__main__":
    main()
