"""`pilothouse worker` and `pilothouse run`."""

import os
import sys
import time
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Annotated, Any
lazy import asyncio

import typer
from typer import Argument, Option
lazy from pydantic import ValidationError

from pilothouse.cli import terminal
from pilothouse.cli.remote import JsonOption, Remote, ServerOption, session_path, web_address
from pilothouse.cli.tail import tail
from pilothouse.client.config import DEFAULT_SERVER, ClientConfig
from pilothouse.model.errors import PilothouseError, UsageError
from pilothouse.model.ids import new_id
lazy from pilothouse.workers.connect import work_for
lazy from pilothouse.workers.loading import load
lazy from pilothouse.workers.order import Order
lazy from pilothouse.workers.planfile import explain, read_order
lazy from pilothouse.workers.temporal.executor import require_sdk
lazy from pilothouse.workers.temporal.worker import work_on
lazy from pilothouse.workers.worker import offer_of

Slots = Annotated[
    int, Option(metavar="N", min=1, max=1000, help="How many tasks an agent takes at once.")
]


def worker(
    context: typer.Context,
    target: Annotated[str, Argument(metavar="MODULE:OBJECT", help="Anything that wrap takes.")],
    server: ServerOption = DEFAULT_SERVER,
    group: Annotated[
        list[str] | None, Option(metavar="NAME", help="Also take this group's tasks. Repeatable.")
    ] = None,
    name: Annotated[str, Option(help="In place of the agent's own.")] = "",
    slots: Slots = 4,
    temporal: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Take a TemporalExecutor's tasks, not the server's. The namespace, API key and "
            "TLS come from Temporal's own variables or profile, such as TEMPORAL_NAMESPACE.",
        ),
    ] = None,
) -> None:
    """Put an agent on call for a server's tasks, until Ctrl-C. Its code stays here."""
    if temporal is not None:
        require_sdk("--temporal")
    address, runner = web_address(server), load(target)
    config = ClientConfig(server, token=os.environ.get("PILOTHOUSE_TOKEN"))
    try:
        groups = [each.strip() for each in group or ()]
        offer = offer_of(runner, target, name=name.strip(), groups=groups, slots=slots)
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    if temporal is None:
        work = work_for(address, config.token, runner, offer, _tell)
    else:
        source = context.get_parameter_source("server")
        console = None if source and source.name == "DEFAULT" else config
        work = work_on(temporal, runner, offer, console, renamed=bool(name.strip()), tell=_tell)
    with suppress(KeyboardInterrupt):
        asyncio.run(work)


def run(
    work: Annotated[str, Argument(metavar="PROMPT|PLAN.yaml", help="What to do.")],
    assignee: Annotated[
        str | None, Option("--assignee", "--agent", help="An agent or a group.")
    ] = None,
    priority: Annotated[int | None, Option(help="The highest goes first.")] = None,
    retries: Annotated[int | None, Option(help="For a task that fails or is lost.")] = None,
    session: Annotated[str | None, Option(help="Continue this session.")] = None,
    detach: Annotated[bool, Option("--detach", help="Print the session's id, and leave.")] = False,
    check: Annotated[bool, Option("--check", help="Print what would be launched.")] = False,
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """Launch a prompt or a plan, and print its result. Exits with 1 unless it completes."""
    options = {"assignee": assignee, "priority": priority, "retries": retries}
    order = _order(work, options | {"session_id": session})
    if check:
        terminal.print_json(order)
        return
    with Remote(server) as remote:
        once = {"Idempotency-Key": new_id()}  # A busy server is asked again.
        launched = remote.call("POST", "/launches", json=order, headers=once)
        session_id, path = launched["session_id"], session_path(launched["session_id"])
        for warning in launched["warnings"]:
            _tell(warning)
        if detach:
            terminal.print_json(launched) if as_json else print(session_id)
            return
        _tell(f"Watch it at {remote.address}{path}. Ctrl-C leaves it running.")
        with suppress(typer.Exit), redirect_stdout(sys.stderr):
            tail(session_id, until_done=True, server=server)
        while not (ended := _if_ended(remote, path, launched["run_id"])):
            time.sleep(1)  # It was a later run of the same session that ended.
    if as_json:
        terminal.print_json({"session_id": session_id} | ended)
    elif output := ended["output"]:
        lines = output.expandtabs().splitlines()
        print("\n".join(map(terminal.inert, lines)) if sys.stdout.isatty() else output)
    if ended["status"] != "completed":
        raise PilothouseError(terminal.inert(ended["reason"]))


def _if_ended(remote: Remote, path: str, run_id: str) -> dict[str, Any] | None:
    runs = remote.get(f"{path}/runs", limit=100_000)["items"]
    return next((run for run in runs if run["id"] == run_id and run["ended_ms"]), None)


def _order(work: str, options: dict[str, Any]) -> dict[str, Any]:
    # A mistyped file's name must not be launched as a prompt.
    named = work.lower().endswith((".yaml", ".yml", ".json"))
    if named and (len(work.split()) == 1 or os.path.exists(work)):  # noqa: PTH110
        fields = read_order(Path(work)).model_dump()
    else:
        fields = {"prompt": work}
    try:
        given = {name: value for name, value in options.items() if value is not None}
        return Order.model_validate(fields | given).model_dump(exclude_defaults=True)
    except ValidationError as error:
        raise UsageError(explain(error)) from error


def _tell(line: str) -> None:
    typer.echo(terminal.inert(line), err=True)
