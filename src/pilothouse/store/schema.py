"""The tables. A change here needs a revision in `migrations/versions`.

A `version` column holds the number of the write that last changed the row. Writes commit in
that order, so a reader that has seen version N misses nothing by asking for more than N.
A column named `session`, `run` or `trace` holds a key, and its rows are deleted with that one.
A `key` is never used twice. Times are nanoseconds since 1970.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    UniqueConstraint,
    text,
)
from sqlalchemy.dialects.postgresql import ExcludeConstraint
from sqlalchemy.types import TypeEngine

metadata = MetaData()
# SQLite makes a key its row id only if the type is spelled INTEGER.
Whole = BigInteger().with_variant(Integer(), "sqlite")
# Text that sorts by code point, and has case only in ASCII, as in SQLite.
Words = Text().with_variant(Text(collation="C"), "postgresql")


def _required(kind: TypeEngine[Any] | type[TypeEngine[Any]], *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _numbers(*names: str) -> list[Column[int]]:
    return [Column(name, Whole, nullable=False, server_default="0") for name in names]


def _partial(name: str, column: str, where: str) -> Index:
    return Index(name, column, sqlite_where=text(where), postgresql_where=text(where))


#: See `Counter`.
counters = Table(
    "counters",
    metadata,
    Column("name", Words, primary_key=True),
    *_numbers("value"),
)

sessions = Table(
    "sessions",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_required(Words, "id", "title", "status"),
    # 1 while it needs a person.
    *_numbers("attention"),
    # `active_ns` is the start of its latest run or trace, and `last_ns` its latest moment.
    *_numbers("started_ns", "active_ns", "last_ns", "updated_ns", "span_count", "version"),
    # A `SessionState`, as JSON.
    *_required(LargeBinary, "state"),
    # An id can be longer than an entry in PostgreSQL's B-trees, so there it is hashed.
    UniqueConstraint("id").ddl_if(dialect="sqlite"),
    ExcludeConstraint(("id", "="), name="sessions_by_id", using="hash").ddl_if(
        dialect="postgresql"
    ),
    Index("sessions_in_order", "attention", "active_ns", "key"),
    Index("sessions_by_version", "version"),
)

#: What a session can be filtered by, such as `agent:writer`.
tags = Table(
    "tags",
    metadata,
    *_numbers("session"),
    *_required(Words, "tag"),
    PrimaryKeyConstraint("session", "tag"),
    sqlite_with_rowid=False,
)

traces = Table(
    "traces",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    Column("id", Words, nullable=False, unique=True),
    # `joined` is the version at which it entered its session. Session 0 means none.
    *_numbers("session", "joined", "version"),
    # All its records, superseded ones too, lie in this range of blocks.
    *_numbers("first_block", "last_block"),
    # When its sender last claimed it. 0 unless it came over the agent socket, has open spans
    # and is not lost.
    *_numbers("claimed_ns"),
    # When it was last known to be alive, which is where its lost spans end.
    *_numbers("heard_ns"),
    # A `Tally`, as JSON.
    *_required(LargeBinary, "tally"),
    Index("traces_by_session", "session", "version"),
    _partial("traces_watched", "claimed_ns", "claimed_ns > 0"),
)

#: One `SpanRow` for each span, with ids as hex. Its payloads are in `blocks`, at `record`.
spans = Table(
    "spans",
    metadata,
    *_numbers("trace"),
    *_required(Words, "span_id", "parent_id", "name", "kind", "agent", "status"),
    *_numbers("start_ns", "end_ns", "record", "version"),
    *_required(Words, "task_id", "handoff_to", "model", "provider", "run_id", "benchmark_id"),
    # Sum these only where `counted` is 1. A cost below 0 is unknown.
    *_numbers("counted", "input_tokens", "output_tokens"),
    *_numbers("cache_read_tokens", "cache_write_tokens"),
    *_required(Double, "cost_usd"),
    # What the span says of itself, from which its trace is resolved again.
    *_required(Words, "own_kind", "own_agent", "own_status", "own_session", "service", "delegate"),
    *_numbers("flags"),
    # With a row id, new rows share pages, so a commit writes a fifth as many.
    PrimaryKeyConstraint("trace", "span_id"),
)

#: Where to find the log records that hold a span's content.
logs = Table(
    "logs",
    metadata,
    *_numbers("trace"),
    # `span_key` is a `JoinedLog.key` as hex. The digest tells a record that was sent again.
    *_required(Words, "span_key", "digest"),
    *_numbers("record"),
    PrimaryKeyConstraint("trace", "span_key", "digest"),
    sqlite_with_rowid=False,
)

#: Spans and log records as they arrived, after masking, numbered from 1 across all blocks.
blocks = Table(
    "blocks",
    metadata,
    # The number of its last record.
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_required(Words, "signal"),
    # Each record's trace key, or 0 once it is erased, as a JSON array.
    *_required(LargeBinary, "owners"),
    # An OTLP export request, compressed with zstd.
    *_required(LargeBinary, "data"),
)

#: Large data URIs, lifted out of spans and kept once, compressed with zstd.
blobs = Table(
    "blobs",
    metadata,
    Column("digest", Words, primary_key=True),
    *_required(LargeBinary, "data"),
)

blob_uses = Table(
    "blob_uses",
    metadata,
    *_required(Words, "digest"),
    *_numbers("trace"),
    PrimaryKeyConstraint("digest", "trace"),
    sqlite_with_rowid=False,
)

#: Deleted traces whose content is still to be taken out of blocks and the search index.
erasures = Table(
    "erasures",
    metadata,
    Column("trace", Whole, primary_key=True, autoincrement=False),
    *_numbers("first_block", "last_block"),
)

runs = Table(
    "runs",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    Column("id", Words, nullable=False, unique=True),
    *_numbers("session", "event_count", "started_ns", "ended_ns", "open_drift", "version"),
    # `own_status` is what its events say. `status` is that, or lost.
    *_required(Words, "status", "own_status"),
    # When its process last claimed it. 0 once it has ended or is lost.
    *_numbers("claimed_ns"),
    # Whose credentials its first event came with. No others may add to it or get its controls.
    Column("sender", Words, nullable=False, server_default=""),
    Index("runs_by_session", "session", "started_ns", "key"),
    _partial("runs_watched", "claimed_ns", "claimed_ns > 0"),
)

events = Table(
    "events",
    metadata,
    *_numbers("run", "sequence"),
    # A pilothouse.v1.Event.
    *_required(LargeBinary, "data"),
    PrimaryKeyConstraint("run", "sequence"),
    sqlite_with_rowid=False,
)

#: The same for launched runs, but unmasked, and only until they end: a restart continues them.
journal = Table(
    "journal",
    metadata,
    *_required(Words, "run_id"),
    *_numbers("sequence"),
    *_required(LargeBinary, "data"),
    PrimaryKeyConstraint("run_id", "sequence"),
)

#: What replicas say to the one that owns launched runs, and it to them, until it is read.
letters = Table(
    "letters",
    metadata,
    *_required(Words, "addressee"),
    *_numbers("key", "sent_ns"),
    *_required(LargeBinary, "data"),
    PrimaryKeyConstraint("addressee", "key"),
)

#: Each launched run that has ended, as the next one in its session is told of it.
turns = Table(
    "turns",
    metadata,
    *_numbers("session"),
    *_required(Words, "run_id"),
    *_numbers("key"),
    # A `Turn` as JSON, masked. It is null if content is not kept.
    *_required(LargeBinary, "data"),
    PrimaryKeyConstraint("session", "run_id"),
)

#: The session in which each person last launched a run.
launches = Table(
    "launches",
    metadata,
    Column("author", Words, primary_key=True),
    *_numbers("session"),
)

controls = Table(
    "controls",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_required(Words, "id"),
    *_numbers("session", "created_ns", "updated_ns", "version"),
    # A `ControlMessage` as JSON, masked.
    *_required(LargeBinary, "message"),
    # The same unmasked, only if that differs and only until every receipt is final.
    Column("exact", LargeBinary),
    # Of the unmasked message, to tell a repeat from a reused id.
    *_required(Words, "digest"),
    Index("controls_by_id", "id", "session", unique=True),
    Index("controls_by_session", "session", "version"),
)

#: What has become of one control in one run.
receipts = Table(
    "receipts",
    metadata,
    *_numbers("control", "run"),
    *_required(Words, "state", "detail"),
    # How far it has come: see `Stage`.
    *_numbers("stage"),
    PrimaryKeyConstraint("control", "run"),
    _partial("receipts_open", "run", "stage < 2"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    Column("id", Words, nullable=False, unique=True),
    *_numbers("session", "run", "requested_ns", "expires_ns"),
    *_required(Words, "state"),
    # A pilothouse.v1.ApprovalRequested, and its ApprovalResolved.
    *_required(LargeBinary, "request"),
    Column("resolution", LargeBinary),
    # The control that carries the first answer.
    Column("control", Whole),
    Index("approvals_by_state", "state", "key"),
    Index("approvals_by_session", "session", "state"),
)

#: What the server's own detectors found. A run's findings are among its events.
findings = Table(
    "findings",
    metadata,
    *_numbers("trace"),
    *_required(Words, "id", "kind", "severity"),
    *_numbers("raised_ns", "cleared_ns", "version"),
    # A pilothouse.v1.DriftDetected.
    *_required(LargeBinary, "finding"),
    PrimaryKeyConstraint("trace", "id"),
    Index("findings_by_version", "version"),
)

#: Findings that a person called false alarms: a run's by its session, the server's by its trace.
dismissals = Table(
    "dismissals",
    metadata,
    *_numbers("session", "trace"),
    *_required(Words, "finding", "author"),
    *_numbers("dismissed_ns"),
    PrimaryKeyConstraint("session", "trace", "finding"),
    Index("dismissals_by_trace", "trace"),
)

#: Whether a person thinks that a session went well: good or bad.
marks = Table(
    "marks",
    metadata,
    Column("session", Whole, primary_key=True, autoincrement=False),
    *_required(Words, "mark", "author"),
    *_numbers("marked_ns"),
)

#: Whether a person found a task's result correct: 1 or 0.
task_scores = Table(
    "task_scores",
    metadata,
    *_numbers("run"),
    *_required(Words, "task_id"),
    *_numbers("correct", "scored_ns"),
    *_required(Words, "author"),
    PrimaryKeyConstraint("run", "task_id"),
)

#: What people wrote. Where there is no run, a note belongs to a trace, which may change session.
notes = Table(
    "notes",
    metadata,
    Column("id", Words, primary_key=True),
    *_numbers("session", "trace", "created_ns"),
    *_required(Words, "target", "target_id", "text", "author"),
    # The id of the note that began its thread.
    Column("reply_to", Words, nullable=False, server_default=""),
    Index("notes_by_session", "session"),
    Index("notes_by_trace", "trace"),
)

#: The relay's. Columns are those of `Peer`; `digest` is the hash of its token.
peers = Table(
    "peers",
    metadata,
    Column("id", Words, primary_key=True),
    *_required(Words, "url", "role", "specialization"),
    *_required(Double, "timeout"),
    *_required(Words, "digest"),
)

#: Spelled the same in queries, since a bound parameter would not match the index.
OPEN_TASK = "state NOT IN ('completed', 'canceled', 'failed', 'rejected')"

#: Whose each remote task is. Columns are those of `RemoteTask`.
peer_tasks = Table(
    "peer_tasks",
    metadata,
    *_required(Words, "peer", "id", "sender", "owner", "context_id", "state"),
    *_numbers("legacy", "changed_ns"),
    PrimaryKeyConstraint("peer", "id"),
    _partial("peer_tasks_open", "context_id", OPEN_TASK),
    sqlite_with_rowid=False,
)

#: A session's latest cancel at the relay. `version` is that of the latest that a person sent to
#: the relay itself, and `last_run` the latest run whose stop caused one.
relay_cancels = Table(
    "relay_cancels",
    metadata,
    Column("session", Whole, primary_key=True, autoincrement=False),
    # A replica may take it from `due_ns` on. 0 once it is done.
    *_numbers("version", "last_run", "due_ns"),
    # The rows of `peer_tasks` that were open when it was ordered, as JSON.
    *_required(LargeBinary, "tasks"),
    _partial("relay_cancels_due", "due_ns", "due_ns > 0"),
)

profiles = Table(
    "profiles",
    metadata,
    Column("agent", Words, primary_key=True),
    # A `Profile`, as JSON.
    *_required(Words, "profile"),
)

#: Sums over `grain` minutes, starting at `minute` since 1970. See `store.rollups`.
rollups = Table(
    "rollups",
    metadata,
    *_numbers("grain"),
    *_required(Words, "dimension"),
    *_numbers("minute"),
    *_required(Words, "name"),
    *_numbers("weight"),
    # A `Cell`, as JSON.
    *_required(Words, "cell"),
    PrimaryKeyConstraint("grain", "dimension", "minute", "name"),
    sqlite_with_rowid=False,
)

#: The `Share` of `rollups` that came from the trace or run whose key is `owner`.
shares = Table(
    "shares",
    metadata,
    Column("owner", Whole, primary_key=True, autoincrement=False),
    *_required(Words, "stamp"),
    *_required(LargeBinary, "data"),
)

sightings = Table(
    "sightings",
    metadata,
    *_required(Words, "topic"),
    *_numbers("minute", "trace"),
    PrimaryKeyConstraint("topic", "minute", "trace"),
    Index("sightings_by_trace", "trace"),
)

alert_rules = Table(
    "alert_rules",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    Column("id", Words, nullable=False, unique=True),
    # `rule` is a `Rule` as JSON, unchanged since `since_ns`. `batch` is its latest message.
    *_required(Words, "rule", "author"),
    *_numbers("since_ns", "breached", "batch", "batch_due_ns"),
)

destinations = Table(
    "destinations",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    Column("id", Words, nullable=False, unique=True),
    *_required(Words, "name", "kind", "hint", "url", "secret"),
)

#: Those that go out in one message share a `batch`, which is the key of the first.
alerts = Table(
    "alerts",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_numbers("session", "trace", "batch", "fired_ns"),
    *_required(Words, "rule_id", "rule", "kind", "subject", "title", "detail", "agent", "outcome"),
    Index("alerts_once", "rule_id", "subject", unique=True),
    Index("alerts_by_batch", "batch"),
)

#: The outbox. It holds no content: a message is written from its alerts when it is sent.
deliveries = Table(
    "deliveries",
    metadata,
    *_numbers("batch", "destination", "attempts", "due_ns"),
    *_required(Words, "id", "name", "state", "detail"),
    PrimaryKeyConstraint("batch", "destination"),
    _partial("deliveries_due", "due_ns", "state = 'pending'"),
)

accounts = Table(
    "accounts",
    metadata,
    Column("name", Words, primary_key=True),
    *_required(Words, "role", "password_hash"),
    *_numbers("created_ns"),
)

#: Here and in `sign_ins`, `digest` is the hash of a secret that is not kept.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Words, primary_key=True),
    *_required(Words, "name", "account", "role", "digest"),
    *_numbers("created_ns"),
    # For a worker token: the names and groups that it may answer to, as a JSON list.
    *_required(Words, "assignees"),
    Index("tokens_by_name", "account", "name", unique=True),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Words, primary_key=True),
    *_required(Words, "account"),
    *_numbers("expires_ns"),
)

#: Recent wrong passwords. `name` is a short hash.
guesses = Table(
    "guesses",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_numbers("time_ns"),
    *_required(Words, "name", "address"),
)

#: What each replica alone knows of a topic, as a JSON array. See `server.notices`.
notices = Table(
    "notices",
    metadata,
    *_required(Words, "replica", "topic"),
    *_numbers("expires_ns"),
    *_required(LargeBinary, "data"),
    PrimaryKeyConstraint("topic", "replica"),
)

audit = Table(
    "audit",
    metadata,
    Column("key", Whole, primary_key=True, autoincrement=False),
    *_numbers("time_ns", "status"),
    *_required(Words, "author", "action", "subject", "token", "address"),
    Index("audit_by_author", "author", "key"),
)
