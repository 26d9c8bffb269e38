"""`pilothouse tail`"""

import time
from collections.abc import Iterator
from datetime import datetime
from heapq import nlargest
from typing import Annotated, Any

import typer

from pilothouse.cli import terminal
from pilothouse.cli.remote import JsonOption, Remote, ServerOption, Unreachable, session_path
from pilothouse.client.config import DEFAULT_SERVER
from pilothouse.model.text import shorten

_POLL_S = 0.25
_PAGE = 200
#: Spans already show these.
_QUIET_EVENTS = frozenset({"tool_started", "tool_finished", "usage_recorded"})
#: An event is described by the first of its subjects and the first of its remarks that it has.
_SUBJECTS = ("task_id", "tool", "decision", "kind", "name")
_REMARKS = ("note", "reason", "detail", "prompt", "blocker", "summary", "input", "output", "value")

type Record = dict[str, Any]


def tail(
    session: Annotated[
        str, typer.Argument(help="A session's id. Without one, every session's status.")
    ] = "",
    lines: Annotated[
        int, typer.Option("--lines", "-n", metavar="N", min=0, help="Past lines to show first.")
    ] = 20,
    until_done: Annotated[
        bool,
        typer.Option(
            "--until-done", help="Stop when the session ends: exit 0 if it completed, else 1."
        ),
    ] = False,
    server: ServerOption = DEFAULT_SERVER,
    as_json: JsonOption = False,
) -> None:
    """Follow a session's spans and events live, until Ctrl-C."""
    if until_done and not session:
        raise typer.BadParameter("it needs a session's id", param_hint="--until-done")
    with Remote(server) as remote:
        feed = _SessionFeed(remote, session, lines) if session else _ListFeed(remote)
        records = [record for record in feed.poll() if as_json or _worth_a_line(record)]
        if session and not feed.latest:
            typer.echo(f"Waiting for the session {session!r}.", err=True)
        records = records[-lines:] if lines else []
        while True:
            for record in records:
                if as_json:
                    terminal.print_json(record)
                elif _worth_a_line(record):
                    _print(record)
            if until_done and feed.latest and feed.latest["ended_ms"] is not None:
                raise typer.Exit(feed.latest["status"] != "completed")
            records = _next(feed)


class _ListFeed:
    """What is new since the last poll. A poll that fails can be repeated, and loses nothing."""

    def __init__(self, remote: Remote) -> None:
        self.latest: Record | None = None
        self._remote = remote
        self._cursor: int | None = None
        self._statuses: dict[object, str] = {}

    def poll(self) -> list[Record]:
        update = self._remote.get("/live", cursor=self._cursor)
        found = update["sessions"]
        if update["refetch_sessions"]:
            found = self._remote.get("/sessions", limit=_PAGE)["items"]
        self._cursor = update["cursor"]
        return self._sessions(sorted(found, key=lambda session: session["updated_ms"]))

    def _sessions(self, found: list[Record]) -> list[Record]:
        return [
            {"type": "session", "time_ms": session["ended_ms"] or session["updated_ms"], **session}
            for session in found
            if self._moved(session["id"], session["status"])
        ]

    def _moved(self, key: object, status: str) -> bool:
        before, self._statuses[key] = self._statuses.get(key), status
        return before != status


