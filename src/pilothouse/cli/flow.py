"""`pilothouse flow`"""

import asyncio
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from pilothouse.cli import terminal
from pilothouse.cli.remote import JsonOption, Remote, ServerOption, session_path
from pilothouse.cli.transfer import DayFirstOption
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.model.errors import PilothouseError, UsageError
lazy from pilothouse.cli.files import UnreadableFile, import_lines, in_chunks
lazy from pilothouse.ingest import transfer
lazy from pilothouse.ingest.intake import Intake
lazy from pilothouse.model.masking import Masker
lazy from pilothouse.model.prices import Prices
lazy from pilothouse.server.flows import read_flow
lazy from pilothouse.store.queries import sessions
lazy from pilothouse.store.store import Store

_FILE_ENDINGS = (".json", ".jsonl", ".ndjson", ".gz", ".pb", ".binpb")


def flow(
    source: Annotated[
        str,
        typer.Argument(
            metavar="SESSION|FILE",
            help="A session's id, or any file that `import` reads. A file needs no server.",
        ),
    ],
    session: Annotated[str, typer.Option(help="Which session, if the file has several.")] = "",
    day_first: DayFirstOption = None,
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """Print a session's tool calls as a Mermaid state diagram."""
    if os.path.exists(source) and not os.path.isdir(source):  # noqa: PTH110, PTH112  never raise
        found = asyncio.run(_from_file(Path(source), session, day_first))
    else:
        found = _from_server(source, server)
    if as_json:
        terminal.print_json(found)
    else:
        sys.stdout.buffer.write(found["diagram"].encode())


def _from_server(session: str, server: str) -> Any:
    try:
        with Remote(server) as remote:
            return remote.get(session_path(session).replace("/sessions/", "/flows/", 1))
    except PilothouseError as error:
        if session.lower().endswith(_FILE_ENDINGS):
            raise UsageError(f"There is no file {session}. As a session's id: {error}") from error
        raise


async def _from_file(path: Path, wanted: str, day_first: bool | None) -> Any:
    """It goes through a store of its own, so a file gives the flow that a server would."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Store(Path(folder, "flow.db"))) as store,
        closing(Intake(store, Masker(), Prices())) as intake,
    ):
        for lines in in_chunks(import_lines(path, day_first, lambda _: None), len):
            spans, events, unread = await transfer.load(b"".join(lines), store, intake)
            for rejected in (unread, spans.rejected, events.rejected):
                if rejected.count:
                    raise UnreadableFile(terminal.inert(f"{path}: {rejected.message}"))
        with store.snapshot() as db:
            held = {row.id: row for row in sessions.changed(db, 0, 2**31)}
            return read_flow(db, held[_chosen(path, sorted(held), wanted)]).model_dump()


def _chosen(path: Path, ids: list[str], wanted: str) -> str:
    if wanted in ids or (len(ids) == 1 and not wanted):
        return wanted or ids[0]
    if not ids:
        raise UsageError(f"{path} holds no session.")
    names = ", ".join(ids[:10]) + (", …" if len(ids) > 10 else "")
    problem = f"has no session {wanted!r}" if wanted else f"holds {len(ids):,} sessions"
    raise UsageError(terminal.inert(f"{path} {problem}. Pass --session with one of: {names}"))
