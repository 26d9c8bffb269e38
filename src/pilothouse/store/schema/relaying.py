"""The A2A relay's peers and their tasks."""

from sqlalchemy import (
    Column,
    Double,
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

#: The relay's. Columns are those of `Peer`; `digest` is the hash of its token.
peers = Table(
    "peers",
    metadata,
    Column("id", Words, primary_key=True),
    *required(Words, "url", "role", "specialization"),
    *required(Double, "timeout"),
    *required(Words, "digest"),
)

#: Spelled the same in queries, since a bound parameter would not match the index.
OPEN_TASK = "state NOT IN ('completed', 'canceled', 'failed', 'rejected')"

#: Whose each remote task is. Columns are those of `RemoteTask`.
peer_tasks = Table(
    "peer_tasks",
    metadata,
    *required(Words, "peer", "id", "sender", "owner", "context_id", "state"),
    *numbers("legacy", "changed_ns"),
    PrimaryKeyConstraint("peer", "id"),
    partial_index("peer_tasks_open", "context_id", where=OPEN_TASK),
    sqlite_with_rowid=False,
)

#: A session's latest cancel at the relay. `version` is that of the latest that a person sent to
#: the relay itself, and `last_run` the latest run whose stop caused one.
relay_cancels = Table(
    "relay_cancels",
    metadata,
    key("session"),
    # A replica may take it from `due_ns` on. 0 once it is done.
    *numbers("version", "last_run", "due_ns"),
    # The rows of `peer_tasks` that were open when it was ordered, as JSON.
    *required(LargeBinary, "tasks"),
    partial_index("relay_cancels_due", "due_ns", where="due_ns > 0"),
)
