"""`pilothouse sessions`"""

import time
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
lazy from rich.cells import cell_len, set_cell_size
lazy from rich.console import Console
lazy from rich.text import Text

from pilothouse.cli import terminal
from pilothouse.cli.amounts import AMOUNT, SECONDS, amount
from pilothouse.cli.remote import JsonOption, Remote, ServerOption
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.model.errors import UsageError
from pilothouse.model.session import SessionStatus
from pilothouse.model.text import shorten

_PAGE = 200
#: The width that a terminal needs for each of these columns, so that titles keep some room.
_NEEDS = {"STARTED": 100, "TOKENS": 120, "TOOK": 130, "SPANS": 140}


def sessions(
    search: Annotated[str, typer.Argument(help="Words in names, prompts, replies or errors.")] = "",
    status: Annotated[
        list[SessionStatus] | None,
        typer.Option(
            "--status",
            metavar="STATUS",
            help=f"One of: {', '.join(SessionStatus)}. May be repeated.",
        ),
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="May be repeated.")
    ] = None,
    agent: Annotated[str, typer.Option(help="Only those with this agent.")] = "",
    model: Annotated[str, typer.Option(help="Only those that called this model.")] = "",
    tool: Annotated[str, typer.Option(help="Only those that called this tool.")] = "",
    since: Annotated[str, typer.Option(metavar="TIME", help="2h (ago), or 2027-03-25.")] = "",
    until: Annotated[str, typer.Option(metavar="TIME", help="Likewise. With no zone, local.")] = "",
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The most to list.")] = 20,
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """List or search the sessions on a server."""
    filters = {
        "q": search,
        "status": [each.value for each in status or ()],
        "label": label,
        "agent": agent,
        "model": model,
        "tool": tool,
        "since": _moment("--since", since),
        "until": _moment("--until", until),
    }
    found: list[dict[str, Any]] = []
    cursor = None
    with Remote(server) as remote:
        while len(found) < limit:
            size = min(_PAGE, limit - len(found))
            page = remote.get("/sessions", **filters, limit=size, cursor=cursor)
            found += page["items"]
            if not (cursor := page["next_cursor"]):
                break
    if as_json:
        terminal.print_json(found)
    elif found:
        _print_table(found)
    elif any(filters.values()):
        typer.echo("No session matches.", err=True)
    else:
        typer.echo("No sessions yet. `pilothouse connect` shows how to send some.", err=True)
    if cursor and not as_json:
        typer.echo("There are more: raise --limit.", err=True)


def _moment(option: str, text: str) -> str:
    """A time with no zone is local, as in the table."""
    if AMOUNT.fullmatch(text) and (ago := amount(option, text, SECONDS, "2h")):
        return datetime.fromtimestamp(max(time.time() - ago, 0), UTC).isoformat()
    try:
        return text and datetime.fromisoformat(text).astimezone(UTC).isoformat()
    except ValueError, OverflowError:
        raise UsageError(
            f"{option} takes a time such as 2h (ago), 2027-03-25 or 2027-03-25T14:30, not {text!r}."
        ) from None


def _print_table(found: list[dict[str, Any]]) -> None:
    console = Console(soft_wrap=True)
    rows = [_cells(session) for session in found]
    rows.insert(0, {name: name for name in rows[0]})
    if console.is_terminal:
        room = console.width
        rows = [{k: v for k, v in row.items() if _NEEDS.get(k, 0) <= room} for row in rows]
    widths = {name: max(cell_len(row[name]) for row in rows) for name in rows[0]}
    for row in rows:
        # An id is never cut, since the next command needs it. The title takes what room is left.
        line = Text(style="bold" if row is rows[0] else "")
        for name, cell in row.items():
            if name == "TITLE":
                line.append(cell)
            elif name in ("TOOK", "SPANS", "TOKENS", "COST"):
                line.append(cell.rjust(widths[name]) + "  ")
            else:
                style = terminal.STATUS_STYLES.get(cell) if name == "STATUS" else None
                line.append(set_cell_size(cell, widths[name]) + "  ", style)
        if console.is_terminal:
            line.truncate(max(console.width, widths["ID"] + 1), overflow="ellipsis")
        console.print(line)


def _cells(session: dict[str, Any]) -> dict[str, str]:
    started, ended = session["started_ms"], session["ended_ms"]
    return {
        "ID": terminal.inert(session["id"]),
        "STATUS": session["status"],
        "STARTED": f"{datetime.fromtimestamp(started / 1000):%Y-%m-%d %H:%M}",
        "TOOK": "" if ended is None else terminal.duration(ended - started),
        "SPANS": f"{session['span_count']:,}",
        "TOKENS": f"{session['input_tokens'] + session['output_tokens']:,}",
        "COST": terminal.cost(session),
        "TITLE": terminal.inert(shorten(session["title"], 80)),
    }
