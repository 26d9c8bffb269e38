"""`pilothouse export` and `pilothouse import`"""

import gzip
import sys
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from pilothouse.cli import terminal
from pilothouse.cli.remote import JsonOption, Remote, ServerOption, session_path
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.model.errors import PilothouseError
lazy from pilothouse.cli.files import UnreadableFile, import_lines, in_chunks

if TYPE_CHECKING:
    from rich.progress import Progress

DayFirstOption = Annotated[
    bool | None,
    typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2027."),
]


def export(
    session: Annotated[str, typer.Argument(help="The session's id.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            dir_okay=False,
            help="A file, gzipped if it ends in .gz. By default, standard output.",
        ),
    ] = None,
    server: ServerOption = DEFAULT_SERVER,
) -> None:
    """Save a session's spans, events and controls as JSON lines."""
    with (
        Remote(server) as remote,
        remote.stream("GET", f"{session_path(session)}/export") as response,
        _replacing(output) as file,
        terminal.progress() as bars,
    ):
        # A bar would draw over the export itself.
        bar = bars.add_task("Exporting", total=None, visible=not file.isatty())
        for chunk in response.iter_bytes():
            file.write(chunk)
            bars.advance(bar, len(chunk))
    if output:
        typer.echo(f"Saved {output}.", err=True)


@contextmanager
def _replacing(path: Path | None) -> Generator[Any]:
    """The file appears only when it is whole, and only its owner may read it."""
    if path is None:
        yield sys.stdout.buffer
        return
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            with path.open("wb") as device:
                yield device
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as folder:
            draft = Path(folder, target.name)
            draft.touch(0o600)
            zipped = path.suffix.lower() == ".gz"
            with gzip.open(draft, "wb", compresslevel=4) if zipped else draft.open("wb") as file:
                yield file
            draft.replace(target)
    except OSError as error:
        raise PilothouseError(f"Can't write {path}: {error.strerror}.") from error


@dataclass
class _Imported:
    sessions: list[str] = field(default_factory=list)
    spans: int = 0
    events: int = 0
    rejected: int = 0
    problems: list[str] = field(default_factory=list)


def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="FILE", dir_okay=False, hidden=True)],
    day_first: DayFirstOption = None,
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """Load exports, OTLP, JSONL event logs and session logs.

    OTLP may be JSON or protobuf. Every file is read before any is sent. Importing one twice is
    harmless.
    """
    with Remote(server) as remote, tempfile.TemporaryFile() as lines, terminal.progress() as bars:
        for path in paths:
            _read(path, day_first, lines, bars)
        done = _send(remote, lines, bars)
    if as_json:
        terminal.print_json(asdict(done))
    else:
        amounts = (
            f"{terminal.counted(done.spans, 'span')} and {terminal.counted(done.events, 'event')}"
        )
        typer.echo(f"Imported {amounts} into {terminal.counted(len(done.sessions), 'session')}.")
        for session in done.sessions[:10]:
            typer.echo(f"{remote.address}{session_path(session)}")
    if done.rejected:
        left_out = terminal.counted(done.rejected, "record")
        raise PilothouseError(terminal.inert(f"{left_out} left out. {' '.join(done.problems[:3])}"))


def _read(path: Path, day_first: bool | None, lines: IO[bytes], bars: Progress) -> None:
    size = path.stat().st_size if path.is_file() else None
    bar, before = bars.add_task(f"Reading {terminal.inert(path.name)}", total=size), lines.tell()
    lines.writelines(import_lines(path, day_first, lambda done: bars.update(bar, completed=done)))
    bars.remove_task(bar)
    if lines.tell() == before:
        raise UnreadableFile(f"{path} is empty.")


def _send(remote: Remote, lines: IO[bytes], bars: Progress) -> _Imported:
    done, sessions = _Imported(), dict[str, None]()
    bar = bars.add_task("Importing", total=lines.tell())
    lines.seek(0)
    for chunk in in_chunks(lines, len):
        body = b"".join(chunk)
        reply = remote.call(
            "POST", "/import", content=body, headers={"Content-Type": "application/x-ndjson"}
        )
        sessions |= dict.fromkeys(reply["sessions"])
        done.spans += reply["spans"]
        done.events += reply["events"]
        done.rejected += reply["rejected"]
        if reply["rejected"]:
            done.problems.append(reply["message"])
        bars.advance(bar, len(body))
    done.sessions = list(sessions)
    return done
