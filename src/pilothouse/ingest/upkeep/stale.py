"""Finds the traces and runs whose share of the roll-ups no longer matches its stamp."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import orjson
from sqlalchemy import ColumnElement, Connection, Table, func, select, union

from pilothouse.store import counters
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import among
from pilothouse.store.schema import findings, runs, shares, task_scores, traces
from pilothouse.store.state import SessionState

#: Each trace and run is counted under this many labels, those of runs first.
MAX_LABELS = 32
#: A session with this many traces is looked through only for what is new.
_LONG, _REMEMBERED = 200, 1000


@dataclass(frozen=True, slots=True)
class Part:
    """A trace or run whose share is out of date."""

    table: Table
    key: int
    stamp: str
    #: Those that hold for all of its session.
    labels: dict[str, str]
    #: Of its session. 0 if that has no run.
    first_run_ns: int
    #: Its session's senders have labels besides `labels`, so it matters which one sent it.
    senders_differ: bool = False

    def labelled(self, by_run: Mapping[str, str], by_sender: Mapping[str, str]) -> dict[str, str]:
        """What it is counted under, given its own labels."""
        values = {**self.labels, **by_sender, **by_run}
        names = islice({**by_run, **self.labels, **by_sender}, MAX_LABELS)
        return {name: values[name] for name in names}


class _Look(NamedTuple):
    """The last at a long session."""

    context: str
    version: int
    #: The traces that had findings, since taking one back leaves no version behind.
    flagged: set[int]


def _stamped(table: Table, own: ColumnElement[int], link: Any, changed: Any) -> Any:
    totals = (func.count(), func.max(changed))
    added = (select(total).where(link == table.c.key).scalar_subquery() for total in totals)
    query = select(table.c.key, table.c.session, shares.c.stamp, own, *added)
    return query.outerjoin_from(table, shares, shares.c.owner == table.c.key)


# A finding changes no span, so it leaves its trace's version as it was.
_TRACES = _stamped(traces, traces.c.version, findings.c.trace, findings.c.version)
_RUNS = _stamped(runs, runs.c.event_count, task_scores.c.run, task_scores.c.scored_ns)


class StaleFinder:
    """It gives a part once, so take a new one if those that it gave were not all counted."""

    def __init__(self) -> None:
        self._looks: dict[int, _Look] = {}

    def parts(self, db: Connection, states: dict[int, SessionState], after: int) -> Iterator[Part]:
        """Of these sessions, and those that left a session after that version."""
        version = counters.read(db)[Counter.VERSION]
        contexts, whole, looks = {}, [], {}
        queries = [(runs, _RUNS.where(among(runs.c.session, states)))]
        for key, state in states.items():
            labels = dict(islice(state.shared_labels.items(), MAX_LABELS))
            said = labels, state.first_run_ns, not state.labels.keys() <= labels.keys()
            context = hashlib.blake2b(orjson.dumps(said), digest_size=8).hexdigest()
            contexts[key] = context, said
            if (last := self._looks.pop(key, None)) and last.context == context:
                queries.append((traces, _TRACES.where(traces.c.key.in_(_since(key, last)))))
            else:
                whole.append(key)
            if state.totals.traces >= _LONG:
                looks[key] = _Look(context, version, set())
        queries.append((traces, _TRACES.where(among(traces.c.session, whole))))
        for table, query in queries:
            for key, session, old, *numbers in db.execute(query):
                context, said = contexts[session]
                if table is traces and numbers[1] and session in looks:
                    looks[session].flagged.add(key)
                if (stamp := f"{context} {numbers}") != old:
                    yield Part(table, key, stamp, *said)
        # One that has left its session for none has an empty stamp, and adds nothing.
        left = select(traces.c.key).join(shares, shares.c.owner == traces.c.key)
        left = left.where(traces.c.session == 0, traces.c.version > after, shares.c.stamp != "")
        yield from (Part(traces, key, "", {}, 0) for key in db.scalars(left))
        self._looks = dict(list((self._looks | looks).items())[-_REMEMBERED:])


def _since(session: int, last: _Look) -> Any:
    """The keys of the traces that may have changed."""
    own = traces.alias()
    # Adding 0 keeps the database from choosing to walk the whole session.
    mine = select(own.c.key).where(own.c.session + 0 == session)
    found = select(findings.c.trace).where(findings.c.version > last.version)
    return union(
        select(own.c.key).where(own.c.session == session, own.c.version > last.version),
        mine.where(own.c.key.in_(found.correlate(None))),
        mine.where(among(own.c.key, last.flagged)),
    )
