"""Showing agents' words and figures in a terminal."""

import re
import sys
from typing import TYPE_CHECKING, Any

import orjson
lazy from rich import progress as bars
lazy from rich.console import Console

from pilothouse.model.text import counted as counted
from pilothouse.model.text import duration as duration

if TYPE_CHECKING:
    from rich.progress import Progress

#: Control characters, which could move the cursor or retitle the window, and direction overrides.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]+")

STATUS_STYLES = {
    "running": "cyan",
    **dict.fromkeys(("waiting", "paused", "stalled", "cancelling"), "yellow"),
    **dict.fromkeys(("completed", "ok"), "green"),
    **dict.fromkeys(("failed", "error", "lost"), "red"),
}


def inert(text: str) -> str:
    """Text on one line that a terminal will only show."""
    return _UNSAFE.sub(" ", text)


def print_json(value: Any) -> None:
    sys.stdout.buffer.write(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE))
    sys.stdout.buffer.flush()


def cost(session: dict[str, Any]) -> str:
    """A plus marks a sum that leaves out calls with no known price."""
    if (dollars := session["cost_usd"]) is None:
        return "unknown" if session["unpriced_calls"] else ""
    shown = "<$0.0001" if 0 < dollars < 0.0001 else f"${dollars:,.{2 if dollars >= 1 else 4}f}"
    return shown + "+" * bool(session["unpriced_calls"])


def progress(*, of_bytes: bool = True) -> Progress:
    """A bar on standard error and only if that is a terminal."""
    console = Console(stderr=True)
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn() if of_bytes else bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
