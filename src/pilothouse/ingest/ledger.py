"""The trace and session rows that one job touches: each is read once and written once."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import repeat

import orjson
from sqlalchemy import bindparam, delete, select

from pilothouse.model.session import SessionStatus
from pilothouse.store.counters import Counter
from pilothouse.store.dialect import Statement, among, listed, upsert
from pilothouse.store.schema import runs, sessions, tags, trace_labels, traces
from pilothouse.store.state import LABEL_TAG, SessionState, Tally, label_tags
from pilothouse.store.writer import Write

_NEEDS_A_PERSON = frozenset({SessionStatus.WAITING, SessionStatus.PAUSED, SessionStatus.STALLED})

_TRACES_BY_ID = Statement(select(traces).where(among(traces.c.id)))
_SESSIONS_BY_KEY, _SESSIONS_BY_ID = (
    Statement(select(sessions.c.key, sessions.c.id, sessions.c.state).where(among(column)))
    for column in (sessions.c.key, sessions.c.id)
)
_TALLIES = Statement(select(traces.c.tally).where(traces.c.session == bindparam("session")))
_RUN_LABELS = Statement(
    select(trace_labels.c.labels)
    .join(runs, runs.c.key == trace_labels.c.run)
    .where(runs.c.session == bindparam("session"))
    .distinct()
)
_SAVE_TRACE = upsert(traces, update=[c.name for c in traces.c if c.name not in ("key", "id")])
_SAVE_SESSION = upsert(sessions, update=[c.name for c in sessions.c if c.name not in ("key", "id")])
_DROP_SESSION = Statement(delete(sessions).where(sessions.c.key == bindparam("key")))
_ADD_TAG = upsert(tags)
_DROP_TAGS = Statement(delete(tags).where(tags.c.session == bindparam("session")))
_DROP_TAG = Statement(
    delete(tags).where(tags.c.session == bindparam("session"), tags.c.tag == bindparam("tag"))
)


@dataclass(slots=True)
class TraceEntry:
    """A row of `traces`, in its order."""

    key: int
    id: str
    session: int
    joined: int
    version: int
    first_block: int
    last_block: int
    claimed_ns: int
    heard_ns: int
    tally: Tally


@dataclass(slots=True)
class SessionEntry:
    key: int
    id: str
    state: SessionState
    #: Its row as it was read. None if it is new.
    stored: bytes | None = None
    gained: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    #: Its other tags must all be compared with those that it had.
    retag: bool = False
    #: A trace has left it, so it must be summed again from those that remain.
    recount: bool = False


class Ledger:
    """Call `save` at the end of the job."""

    def __init__(self, write: Write) -> None:
        self._write = write
        self._by_key: dict[int, SessionEntry] = {}
        self._by_id: dict[str, SessionEntry] = {}
        self._touched: dict[int, SessionEntry] = {}
        self._traces: list[TraceEntry] = []

    def traces(self, ids: Collection[str]) -> dict[str, TraceEntry]:
        """An entry for each id. A new one has version 0."""
        found = {}
        for row in _TRACES_BY_ID.rows(self._write.db, listed(ids)):
            found[row[1]] = entry = TraceEntry(*row)
            entry.tally = Tally.take(row[-1])
        self._load(_SESSIONS_BY_KEY, {entry.session for entry in found.values()})
        for new in ids:
            if new not in found:
                found[new] = TraceEntry(self._write.new_key(), new, 0, 0, 0, 0, 0, 0, 0, Tally())
        return found

    def prefetch(self, session_ids: Iterable[str]) -> None:
        """Read these sessions in one query, and start those that do not exist."""
        if missing := set(session_ids).difference(self._by_id):
            self._load(_SESSIONS_BY_ID, missing)
            for new in missing.difference(self._by_id):
                # The id may have been in use before, by a session that a viewer still shows.
                state = SessionState(reset=self._write.counters[Counter.REMOVED])
                self._keep(SessionEntry(self._write.new_key(), new, state, retag=True))

    def session(self, key_or_id: int | str) -> SessionEntry:
        """The entry, to be changed in place."""
        if isinstance(key_or_id, str):
            if key_or_id not in self._by_id:
                self.prefetch([key_or_id])
            entry = self._by_id[key_or_id]
        else:
            if key_or_id not in self._by_key:
                self._load(_SESSIONS_BY_KEY, [key_or_id])
            entry = self._by_key[key_or_id]
        self._touched[entry.key] = entry
        return entry

    def place(self, trace: TraceEntry, tally: Tally, session: SessionEntry | None) -> None:
        """Give a trace its new tally, and put it in this session or in none."""
        old, key = trace.tally, session.key if session else 0
        trace.tally, trace.version = tally, self._write.version
        if key != trace.session:
            if trace.session:
                left = self.session(trace.session)
                left.recount, left.lost = True, left.lost + label_tags(old.labels)
            old, trace.session, trace.joined = Tally(), key, trace.version
        if session:
            if (
                tally.labels is not old.labels
                and not tally.labels.items() <= session.state.labels.items()
            ):
                session.gained += label_tags(tally.labels)
            if (gained := session.state.update(old, tally)) is None:
                session.retag = True
            else:
                session.gained += gained
        self._traces.append(trace)

    def touch(self, trace: TraceEntry) -> None:
        """Have all that follows behind ingest look at a trace again."""
        self.place(trace, trace.tally, self.session(trace.session) if trace.session else None)

    def save(self) -> None:
        db = self._write.db
        _SAVE_TRACE.run_many(db, [_trace_values(trace) for trace in self._traces])
        kept, gone = [], []
        for entry in self._touched.values():
            if entry.recount:
                self._recount(entry)
            state = entry.state
            if state.sums[0] or state.run_count or state.dropped:
                kept.append(entry)
            else:
                gone.append((entry.key,))
        _SAVE_SESSION.run_many(db, [self._session_values(entry) for entry in kept])
        self._retag(kept)
        if gone:
            _DROP_SESSION.run_many(db, gone)
            _DROP_TAGS.run_many(db, gone)
            self._write.set(Counter.REMOVED, self._write.version)

    def _load(self, statement: Statement, wanted: Collection[int] | Collection[str]) -> None:
        if wanted:
            for key, session_id, state in statement.rows(self._write.db, listed(wanted)):
                if key not in self._by_key:
                    self._keep(SessionEntry(key, session_id, SessionState.take(state), state))

    def _keep(self, entry: SessionEntry) -> None:
        self._by_key[entry.key] = self._by_id[entry.id] = entry

    def _recount(self, entry: SessionEntry) -> None:
        state = entry.state = entry.state.without_traces()
        state.reset, state.varied, entry.retag = self._write.version, [], True
        kept = set(label_tags(state.run_labels))
        for (text,) in _RUN_LABELS.rows(self._write.db, entry.key):
            state.relabelled(state.run_labels, of_run := orjson.loads(text))
            kept.update(label_tags(of_run))
        for (tally,) in _TALLIES.rows(self._write.db, entry.key):
            state.update(Tally(), remaining := Tally.load(tally))
            kept.update(label_tags(remaining.labels))
        entry.lost = [tag for tag in entry.lost if tag not in kept]
        entry.gained = list(kept)

    def _retag(self, entries: Iterable[SessionEntry]) -> None:
        added: list[tuple[int, str]] = []
        removed: list[tuple[int, str]] = []
        for entry in entries:
            gained, lost = entry.gained, entry.lost
            if entry.retag:
                before = SessionState.load(entry.stored).all_tags() if entry.stored else set()
                after = entry.state.all_tags()
                gained = [*after - before, *(tag for tag in gained if tag.startswith(LABEL_TAG))]
                lost = [*before - after, *lost]
            added += zip(repeat(entry.key), gained)
            removed += zip(repeat(entry.key), lost)
        _ADD_TAG.run_many(self._write.db, added)
        _DROP_TAG.run_many(self._write.db, removed)

    def _session_values(self, entry: SessionEntry) -> tuple[object, ...]:
        state, now = entry.state, self._write.now_ns
        status = state.status
        started = min(state.start_ns or state.first_run_ns, state.first_run_ns or state.start_ns)
        return (
            entry.key,
            entry.id,
            state.run_title or state.title or entry.id,
            status,
            int(status in _NEEDS_A_PERSON or state.pending_approvals > 0),
            started or now,
            active := max(state.active_ns, state.latest_run_ns) or now,
            max(active, state.last_ns, state.run_ended_ns),
            now,
            state.totals.span_count,
            self._write.version,
            state.put(),
        )


def _trace_values(t: TraceEntry) -> tuple[object, ...]:
    return (
        t.key, t.id, t.session, t.joined, t.version, t.first_block, t.last_block, t.claimed_ns,
        t.heard_ns, t.tally.put(),
    )  # fmt: skip
