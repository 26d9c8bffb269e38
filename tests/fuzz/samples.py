"""Records that are nearly right, since those get furthest."""

import json
from functools import cache
from itertools import chain

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from pilothouse.model.control import ApprovalKind, ControlState, Decision
from pilothouse.model.drift import DriftKind, Level, Severity
from pilothouse.model.errors import StopCause
from pilothouse.model.spans import Attr, SpanKind
from pilothouse.model.usage import Resource
from pilothouse.model.v1.events_pb2 import Event
from pilothouse.otlp import classify, dialects, jsonform
from tests.fuzz import odd
from tests.support import traces

_ENUMS = (ApprovalKind, ControlState, Decision, DriftKind, Level, Severity, StopCause, Resource)
EVENT_WORDS = [*["a", "b", "c"] * 25, *map(str, chain(*_ENUMS))]
CONTENT_WORDS = (  # noqa: SIM905
    "role content parts type text name id arguments function tool_calls tool_call tool_use "
    "tool_result tool_call_response function_call function_response messages message user "
    "assistant system tool image image_url url source data blob uri kwargs choices response"
).split()
_SOURCES = chain(
    classify.KEYS,
    *dialects.USAGE,
    *(dialects.SYSTEM, dialects.INPUT, dialects.OUTPUT, dialects.ARGUMENTS, dialects.RESULT),
    *(dialects.REASONING, dialects.FINISH_REASON, dialects.CALL_ID, dialects.REPLY_TOOL_CALLS),
    dialects.FACETS.values(),
    (f"{name}.{n}.content" for name in dialects.FLATTENED for n in (0, -1, 10**12, "²")),
)
_KEYS = sorted({source if isinstance(source, str) else source[0] for source in _SOURCES})
_PAYLOADS = [field.name for field in Event.DESCRIPTOR.oneofs_by_name["payload"].fields]
_ENDINGS = ("run_completed", "run_aborted")
_TIMES = [1, traces.START, traces.START + 10**9, 2**63 - 1]


@cache
def captured(signal=""):
    """The frameworks' real requests, as OTLP JSON."""
    kind = ExportLogsServiceRequest if signal else ExportTraceServiceRequest
    return [
        json.loads(body) if is_json else jsonform.write(kind.FromString(body))
        for dialect in traces.DIALECTS
        for body, is_json in traces.bodies(dialect, signal)
    ]


def spoiled_request(random, signal=""):
    document = random.choice(captured(signal))
    for _ in range(random.choice((1, 5))):
        document = odd.spoiled(random, document, CONTENT_WORDS)
    return json.dumps(document).encode()


def tangled_spans(random, session_id):
    """Spans whose parents may be missing or in a circle, with odd values where readers look."""
    trace_id = random.randbytes(16)
    for _ in range(random.randrange(1, 12)):
        attributes = {random.choice(_KEYS): _attribute(random) for _ in range(random.randrange(9))}
        attributes |= {Attr.SESSION: session_id, Attr.KIND: random.choice(list(SpanKind)).value}
        yield traces.span(
            random.randrange(1, 9),
            random.randrange(9),
            attributes,
            name=odd.text(random),
            error=random.choice((None, odd.text(random))),
            trace_id=trace_id,
            start_time_unix_nano=random.choice(_TIMES),
            end_time_unix_nano=random.choice([0, *_TIMES]),
        )


def _attribute(random):
    if random.random() < 0.4:
        return json.dumps(odd.value(random, CONTENT_WORDS, 4))
    if random.random() < 0.4:
        return json.dumps([{w: odd.value(random, CONTENT_WORDS) for w in CONTENT_WORDS[:12]}])
    return random.choice([*odd.TEXTS, *odd.FLOATS, 10**11, 2**63 - 1, -1, True, b"\xff", [1], {}])


def tangled_events(random, session_id):
    """One run's events, in an order that no runtime would give them."""
    kinds = random.choices([kind for kind in _PAYLOADS if kind not in _ENDINGS], k=25)
    run_id, events = random.randbytes(8).hex(), []
    opening = ["run_started", "plan_submitted"] if random.random() < 0.8 else []
    for sequence, kind in enumerate([*opening, *kinds, *_ENDINGS[random.randrange(4) :]]):
        event = Event(run_id=run_id, session_id=session_id, **{kind: {}})
        odd.filled(random, event, EVENT_WORDS)
        if random.random() < 0.95:
            event.sequence, event.time_unix_nano = sequence, traces.START + sequence
        events.append(event)
    return events
