"""Figures over time, and alerts."""

from sqlalchemy import (
    Column,
    Index,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
)

from pilothouse.store.schema.columns import (
    Words,
    key,
    metadata,
    numbers,
    partial_index,
    required,
)

#: Sums over `grain` minutes, starting at `minute` since 1970. See `store.queries.rollups`.
rollups = Table(
    "rollups",
    metadata,
    *numbers("grain"),
    *required(Words, "dimension"),
    *numbers("minute"),
    *required(Words, "name"),
    *numbers("weight"),
    # A `Cell`, as JSON.
    *required(Words, "cell"),
    PrimaryKeyConstraint("grain", "dimension", "minute", "name"),
    sqlite_with_rowid=False,
)

#: The `Share` of `rollups` that came from the trace or run whose key is `owner`.
shares = Table(
    "shares",
    metadata,
    key("owner"),
    *required(Words, "stamp"),
    *required(LargeBinary, "data"),
)

#: What a large trace has added to its share since that was counted whole, as further shares.
share_changes = Table(
    "share_changes",
    metadata,
    key(),
    *numbers("trace"),
    *required(LargeBinary, "data"),
    Index("share_changes_by_trace", "trace"),
)

sightings = Table(
    "sightings",
    metadata,
    *required(Words, "topic"),
    *numbers("minute", "trace"),
    PrimaryKeyConstraint("topic", "minute", "trace"),
    Index("sightings_by_trace", "trace"),
)

alert_rules = Table(
    "alert_rules",
    metadata,
    key(),
    Column("id", Words, nullable=False, unique=True),
    # `rule` is a `Rule` as JSON, unchanged since `since_ns`. `batch` is its latest message.
    *required(Words, "rule", "author"),
    *numbers("since_ns", "breached", "batch", "batch_due_ns"),
)

destinations = Table(
    "destinations",
    metadata,
    key(),
    Column("id", Words, nullable=False, unique=True),
    *required(Words, "name", "kind", "hint", "url", "secret"),
)

#: Those that go out in one message share a `batch`, which is the key of the first.
alerts = Table(
    "alerts",
    metadata,
    key(),
    *numbers("session", "trace", "batch", "fired_ns"),
    *required(Words, "rule_id", "rule", "kind", "subject", "title", "detail", "agent", "outcome"),
    Index("alerts_once", "rule_id", "subject", unique=True),
    Index("alerts_by_batch", "batch"),
)

#: The outbox. It holds no content: a message is written from its alerts when it is sent.
deliveries = Table(
    "deliveries",
    metadata,
    *numbers("batch", "destination", "attempts", "due_ns"),
    *required(Words, "id", "name", "state", "detail"),
    PrimaryKeyConstraint("batch", "destination"),
    partial_index("deliveries_due", "due_ns", where="state = 'pending'"),
)
