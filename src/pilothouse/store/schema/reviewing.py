"""What detectors and people make of a session."""

from sqlalchemy import (
    Column,
    Index,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
)

from pilothouse.store.schema.columns import Words, key, metadata, numbers, required

#: What the server's own detectors found. A run's findings are among its events.
findings = Table(
    "findings",
    metadata,
    *numbers("trace"),
    *required(Words, "id", "kind", "severity"),
    *numbers("raised_ns", "cleared_ns", "version"),
    # A pilothouse.v1.DriftDetected.
    *required(LargeBinary, "finding"),
    PrimaryKeyConstraint("trace", "id"),
    Index("findings_by_version", "version"),
)

#: Findings that a person called false alarms: a run's by its session, the server's by its trace.
dismissals = Table(
    "dismissals",
    metadata,
    *numbers("session", "trace"),
    *required(Words, "finding", "author"),
    *numbers("dismissed_ns"),
    PrimaryKeyConstraint("session", "trace", "finding"),
    Index("dismissals_by_trace", "trace"),
)

#: Whether a person thinks that a session went well: good or bad.
marks = Table(
    "marks",
    metadata,
    key("session"),
    *required(Words, "mark", "author"),
    *numbers("marked_ns"),
)

#: Whether a person found a task's result correct: 1 or 0.
task_scores = Table(
    "task_scores",
    metadata,
    *numbers("run"),
    *required(Words, "task_id"),
    *numbers("correct", "scored_ns"),
    *required(Words, "author"),
    PrimaryKeyConstraint("run", "task_id"),
)

#: What people wrote. Where there is no run, a note belongs to a trace, which may change session.
notes = Table(
    "notes",
    metadata,
    Column("id", Words, primary_key=True),
    *numbers("session", "trace", "created_ns"),
    *required(Words, "target", "target_id", "text", "author"),
    # The id of the note that began its thread.
    Column("reply_to", Words, nullable=False, server_default=""),
    Index("notes_by_session", "session"),
    Index("notes_by_trace", "trace"),
)

profiles = Table(
    "profiles",
    metadata,
    Column("agent", Words, primary_key=True),
    # A `Profile`, as JSON.
    *required(Words, "profile"),
)
