"""Sessions, and the spans and log records that they are made of."""

from sqlalchemy import (
    Column,
    Double,
    Index,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
    UniqueConstraint,
)
from sqlalchemy.dialects.postgresql import ExcludeConstraint

from pilothouse.store.schema.columns import (
    Words,
    key,
    metadata,
    numbers,
    partial_index,
    required,
)

sessions = Table(
    "sessions",
    metadata,
    key(),
    *required(Words, "id", "title", "status"),
    # 1 while it needs a person.
    *numbers("attention"),
    # `active_ns` is the start of its latest run or trace, and `last_ns` its latest moment.
    *numbers("started_ns", "active_ns", "last_ns", "updated_ns", "span_count", "version"),
    # A `SessionState`, as JSON.
    *required(LargeBinary, "state"),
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
    *numbers("session"),
    *required(Words, "tag"),
    PrimaryKeyConstraint("session", "tag"),
    sqlite_with_rowid=False,
)

traces = Table(
    "traces",
    metadata,
    key(),
    Column("id", Words, nullable=False, unique=True),
    # `joined` is the version at which it entered its session. Session 0 means none.
    *numbers("session", "joined", "version"),
    # All its records, superseded ones too, lie in this range of blocks.
    *numbers("first_block", "last_block"),
    # When its sender last claimed it. 0 unless it came over the agent socket, has open spans
    # and is not lost.
    *numbers("claimed_ns"),
    # When it was last known to be alive, which is where its lost spans end.
    *numbers("heard_ns"),
    # A `Tally`, as JSON.
    *required(LargeBinary, "tally"),
    Index("traces_by_session", "session", "version"),
    partial_index("traces_watched", "claimed_ns", where="claimed_ns > 0"),
)

#: One `SpanRow` for each span, with ids as hex. Its payloads are in `blocks`, at `record`.
spans = Table(
    "spans",
    metadata,
    *numbers("trace"),
    *required(Words, "span_id", "parent_id", "name", "kind", "agent", "status"),
    *numbers("start_ns", "end_ns", "record", "version"),
    *required(Words, "task_id", "handoff_to", "model", "provider", "run_id", "benchmark_id"),
    # Sum these only where `counted` is 1. A cost below 0 is unknown.
    *numbers("counted", "input_tokens", "output_tokens"),
    *numbers("cache_read_tokens", "cache_write_tokens"),
    *required(Double, "cost_usd"),
    # What the span says of itself, from which its trace is resolved again.
    *required(Words, "own_kind", "own_agent", "own_status", "own_session", "service", "delegate"),
    *numbers("flags"),
    # Its `version` again, if its trace was large by then. Otherwise 0, which needs no index.
    *numbers("revision"),
    # With a row id, new rows share pages, so a commit writes a fifth as many.
    PrimaryKeyConstraint("trace", "span_id"),
    partial_index("spans_by_revision", "trace", "revision", where="revision <> 0"),
)

#: Where to find the log records that hold a span's content.
logs = Table(
    "logs",
    metadata,
    *numbers("trace"),
    # `span_key` is a `JoinedLog.key` as hex. The digest tells a record that was sent again.
    *required(Words, "span_key", "digest"),
    *numbers("record"),
    PrimaryKeyConstraint("trace", "span_key", "digest"),
    sqlite_with_rowid=False,
)

#: Spans and log records as they arrived, after masking, numbered from 1 across all blocks.
blocks = Table(
    "blocks",
    metadata,
    # The number of its last record.
    key(),
    *required(Words, "signal"),
    # Each record's trace key, or 0 once it is erased, as a JSON array.
    *required(LargeBinary, "owners"),
    # An OTLP export request, compressed with zstd.
    *required(LargeBinary, "data"),
)

#: Large data URIs, lifted out of spans and kept once, compressed with zstd.
blobs = Table(
    "blobs",
    metadata,
    Column("digest", Words, primary_key=True),
    *required(LargeBinary, "data"),
)

blob_uses = Table(
    "blob_uses",
    metadata,
    *required(Words, "digest"),
    *numbers("trace"),
    PrimaryKeyConstraint("digest", "trace"),
    sqlite_with_rowid=False,
)

#: Deleted traces whose content is still to be taken out of blocks and the search index.
erasures = Table(
    "erasures",
    metadata,
    key("trace"),
    *numbers("first_block", "last_block"),
)
