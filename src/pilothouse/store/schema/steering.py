"""Runs, and the controls and answers that are sent to them."""

from sqlalchemy import (
    Column,
    Index,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
)

from pilothouse.store.schema.columns import (
    Whole,
    Words,
    key,
    metadata,
    numbers,
    partial_index,
    required,
)

runs = Table(
    "runs",
    metadata,
    key(),
    Column("id", Words, nullable=False, unique=True),
    *numbers("session", "event_count", "started_ns", "ended_ns", "open_drift", "version"),
    # `own_status` is what its events say. `status` is that, or lost.
    *required(Words, "status", "own_status"),
    # When its process last claimed it. 0 once it has ended or is lost.
    *numbers("claimed_ns"),
    # Whose credentials its first event came with. No others may add to it or get its controls.
    Column("sender", Words, nullable=False, server_default=""),
    Index("runs_by_session", "session", "started_ns", "key"),
    partial_index("runs_watched", "claimed_ns", where="claimed_ns > 0"),
)

#: The labels of a run, as JSON, for each trace that it has made. That trace may not have come.
trace_labels = Table(
    "trace_labels",
    metadata,
    Column("trace_id", Words, primary_key=True),
    *numbers("run"),
    *required(Words, "labels"),
    Index("trace_labels_by_run", "run"),
)

events = Table(
    "events",
    metadata,
    *numbers("run", "sequence"),
    # A pilothouse.v1.Event.
    *required(LargeBinary, "data"),
    PrimaryKeyConstraint("run", "sequence"),
    sqlite_with_rowid=False,
)

controls = Table(
    "controls",
    metadata,
    key(),
    *required(Words, "id"),
    *numbers("session", "created_ns", "updated_ns", "version"),
    # A `ControlMessage` as JSON, masked.
    *required(LargeBinary, "message"),
    # The same unmasked, only if that differs and only until every receipt is final.
    Column("exact", LargeBinary),
    # Of the unmasked message, to tell a repeat from a reused id.
    *required(Words, "digest"),
    Index("controls_by_id", "id", "session", unique=True),
    Index("controls_by_session", "session", "version"),
)

#: What has become of one control in one run.
receipts = Table(
    "receipts",
    metadata,
    *numbers("control", "run"),
    *required(Words, "state", "detail"),
    # How far it has come: see `Stage`.
    *numbers("stage"),
    PrimaryKeyConstraint("control", "run"),
    partial_index("receipts_open", "run", where="stage < 2"),
)

approvals = Table(
    "approvals",
    metadata,
    key(),
    Column("id", Words, nullable=False, unique=True),
    *numbers("session", "run", "requested_ns", "expires_ns"),
    *required(Words, "state"),
    # A pilothouse.v1.ApprovalRequested, and its ApprovalResolved.
    *required(LargeBinary, "request"),
    Column("resolution", LargeBinary),
    # The control that carries the first answer.
    Column("control", Whole),
    Index("approvals_by_state", "state", "key"),
    Index("approvals_by_session", "session", "state"),
)
