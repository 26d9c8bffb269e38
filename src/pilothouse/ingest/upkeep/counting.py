"""Works out the new shares of a few traces and runs, from one snapshot."""

from collections import OrderedDict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import orjson
from sqlalchemy import Connection, select

from pilothouse.ingest.folds import Folds
from pilothouse.ingest.upkeep.ended import Change, Counted, changed_spans, ended_spans
from pilothouse.ingest.upkeep.records import Records
from pilothouse.ingest.upkeep.shares import count_change, count_drift, count_run
from pilothouse.ingest.upkeep.stale import Part
from pilothouse.model.drift import Severity
from pilothouse.model.v1.events_pb2 import DriftDetected
from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among
from pilothouse.store.queries import scores, spans
from pilothouse.store.queries.rollups import Share
from pilothouse.store.schema import findings, runs, trace_labels, traces
from pilothouse.store.state import Tally

#: Large traces are remembered up to this many spans in all, besides the latest trace.
_REMEMBERED_SPANS = 150_000

type Labels = dict[str, str]
type Stamps = Mapping[int, str | None]


@dataclass(slots=True)
class _Trace:
    """As it was last counted. Counting can go on from there if the first three still hold."""

    labels: Labels
    as_task: bool
    stamp: str | None
    spans: Counted = field(default_factory=Counted, compare=False)
    drift: Share = field(default=Share({}), compare=False)
    version: int = field(default=0, compare=False)


@dataclass(slots=True)
class Shares:
    """By owner."""

    #: Each takes the place of the stored one.
    whole: dict[int, Share] = field(default_factory=dict)
    #: Each is added to the stored one.
    further: dict[int, Share] = field(default_factory=dict)
    #: For runs that lack their sender's labels until their trace comes: a stamp that never matches.
    provisional: dict[int, str] = field(default_factory=dict)


class ShareCounter:
    """A large trace is counted whole only once. After that, only its changes are."""

    def __init__(self) -> None:
        self._folds, self._records = Folds(keep_ended=False), Records()
        self._large: OrderedDict[int, _Trace] = OrderedDict()

    def count(self, db: Connection, parts: list[Part], stamps: Stamps) -> Shares:
        """`stamps` are those of the stored shares."""
        by_trace = {part.key: part for part in parts if part.table is traces and part.stamp}
        by_run = {part.key: part for part in parts if part.table is runs}
        found = self._count_traces(db, by_trace, stamps)
        found.whole |= {part.key: Share({}) for part in parts if not part.stamp}
        if by_run:
            self._count_runs(db, by_run, found)
        return found

    def _count_traces(self, db: Connection, parts: dict[int, Part], stamps: Stamps) -> Shares:
        states: dict[int, _Trace] = {}
        changes: dict[int, Change] = {}
        for key, own in _own_labels(db, parts).items():
            part, last = parts[key], self._large.pop(key, None)
            states[key] = _Trace(part.labelled(*own), not part.first_run_ns, stamps.get(key))
            if last and last == states[key]:
                changed = changed_spans(db, key, last.version)
                if change := last.spans.take_more(changed):
                    states[key], changes[key] = last, change
        whole = ended_spans(db, states.keys() - changes.keys())
        changes |= {key: states[key].spans.take(ended) for key, ended in whole.items()}
        self._records.learn(db, changes.values())

        found, drift, version = Shares(), _drift(db, parts), counters.read(db)[Counter.VERSION]
        for key, state in states.items():
            share = (found.whole if key in whole else found.further)[key] = Share(state.labels)
            count_change(share, changes[key], self._records, as_task=state.as_task)
            share.add(drift[key])
            share.add(state.drift, -1)
            if len(state.spans) >= spans.LARGE:
                state.drift, state.stamp, state.version = drift[key], parts[key].stamp, version
                self._remember(key, state)
        return found

    def _count_runs(self, db: Connection, parts: dict[int, Part], found: Shares) -> None:
        first_traces = {}
        for run in db.execute(select(runs).where(among(runs.c.key, parts))).all():
            with self._folds.of(db, run.key, run.event_count) as fold:
                share = found.whole[run.key] = Share(fold.labels)
                count_run(share, fold, scores.of_run(db, run.key))
                first_traces[run.key] = next(iter(fold.trace_ids), "")
        made = select(traces.c.id, traces.c.tally).where(among(traces.c.id, first_traces.values()))
        senders = {row.id: Tally.load(row.tally).labels for row in db.execute(made)}
        for key, trace_id in first_traces.items():
            share, by_sender = found.whole[key], senders.get(trace_id, {})
            share.labels = parts[key].labelled(share.labels, by_sender)
            if trace_id and not by_sender and parts[key].senders_differ:
                found.provisional[key] = f"as of {counters.read(db)[Counter.VERSION]}"

    def _remember(self, key: int, state: _Trace) -> None:
        kept = sum(len(other.spans) for other in self._large.values())
        while kept > _REMEMBERED_SPANS:
            kept -= len(self._large.popitem(last=False)[1].spans)
        self._large[key] = state


def _own_labels(db: Connection, keys: Collection[int]) -> dict[int, tuple[Labels, Labels]]:
    """Those that each trace has from its run, and from its sender."""
    query = select(traces.c.key, trace_labels.c.labels, traces.c.tally).outerjoin_from(
        traces, trace_labels, trace_labels.c.trace_id == traces.c.id
    )
    return {
        key: (orjson.loads(by_run or "{}"), Tally.load(tally).labels)
        for key, by_run, tally in db.execute(query.where(among(traces.c.key, keys)))
    }


def _drift(db: Connection, parts: Mapping[int, Part]) -> dict[int, Share]:
    """The server's own warnings, until a session has a run to raise them."""
    found = {key: Share({}) for key in parts}
    warnings = select(findings).where(findings.c.severity != Severity.INFO.value)
    for row in db.execute(warnings.where(among(findings.c.trace, parts))):
        if not 0 < parts[row.trace].first_run_ns <= row.raised_ns:
            agent = DriftDetected.FromString(row.finding).agent
            count_drift(found[row.trace], agent, row.raised_ns)
    return found
