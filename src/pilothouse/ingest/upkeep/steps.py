"""A stored trace, as the steps that the detectors are shown."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, bindparam, or_, select

from pilothouse.drift import Step
from pilothouse.model.masking import MASK, NOT_CAPTURED
from pilothouse.model.prices import context_window
from pilothouse.model.spans import SpanKind, SpanStatus
from pilothouse.model.text import to_json, to_text
from pilothouse.otlp import content
from pilothouse.otlp.normal import Content, ToolCall
from pilothouse.store.dialect import Statement
from pilothouse.store.queries import blocks, spans
from pilothouse.store.schema import logs
from pilothouse.store.schema import spans as table

log = logging.getLogger(__name__)

#: So many spans' content is in memory at once.
_CHUNK = 512
#: Each stands where content was, so two texts that hold one may have differed.
_HIDDEN = (MASK, NOT_CAPTURED, "__REDACTED__")


class StepRow(NamedTuple):
    """The columns of a finished span that make a step. They sort in the order of ending."""

    end_ns: int
    record: int
    span_id: str
    kind: str
    agent: str
    name: str
    status: str
    model: str
    provider: str
    handoff_to: str
    input_tokens: int
    output_tokens: int
    own_kind: str


KINDS = (SpanKind.LLM.value, SpanKind.TOOL.value, SpanKind.HANDOFF.value)
_QUERY = select(*(table.c[name] for name in StepRow._fields)).where(
    table.c.trace == bindparam("trace"),
    table.c.record <= bindparam("until"),
    or_(table.c.record > bindparam("record"), table.c.version > bindparam("version")),
)
_ENDED = Statement(_QUERY)
_ENDED_SINCE = Statement(_QUERY.where(spans.revised(bindparam("since"))))
_LOGS = Statement(select(logs.c.record).where(logs.c.trace == bindparam("trace")))


def ended(
    db: Connection, trace: int, until: int, *, record: int = 0, version: int = 0, since: int = 0
) -> list[StepRow]:
    """The steps up to record `until` that came after `record`, or were revised after `version`.

    A step that was revised may be a step no longer: a model call can prove to wrap another.
    `since` is a version at which the trace was large and had none of these, if one is known.
    """
    bounds = trace, until, record, version
    found = _ENDED_SINCE.rows(db, *bounds, since) if since else _ENDED.rows(db, *bounds)
    rows = map(StepRow._make, found)
    return sorted(
        row
        for row in rows
        if row.end_ns
        and (row.own_kind if row.record <= record else row.kind) in KINDS
        and row.status != SpanStatus.CANCELLED
    )


def steps(
    db: Connection, trace: int, rows: Sequence[StepRow], at_hand: Mapping[int, bytes] | None = None
) -> Iterator[Step]:
    """One for each row. `at_hand` holds records that need not be fetched, by number."""
    at_hand = at_hand or {}
    logged = bool(rows and _LOGS.rows(db, trace))
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        raws = _records(db, [row.record for row in chunk], at_hand)
        notes: dict[int, list[int]] = {}
        for row in chunk if logged else ():
            keys = content.log_keys(raws[row.record], SpanKind(row.kind))
            notes[row.record] = spans.log_records(db, trace, keys)
        raws |= _records(db, [number for each in notes.values() for number in each], at_hand)
        for row in chunk:
            yield _step(row, raws[row.record], [raws[n] for n in notes.get(row.record, ())])


def _records(db: Connection, numbers: list[int], at_hand: Mapping[int, bytes]) -> dict[int, bytes]:
    found = {number: at_hand[number] for number in numbers if number in at_hand}
    return found | {n: raw for n, (_, raw) in blocks.fetch(db, set(numbers) - found.keys())}


def _step(row: StepRow, raw: bytes, notes: list[bytes]) -> Step:
    failed = row.status == SpanStatus.ERROR
    step = Step(agent=row.agent, kind=row.kind, name=row.name, error=failed, span_id=row.span_id)
    if row.kind == SpanKind.HANDOFF:
        step.name = row.handoff_to or None
        return step
    try:
        read = content.read(raw, SpanKind(row.kind), notes)
    except Exception:  # One odd record must not hold up all that came after it.
        log.exception("A span's content was left out of drift detection.")
        return step
    if row.kind == SpanKind.TOOL:
        _fill_call(step, read)
    else:
        _fill_reply(step, read, row)
    if read.error and not step.output:
        step.output = _captured(read.error.message or read.error.type or None)
    return step


def _fill_call(step: Step, read: Content) -> None:
    if read.arguments == read.result == {}:  # ADK writes this when told to keep content out.
        return
    step.input, step.output = _captured(read.arguments), _captured(read.result)
    if step.input and isinstance(read.arguments, str):
        if not step.input.startswith('{"'):
            step.input = to_json(step.input)
        elif not step.error:  # It worked, so it was whole until its sender cut it short.
            step.input = None


def _fill_reply(step: Step, read: Content, row: StepRow) -> None:
    step.name, step.finish_reason = row.model or None, read.finish_reason
    step.input = _captured(content.words(read.input[-1:]) or None)
    step.output = _captured(content.words(read.output) or None)
    step.calls_tools = any(isinstance(p, ToolCall) for said in read.output for p in said.parts)
    step.input_tokens, step.output_tokens = row.input_tokens, row.output_tokens
    step.context_window = context_window(row.model, row.provider) if row.input_tokens else 0


def _captured(value: object) -> str | None:
    text = None if value is None else to_text(value)
    return None if text is None or any(mark in text for mark in _HIDDEN) else text
