"""Each reader of outside bytes, with a sample. It returns, or raises an error of ours.

`test_decoders.py` feeds them damaged samples, and `guided.py` whatever reaches new code.
"""

import json
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pilothouse import wrap
from pilothouse.cli.files import import_lines
from pilothouse.drift import Monitor, Profile, Step
from pilothouse.ingest import transfer
from pilothouse.model.masking import Masker
from pilothouse.model.spans import SpanKind
from pilothouse.otlp import content, dates, jsonform, wire
from pilothouse.otlp.logs import decode_logs
from pilothouse.sinks import JSONLPersistenceSink, replay_from_jsonl
from pilothouse.workers.planfile import read_order
from tests.support import traces

_DATA = traces.FOLDER.parent
_PLAN = b"""prompt: Write a brief
budget: {cost_usd: 2}
labels: &all {team: !!str a}
tasks:
  - &first {id: read, title: "Read it", priority: 5}
  - <<: *first
    id: brief
    description: |
      Two paragraphs.
    depends_on: [read]
    approval: true
"""


class Decoder(NamedTuple):
    read: Callable[[bytes], object]
    sample: Callable[[], bytes]


@contextmanager
def saved(data=b"", name="file"):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, name)).write_bytes(data)
        yield path


def _spans(data, is_json=False):
    decoded = traces.decode(data, is_json)
    for _, raw in decoded.spans[:5]:
        for kind in (SpanKind.LLM, SpanKind.TOOL, SpanKind.AGENT):
            content.read(raw, kind)
    # What is stored can be exported, and the export is taken whole.
    exported = jsonform.write(
        jsonform.ExportTraceServiceRequest.FromString(wire.pack(decoded.spans))
    )
    assert len(traces.decode(json.dumps(exported).encode(), True).rows) == len(decoded.rows)


def _logs(data):
    records = [each.raw for each in decode_logs(data, masker=Masker()).records]
    content.read(traces.span(1).SerializeToString(), SpanKind.LLM, records)


def _import(data):
    with saved(data) as path:
        transfer._parse(b"".join(import_lines(path, None, int)), Masker())


def _journal(data):
    with saved(data) as path:
        replay_from_jsonl(path)


def _plan(data):
    with saved(data) as path:
        read_order(path).model_dump_json()


def _profile(data):
    monitor = Monitor(profile=Profile.from_json(data))
    for _ in range(4):
        monitor.observe(Step(agent="a", kind="tool", name="ls", input="{}", output="", error=True))


def _date(data):
    try:
        assert 0 < dates.nanoseconds(data.decode(errors="replace")) < 2**63
    except ValueError as error:
        assert str(error).startswith(("is not", "could have", "names the zone")), error


def journal():
    with saved() as path:
        wrap(str.upper, sinks=[JSONLPersistenceSink(path)]).run_sync("hi")
        return path.read_bytes()


def _captured(dialect, signal=""):
    return lambda: traces.bodies(dialect, signal)[-1][0]


_PROFILE = Profile(bound=0.1, waste=3, spend=9, usual_spend=2, tolerated={"tool_loop": 2})
DECODERS = {
    "protobuf": Decoder(_spans, _captured("pydantic-ai")),
    "json": Decoder(lambda data: _spans(data, True), _captured("vercel-ai-7")),
    "logs": Decoder(_logs, _captured("adk-events", "logs")),
    "session-log": Decoder(_import, (_DATA / "session_log.json").read_bytes),
    "imported-journal": Decoder(_import, journal),
    "journal": Decoder(_journal, journal),
    "plan": Decoder(_plan, lambda: _PLAN),
    "profile": Decoder(_profile, _PROFILE.to_json().encode),
    "date": Decoder(_date, lambda: b"Thu, 25 Mar 2027 14:30:00.5 GMT+0200 (CEST)"),
}
