"""Every span of a session as columns, without payloads."""

import orjson

from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.views.shape import Shape


class Columns(Shape):
    """Lists of equal length, in no set order. A span is known by its `trace` and `span_id`."""

    span_id: list[str]
    #: Empty for a root. The parent may not have arrived.
    parent_id: list[str]
    #: A key of `trace_ids`.
    trace: list[int]
    name: list[str]
    kind: list[SpanKind]
    agent: list[str]
    status: list[SpanStatus]
    #: Milliseconds from `origin_ms`.
    start: list[float]
    #: None while it runs. A lost span ends when its process was last heard from.
    end: list[float | None]
    task_id: list[str]
    handoff_to: list[str]


class Timeline(Shape):
    #: Give it to the live socket to get all that changes after this.
    cursor: int
    #: True: these are all the spans. False: they are added to, or replace, those you have.
    complete: bool
    #: It can differ between replies, since an earlier span may arrive.
    origin_ms: int
    trace_ids: dict[int, str]
    columns: Columns


def timeline_json(
    cursor: int, complete: bool, origin_ms: int, columns: dict[str, str], traces: tuple[str, str]
) -> bytes:
    """A `Timeline`, around columns that are JSON already."""
    return orjson.dumps(
        {
            "cursor": cursor,
            "complete": complete,
            "origin_ms": origin_ms,
            "trace_ids": dict(zip(*map(orjson.loads, traces), strict=True)),
            "columns": {name: orjson.Fragment(text) for name, text in columns.items()},
        },
        option=orjson.OPT_NON_STR_KEYS,
    )
