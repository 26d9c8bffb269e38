"""Turns each kind of file that `import` reads into the lines that the server takes."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from google.protobuf.json_format import ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from pilothouse.model.errors import PilothouseError
from pilothouse.model.events import event_from_json
from pilothouse.otlp import jsonform, session_log
from pilothouse.otlp.problems import BadRequest
from pilothouse.sinks import replay_from_jsonl

#: Requests, and the parts that a long OTLP document is cut into, are about this size.
CHUNK_BYTES = 2 * 2**20
#: A line, or a file that is not in lines, is held in memory many times over while it is read.
MAX_DOCUMENT = 2**29
_SIGNALS = {
    "resourceSpans": ("scopeSpans", "spans"),
    "resourceLogs": ("scopeLogs", "logRecords"),
}
#: As Grafana Tempo and protobuf's own printers write them.
_OTHER_NAMES = {"batches": "resourceSpans", "resource_spans": "resourceSpans"}
_EXPORTED = ("pilothouse_export", "event", "control", "lost_trace", "note", "review", "task_score")
_SOMETHING = re.compile(r"[^\s\ufeff]")
_KINDS = "a Pilothouse export, OTLP, an event log or a session log"


class UnreadableFile(PilothouseError):
    """Names the file and the place in it."""


def import_lines(
    path: Path, day_first: bool | None, on_read: Callable[[int], None]
) -> Iterator[bytes]:
    """Each line ends in a newline. `on_read` is told how far into the file this has got."""
    where, events = "", 0
    try:
        with path.open("rb") as file:
            if path.suffix.lower() in (".pb", ".binpb"):
                request = ExportTraceServiceRequest.FromString(_within_limit(file.read))
                yield from _lines(jsonform.write(request), None)
                return
            data: Any = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
            text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]))
            for index, (number, document) in enumerate(_documents(text)):
                where = f", line {number}" if index else ""
                for each in document if isinstance(document, list) else [document]:
                    events += _is_event(each)
                    yield from _lines(each, day_first)
                on_read(file.tell() if file.seekable() else 0)
    except BadRequest as error:
        raise UnreadableFile(f"{path}{where}: {error}") from error
    except json.JSONDecodeError as error:
        if events and len(replay_from_jsonl(path)) == events:
            return  # A crash cut the journal's last line short.
        place = f"line {error.lineno}, column {error.colno}"
        found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
        problem = f"{error.msg.removesuffix(' at')}, at {repr(found) if found else 'its end'}"
        raise UnreadableFile(f"{path}, {place}, is not JSON: {problem}.") from error
    except UnicodeError as error:
        raise UnreadableFile(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error, DecodeError, RecursionError, ValueError) as error:
        raise UnreadableFile(
            f"Can't read {path}: {getattr(error, 'strerror', None) or error}."
        ) from error


def _within_limit[Content: (str, bytes)](read: Callable[[int], Content]) -> Content:
    if len(data := read(MAX_DOCUMENT + 1)) > MAX_DOCUMENT:
        raise BadRequest("A document is over the limit of 512 MiB. Write many, one on each line.")
    return data


def _is_event(document: Any) -> bool:
    return isinstance(document, dict) and "runId" in document and "tools" not in document


def _documents(text: io.TextIOWrapper) -> Iterator[tuple[int, Any]]:
    """Each JSON document with its first line's number, whether it takes one line or many."""
    for number, line in enumerate(iter(lambda: _within_limit(text.readline), ""), 1):
        line = line.strip().removeprefix("\ufeff")  # Files that were joined have a mark each.
        try:
            document = json.loads(line) if line else None
        except json.JSONDecodeError:
            rest = _within_limit(text.read)
            yield from _spread_documents("\n" * (number - 1) + line + "\n" + rest)
            return
        if line:
            yield number, document


def _spread_documents(text: str) -> Iterator[tuple[int, Any]]:
    decoder, position, number = json.JSONDecoder(), 0, 1
    while opening := _SOMETHING.search(text, position):
        number += text.count("\n", position, opening.start())
        document, position = decoder.raw_decode(text, opening.start())
        yield number, document
        number += text.count("\n", opening.start(), position)


def _lines(document: Any, day_first: bool | None) -> Iterator[bytes]:
    keys = document.keys() if isinstance(document, dict) else set()
    if "tools" in keys:
        document = jsonform.write(session_log.to_request(document, day_first))
    elif _is_event(document):
        try:
            event_from_json(document)
        except (ParseError, TypeError, SystemError) as error:  # The last: half an emoji in a key.
            raise BadRequest(f"This is not an event: {error}") from error
        document = {"event": document}
    elif not keys.isdisjoint(_OTHER_NAMES):
        document = {_OTHER_NAMES.get(key, key): value for key, value in document.items()}
    elif keys.isdisjoint(chain(_SIGNALS, _EXPORTED)):
        raise BadRequest(f"This is not {_KINDS}.")
    line = _line(document)
    if len(line) <= CHUNK_BYTES or document.keys().isdisjoint(_SIGNALS):
        yield line
        return
    try:
        yield from _parts(document)
    except (AttributeError, TypeError) as error:
        raise BadRequest("This is not OTLP: its lists must hold objects.") from error


def _parts(document: dict[str, Any]) -> Iterator[bytes]:
    for outer, (middle, inner) in _SIGNALS.items():
        for resource in document.get(outer) or ():
            for scope in resource.pop(middle, None) or resource.pop("scope_spans", None) or ():
                for records in in_chunks(scope.get(inner) or (), lambda item: len(_line(item))):
                    yield _line({outer: [resource | {middle: [scope | {inner: records}]}]})


def in_chunks[T](items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Runs of at most `CHUNK_BYTES`. A larger item is alone in its run."""
    chunk: list[T] = []
    total = 0
    for item in items:
        size = size_of(item)
        if chunk and total + size > CHUNK_BYTES:
            yield chunk
            chunk, total = [], 0
        chunk.append(item)
        total += size
    if chunk:
        yield chunk


def _line(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"
