"""Copying a SQLite store while a server writes to it."""

import sqlite3
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from pilothouse.model.errors import PilothouseError
from pilothouse.store.errors import Conflict
from pilothouse.store.sqlite.files import search_path

_STEP_PAGES = 4096


def back_up(path: Path, copy: Path, progress: Callable[[int, int], None]) -> None:
    """Write the store as it is now to `copy`, whose folder appears only once it is whole."""
    folder = copy.parent.resolve()
    try:
        if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
            raise Conflict(f"{copy.parent} already exists. Name a new folder.")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(".partial", f".{folder.name}.", folder.parent) as scratch:
            _copy_files(path, Path(scratch, copy.name), progress)
            Path(scratch).replace(folder)
    except (OSError, sqlite3.Error) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        raise PilothouseError(f"Can't back up {path} to {copy.parent}: {reason}.") from error


def _copy_files(path: Path, copy: Path, progress: Callable[[int, int], None]) -> None:
    # The index is seen first, so that it holds nothing that the tables lack.
    pairs = [(search_path(path), search_path(copy)), (path, copy)]
    with ExitStack() as stack:
        moments = []
        for original, new in pairs:
            if original.exists():
                source = stack.enter_context(closing(sqlite3.connect(original, timeout=30)))
                source.execute("BEGIN")
                moments.append((source, source.execute("PRAGMA page_count").fetchone()[0], new))
        total, done = sum(pages for _, pages, _ in moments), 0

        def report(status: int, left: int, pages: int) -> None:
            progress(done + pages - left, total)

        for source, pages, new in moments:
            _copy_file(source, new, report)
            done += pages


def _copy_file(
    source: sqlite3.Connection, new: Path, report: Callable[[int, int, int], None]
) -> None:
    new.touch(0o600)
    with closing(sqlite3.connect(new)) as target:
        source.backup(target, pages=_STEP_PAGES, progress=report)
        if (verdict := target.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(f"it is damaged ({' '.join(verdict.split())})")
