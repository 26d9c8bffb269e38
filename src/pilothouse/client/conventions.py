"""How our spans are spelled in OpenTelemetry's conventions."""

from numbers import Integral, Real

import orjson

from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.text import clean, to_json

#: By kind: the operation's name, and the attribute that the span's name stands in for.
_OPERATIONS = {
    SpanKind.AGENT: ("invoke_agent", None),
    SpanKind.LLM: ("chat", Attr.MODEL),
    SpanKind.TOOL: ("execute_tool", Attr.TOOL),
}


def resource_of(name: str, framework: str) -> dict[str, str]:
    resource = {"service.name": name, "pilothouse.framework": framework}
    return {key: clean(value) for key, value in resource.items() if value}


def attributes_of(record: SpanRecord) -> dict[str, AttributeValue]:
    """A record's attributes, with those that stand for its other fields."""
    attributes: dict[str, AttributeValue] = {Attr.KIND: record.kind}
    if record.session_id:
        attributes[Attr.SESSION] = record.session_id
    if record.agent:
        attributes[Attr.AGENT] = record.agent
    if operation := _OPERATIONS.get(record.kind):
        attributes[Attr.OPERATION], name_key = operation
        if name_key:
            attributes[name_key] = record.name
    if record.status is SpanStatus.CANCELLED:
        attributes[Attr.CANCELLED] = True
    attributes.update(record.attributes)
    return attributes


def storable(record: SpanRecord) -> SpanRecord:
    """The record with each value that OTLP can't hold turned into text."""
    return record._replace(
        session_id=clean(str(record.session_id)),
        name=clean(str(record.name)),
        agent=clean(str(record.agent)),
        error=clean(record.error),
        attributes={clean(str(key)): plain_value(v) for key, v in record.attributes.items()},
    )


def plain_value(value: object) -> AttributeValue:
    """A value that OTLP can hold. Lists, mappings and objects become JSON."""
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bool):
        return value
    if isinstance(value, Integral):
        return int(value) if -(2**63) <= int(value) < 2**63 else to_json(value)
    if isinstance(value, Real):
        return float(value)
    text = to_json(value)
    return str(orjson.loads(text)) if text.startswith('"') else text  # a date, say, or a UUID
