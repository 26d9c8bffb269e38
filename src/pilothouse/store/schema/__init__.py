"""The tables. A change here needs a revision in `migrations/versions`.

A `version` column holds the number of the write that last changed the row. Writes commit in
that order, so a reader that has seen version N misses nothing by asking for more than N.
A column named `session`, `run` or `trace` holds a key, and its rows are deleted with that one.
A `key` is never used twice. Times are nanoseconds since 1970.
"""

from pilothouse.store.schema.access import accounts, audit, guesses, sign_ins, tokens
from pilothouse.store.schema.columns import Whole, metadata
from pilothouse.store.schema.insights import (
    alert_rules,
    alerts,
    deliveries,
    destinations,
    rollups,
    share_changes,
    shares,
    sightings,
)
from pilothouse.store.schema.launching import journal, launches, letters, turns
from pilothouse.store.schema.relaying import OPEN_TASK, peer_tasks, peers, relay_cancels
from pilothouse.store.schema.replicas import counters, notices
from pilothouse.store.schema.reviewing import (
    dismissals,
    findings,
    marks,
    notes,
    profiles,
    task_scores,
)
from pilothouse.store.schema.steering import (
    approvals,
    controls,
    events,
    receipts,
    runs,
    trace_labels,
)
from pilothouse.store.schema.telemetry import (
    blob_uses,
    blobs,
    blocks,
    erasures,
    logs,
    sessions,
    spans,
    tags,
    traces,
)

__all__ = [
    "OPEN_TASK", "Whole", "accounts", "alert_rules", "alerts", "approvals", "audit", "blob_uses",
    "blobs", "blocks", "controls", "counters", "deliveries", "destinations", "dismissals",
    "erasures", "events", "findings", "guesses", "journal", "launches", "letters", "logs", "marks",
    "metadata", "notes", "notices", "peer_tasks", "peers", "profiles", "receipts", "relay_cancels",
    "rollups", "runs", "sessions", "share_changes", "shares", "sightings", "sign_ins", "spans",
    "tags", "task_scores", "tokens", "trace_labels", "traces", "turns",
]  # fmt: skip
