"""A journal with one JSON event on each line."""

import mmap
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import orjson
lazy from google.protobuf.json_format import MessageToDict, ParseError

from pilothouse.model.errors import JournalError
from pilothouse.model.events import event_from_json
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.sinks.journal import Journal, StrPath, must_sync

_OPENING = b'{"runId":'


class JSONLPersistenceSink(Journal):
    """Appends each event in protobuf's JSON form. One process at a time may write a file."""

    def __init__(self, path: StrPath) -> None:
        super().__init__(path)
        self._live: set[str] = set()
        self._file: BinaryIO | None = None
        self._held = ExitStack()

    def claim(self, run_id: str) -> None:
        with self._mutex:
            if run_id in self._live:
                raise JournalError(f"The journal {self.path} is locked: its run is still going.")
            self._open()
            self._live.add(run_id)

    def release(self, run_id: str) -> None:
        with self._mutex:
            self._live.discard(run_id)
            if not self._live:
                self._close()

    def write(self, event: Event) -> None:
        fields = MessageToDict(event)
        line = {"runId": event.run_id, "sequence": event.sequence} | fields
        data = memoryview(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        with self._mutex, self._explained("write"):
            file = self._open()
            try:
                while data:
                    data = data[file.write(data) :]
                if must_sync(event):
                    os.fsync(file.fileno())
            except OSError:
                self._close()  # opening it again trims what was half written
                raise

    def runs(self, session_id: str | None = None) -> list[str]:
        sessions: dict[str, object] = {}
        for _, run_id, fields in _lines(self.path):
            sessions.setdefault(run_id, fields.get("sessionId") or fields.get("session_id"))
        return [run_id for run_id in sessions if session_id in (None, sessions[run_id])]

    def read(self, run_id: str) -> list[Event]:
        return replay_from_jsonl(self.path, run_id)

    async def close(self) -> None:
        with self._mutex:
            self._close()

    def _open(self) -> BinaryIO:
        if self._file is None:
            with self._explained("write"), ExitStack() as held:
                self._touch()
                advice = "Another run is writing it. To share a file, use SQLitePersistenceSink."
                held.callback(self._lock(".lock", advice).release)
                file = held.enter_context(self.path.open("a+b", buffering=0))
                self._mend(file)
                self._file, self._held = file, held.pop_all()
        return self._file

    def _close(self) -> None:
        self._file = None
        self._held.close()

    def _mend(self, file: BinaryIO) -> None:
        """Make the file end with a whole line."""
        if not os.fstat(file.fileno()).st_size:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            end = data.rfind(b"\n") + 1
            tail = data[end:]
        if _torn(tail):
            file.truncate(end)
        elif tail:
            file.write(b"\n")


def replay_from_jsonl(path: StrPath, run_id: str | None = None) -> list[Event]:
    """The events in a file, or one run's. A last line that a crash cut short is passed over."""
    events = []
    for number, its_run, fields in _lines(Path(path)):
        if run_id in (None, its_run):
            try:
                events.append(event_from_json(fields))
            except (ParseError, TypeError) as error:
                raise _no_event(path, number, error) from None
    return events


def _lines(path: Path) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Each line's number, run and fields. Making an event of them costs far more."""
    try:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, start=1):
                text = line.removeprefix(b"\xef\xbb\xbf").strip()
                if not text or (not line.endswith(b"\n") and _torn(text)):
                    continue
                try:
                    fields = orjson.loads(text)
                except orjson.JSONDecodeError as error:
                    raise _no_event(path, number, error) from None
                run_id = isinstance(fields, dict) and (fields.get("runId") or fields.get("run_id"))
                if not (run_id and isinstance(run_id, str)):
                    raise _no_event(path, number, "it has no runId")
                yield number, run_id, fields
    except OSError as error:
        raise JournalError(f"Can't read the journal {path}: {error}") from error


def _no_event(path: StrPath, number: int, why: object) -> JournalError:
    return JournalError(f"{path}, line {number}, is not an event: {why}")


def _torn(tail: bytes) -> bool:
    """Whether this is the start of a line of ours, and not all of it."""
    if not tail or b"\r" in tail or not _OPENING.startswith(tail[: len(_OPENING)]):
        return False
    try:
        orjson.loads(tail)
    except orjson.JSONDecodeError:
        return True
    return False