class _SessionFeed(_ListFeed):
    def __init__(self, remote: Remote, session_id: str, lines: int) -> None:
        """Of the past, it gives at least the latest `lines` records."""
        super().__init__(remote)
        self._id, self._lines = session_id, lines
        #: By run: the sequence of its next event.
        self._places: dict[str, int] = {}

    def poll(self) -> list[Record]:
        update = self._remote.get("/live", session=self._id, cursor=self._cursor)
        records: list[Record] = []
        if (news := update["session"]) and (detail := news["detail"]):
            places = dict(self._places)
            if self._cursor is None:
                places = self._recent(detail["runs"], news["timeline"])
            records += [event for run in detail["runs"] for event in self._events(run, places)]
            if news["timeline"]:
                records += self._spans(news["timeline"])
            records.sort(key=lambda record: record["time_ms"])
            records += self._sessions([detail])
            self._places, self.latest = places, detail
        self._cursor = update["cursor"]
        return records

    def _recent(self, runs: list[Record], timeline: Record) -> dict[str, int]:
        """A place in each run before which every event is older than the spans that will show."""
        times = map(_moment, timeline["columns"]["start"], timeline["columns"]["end"], strict=True)
        latest = nlargest(self._lines + 1, times)
        if len(latest) <= self._lines:
            return {}
        since_ms, places = timeline["origin_ms"] + latest[-1], {}
        for run in runs:
            back = _PAGE
            while (start := run["event_count"] - back) > 0:
                if any(event["time_ms"] < since_ms for event in self._page(run, start, 1)):
                    places[run["id"]] = start
                    break
                back *= 4
        return places

    def _events(self, run: Record, places: dict[str, int]) -> Iterator[Record]:
        while (start := places.get(run["id"], 0)) < run["event_count"]:
            if not (events := self._page(run, start, _PAGE)):
                break
            places[run["id"]] = events[-1]["sequence"] + 1
            yield from ({"type": "event", **event} for event in events)

    def _page(self, run: Record, start: int, limit: int) -> list[Record]:
        path = f"{session_path(self._id)}/events"
        return list(
            self._remote.get(path, run_id=run["id"], from_sequence=start, limit=limit)["items"]
        )

    def _spans(self, timeline: Record) -> Iterator[Record]:
        columns, origin = timeline["columns"], timeline["origin_ms"]
        for values in zip(*columns.values(), strict=True):
            span = dict(zip(columns, values, strict=True))
            trace_id = timeline["trace_ids"][str(span.pop("trace"))]
            start, end = span.pop("start"), span.pop("end")
            if self._moved((trace_id, span["span_id"]), span["status"]):
                yield {
                    "type": "span",
                    "time_ms": origin + _moment(start, end),
                    "duration_ms": None if end is None else round(end - start, 3),
                    "trace_id": trace_id,
                    **span,
                }


def _moment(start: float, end: float | None) -> float:
    return start if end is None else end


def _next(feed: _ListFeed) -> list[Record]:
    """Outlasts a restart of the server."""
    warned = False
    while True:
        time.sleep(_POLL_S)
        try:
            return feed.poll()
        except Unreachable:
            if not warned:
                typer.echo("Lost the server. Waiting for it to come back.", err=True)
            warned = True


def _worth_a_line(record: Record) -> bool:
    return record["type"] != "event" or record["kind"] not in _QUIET_EVENTS


def _print(record: Record) -> None:
    status = record.get("status", "")
    if record["type"] == "span":
        took = record["duration_ms"]
        words = [
            f"{record['agent']}:",
            record["name"],
            "" if took is None else f"({terminal.duration(took)})",
        ]
    elif record["type"] == "event":
        payload = record["payload"]
        said = [
            next((str(payload[k]) for k in keys if payload.get(k)), "")
            for keys in (_SUBJECTS, _REMARKS)
        ]
        words = [record["kind"].replace("_", " ") + (":" if any(said) else ""), *said]
    else:
        cost = terminal.cost(record)
        words = [
            record["id"],
            record["title"] * (record["title"] != record["id"]),
            cost and f"(cost {cost})",
        ]
    what = record["kind"] if record["type"] == "span" else record["type"]
    clock = f"{datetime.fromtimestamp(record['time_ms'] / 1000):%H:%M:%S}"
    state = typer.style(f"{status:<10}", fg=terminal.STATUS_STYLES.get(status))
    line = terminal.inert(shorten(" ".join(filter(None, words)), 200))
    typer.echo(f"{clock}  {what:<8} {state} {line}")
