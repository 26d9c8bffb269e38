"""How our spans are spelled in OpenTelemetry's conventions."""

from pilothouse.model.spans import Attr, AttributeValue, SpanKind, SpanRecord, SpanStatus
from pilothouse.model.text import clean, to_text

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
        session_id=to_text(record.session_id),
        name=to_text(record.name),
        agent=to_text(record.agent),
        error=to_text(record.error),
        attributes={to_text(key): _storable(value) for key, value in record.attributes.items()},
    )


def _storable(value: object) -> AttributeValue:
    if isinstance(value, float) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return value
    return to_text(value)
