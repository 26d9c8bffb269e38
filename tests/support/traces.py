"""The captured traces, and a short way to write spans."""

import json
from pathlib import Path

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.otlp import wire
from pilothouse.otlp.decode import decode_traces

FOLDER = Path(__file__).parents[1] / "data" / "traces"
DIALECTS = sorted(path.parent.name for path in FOLDER.glob("*/expected.json"))
TRACE = bytes(range(1, 17))
START = 1_798_800_000 * 10**9


def expected(dialect):
    return json.loads((FOLDER / dialect / "expected.json").read_text())


def bodies(dialect, signal=""):
    """Each request's body, and whether it is JSON. `signal` is "logs" for those."""
    paths = sorted((FOLDER / dialect / signal).glob("0*"))
    return [(path.read_bytes(), path.suffix == ".json") for path in paths]


def decode(body, json=False, masker=None):
    return decode_traces(body, json=json, masker=masker or Masker(), prices=Prices())


def value(item):
    if isinstance(item, dict):
        return AnyValue(kvlist_value={"values": attributes(item)})
    if isinstance(item, list):
        return AnyValue(array_value={"values": [value(inner) for inner in item]})
    field = {str: "string", int: "int", float: "double", bool: "bool", bytes: "bytes"}[type(item)]
    return AnyValue(**{f"{field}_value": item})


def attributes(mapping):
    return [KeyValue(key=key, value=value(item)) for key, item in mapping.items()]


def span(number, parent=0, attrs=None, *, name="step", error=None, running=False, **fields):
    """Spans are numbered from 1, and a parent of 0 makes a root."""
    defaults = {
        "trace_id": TRACE,
        "span_id": number.to_bytes(8),
        "parent_span_id": parent.to_bytes(8) if parent else b"",
        "start_time_unix_nano": START,
        "end_time_unix_nano": 0 if running else START + 10**6,
        "status": None if error is None else {"code": 2, "message": error},
    }
    return Span(name=name, attributes=attributes(attrs or {}), **defaults | fields)


def request(*spans, resource=None):
    """A serialised trace request. A span may already be bytes."""
    known = Resource(attributes=attributes({"service.name": "shop"} | (resource or {})))
    origin = wire.Origin(known.SerializeToString())
    return wire.pack((origin, s if isinstance(s, bytes) else s.SerializeToString()) for s in spans)
