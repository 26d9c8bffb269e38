"""The `pilothouse` command. Each command imports what it needs only when it runs."""

import io
import os
import sys
from contextlib import suppress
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
from pilothouse.cli.terminal import inert
from pilothouse.model.errors import PilothouseError

app = typer.Typer(
    help="Watch your agents live, catch them drifting, steer them back.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # The boxed help gives every flag a value, "<bool>", and breaks long lines of errors.
    rich_markup_mode=None,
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
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="pilothouse")
        finally:
            print(end="", flush=True)
    except PilothouseError as error:
        sys.exit(f"pilothouse: {error}")
    except UnicodeEncodeError as error:
        # Such an argument can't be refused up front, since it may be the name of a file.
        character = error.object[error.start]
        given = next((each for each in sys.argv[1:] if character in each), None)
        if not given or error.encoding != "utf-8":
            raise
        shown = os.fsencode(given).decode(errors="backslashreplace")
        sys.exit(f"pilothouse: The argument '{inert(shown)}' is not UTF-8 text.")
    except OSError as error:
        with suppress(OSError):
            sys.stdout.close()  # Or what is left in its buffer fails again at exit.
        if isinstance(error, BrokenPipeError):
            sys.exit(1)
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"pilothouse: {where}{error.strerror or error}.")


if __name__ == "__main__":
    main()
