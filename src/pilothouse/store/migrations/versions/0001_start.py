"""The first schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ExcludeConstraint

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
WORDS = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def _number(name: str) -> sa.Column[int]:
    return sa.Column(name, WHOLE, server_default="0", nullable=False)


def _text(name: str) -> sa.Column[str]:
    return sa.Column(name, WORDS, nullable=False)


def upgrade() -> None:
    op.create_table(
        "accounts",
        _text("name"),
        _text("role"),
        _text("password_hash"),
        _number("created_ns"),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "alert_rules",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _text("rule"),
        _text("author"),
        _number("since_ns"),
        _number("breached"),
        _number("batch"),
        _number("batch_due_ns"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_table(
        "alerts",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _number("session"),
        _number("trace"),
        _number("batch"),
        _number("fired_ns"),
        _text("rule_id"),
        _text("rule"),
        _text("kind"),
        _text("subject"),
        _text("title"),
        _text("detail"),
        _text("agent"),
        _text("outcome"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("alerts_by_batch", "alerts", ["batch"])
    op.create_index("alerts_once", "alerts", ["rule_id", "subject"], unique=True)
    op.create_table(
        "approvals",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _number("session"),
        _number("run"),
        _number("requested_ns"),
        _number("expires_ns"),
        _text("state"),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("resolution", sa.LargeBinary(), nullable=True),
        sa.Column("control", WHOLE, nullable=True),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("approvals_by_session", "approvals", ["session", "state"])
    op.create_index("approvals_by_state", "approvals", ["state", "key"])
    op.create_table(
        "audit",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _number("time_ns"),
        _number("status"),
        _text("author"),
        _text("action"),
        _text("subject"),
        _text("token"),
        _text("address"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("audit_by_author", "audit", ["author", "key"])
    op.create_table(
        "blob_uses",
        _text("digest"),
        _number("trace"),
        sa.PrimaryKeyConstraint("digest", "trace"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "blobs",
        _text("digest"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "blocks",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("signal"),
        sa.Column("owners", sa.LargeBinary(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "controls",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _number("session"),
        _number("created_ns"),
        _number("updated_ns"),
        _number("version"),
        sa.Column("message", sa.LargeBinary(), nullable=False),
        sa.Column("exact", sa.LargeBinary(), nullable=True),
        _text("digest"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("controls_by_id", "controls", ["id", "session"], unique=True)
    op.create_index("controls_by_session", "controls", ["session", "version"])
    op.create_table("counters", _text("name"), _number("value"), sa.PrimaryKeyConstraint("name"))
    op.create_table(
        "deliveries",
        _number("batch"),
        _number("destination"),
        _number("attempts"),
        _number("due_ns"),
        _text("id"),
        _text("name"),
        _text("state"),
        _text("detail"),
        sa.PrimaryKeyConstraint("batch", "destination"),
    )
    op.create_index(
        "deliveries_due",
        "deliveries",
        ["due_ns"],
        sqlite_where=sa.text("state = 'pending'"),
        postgresql_where=sa.text("state = 'pending'"),
    )
    op.create_table(
        "destinations",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _text("name"),
        _text("kind"),
        _text("hint"),
        _text("url"),
        _text("secret"),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_table(
        "dismissals",
        _number("session"),
        _number("trace"),
        _text("finding"),
        _text("author"),
        _number("dismissed_ns"),
        sa.PrimaryKeyConstraint("session", "trace", "finding"),
    )
    op.create_index("dismissals_by_trace", "dismissals", ["trace"])
    op.create_table(
        "erasures",
        sa.Column("trace", WHOLE, autoincrement=False, nullable=False),
        _number("first_block"),
        _number("last_block"),
        sa.PrimaryKeyConstraint("trace"),
    )
    op.create_table(
        "events",
        _number("run"),
        _number("sequence"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run", "sequence"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "findings",
        _number("trace"),
        _text("id"),
        _text("kind"),
        _text("severity"),
        _number("raised_ns"),
        _number("cleared_ns"),
        _number("version"),
        sa.Column("finding", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("trace", "id"),
    )
    op.create_index("findings_by_version", "findings", ["version"])
    op.create_table(
        "journal",
        _text("run_id"),
        _number("sequence"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("run_id", "sequence"),
    )
    op.create_table(
        "launches", _text("author"), _number("session"), sa.PrimaryKeyConstraint("author")
    )
    op.create_table(
        "letters",
        _text("addressee"),
        _number("key"),
        _number("sent_ns"),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("addressee", "key"),
    )
    op.create_table(
        "turns",
        _number("session"),
        _text("run_id"),
        _number("key"),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("session", "run_id"),
    )
    op.create_table(
        "logs",
        _number("trace"),
        _text("span_key"),
        _text("digest"),
        _number("record"),
        sa.PrimaryKeyConstraint("trace", "span_key", "digest"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "marks",
        sa.Column("session", WHOLE, autoincrement=False, nullable=False),
        _text("mark"),
        _text("author"),
        _number("marked_ns"),
        sa.PrimaryKeyConstraint("session"),
    )
    op.create_table(
        "notes",
        _text("id"),
        _number("session"),
        _number("trace"),
        _number("created_ns"),
        _text("target"),
        _text("target_id"),
        _text("text"),
        _text("author"),
        sa.Column("reply_to", WORDS, server_default="", nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("notes_by_session", "notes", ["session"])
    op.create_index("notes_by_trace", "notes", ["trace"])
    op.create_table(
        "peer_tasks",
        _text("peer"),
        _text("id"),
        _text("sender"),
        _text("owner"),
        _text("context_id"),
        _text("state"),
        _number("legacy"),
        _number("changed_ns"),
        sa.PrimaryKeyConstraint("peer", "id"),
        sqlite_with_rowid=False,
    )
    open_task = sa.text("state NOT IN ('completed', 'canceled', 'failed', 'rejected')")
    op.create_index(
        "peer_tasks_open",
        "peer_tasks",
        ["context_id"],
        sqlite_where=open_task,
        postgresql_where=open_task,
    )
    op.create_table(
        "relay_cancels",
        sa.Column("session", WHOLE, autoincrement=False, nullable=False),
        _number("version"),
        _number("last_run"),
        _number("due_ns"),
        sa.Column("tasks", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("session"),
    )
    op.create_index(
        "relay_cancels_due",
        "relay_cancels",
        ["due_ns"],
        sqlite_where=sa.text("due_ns > 0"),
        postgresql_where=sa.text("due_ns > 0"),
    )
    op.create_table(
        "peers",
        _text("id"),
        _text("url"),
        _text("role"),
        _text("specialization"),
        sa.Column("timeout", sa.Double(), nullable=False),
        _text("digest"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table("profiles", _text("agent"), _text("profile"), sa.PrimaryKeyConstraint("agent"))
    op.create_table(
        "receipts",
        _number("control"),
        _number("run"),
        _text("state"),
        _text("detail"),
        _number("stage"),
        sa.PrimaryKeyConstraint("control", "run"),
    )
    op.create_index(
        "receipts_open",
        "receipts",
        ["run"],
        sqlite_where=sa.text("stage < 2"),
        postgresql_where=sa.text("stage < 2"),
    )
    op.create_table(
        "rollups",
        _number("grain"),
        _text("dimension"),
        _number("minute"),
        _text("name"),
        _number("weight"),
        _text("cell"),
        sa.PrimaryKeyConstraint("grain", "dimension", "minute", "name"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "runs",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _number("session"),
        _number("event_count"),
        _number("started_ns"),
        _number("ended_ns"),
        _number("open_drift"),
        _number("version"),
        _text("status"),
        _text("own_status"),
        _number("claimed_ns"),
        sa.Column("sender", WORDS, server_default="", nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("runs_by_session", "runs", ["session", "started_ns", "key"])
    op.create_index(
        "runs_watched",
        "runs",
        ["claimed_ns"],
        sqlite_where=sa.text("claimed_ns > 0"),
        postgresql_where=sa.text("claimed_ns > 0"),
    )
    op.create_table(
        "sessions",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _text("title"),
        _text("status"),
        _number("attention"),
        _number("started_ns"),
        _number("active_ns"),
        _number("last_ns"),
        _number("updated_ns"),
        _number("span_count"),
        _number("version"),
        sa.Column("state", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        ExcludeConstraint(("id", "="), name="sessions_by_id", using="hash")
        if op.get_context().dialect.name == "postgresql"
        else sa.UniqueConstraint("id"),
    )
    op.create_index("sessions_by_version", "sessions", ["version"])
    op.create_index("sessions_in_order", "sessions", ["attention", "active_ns", "key"])
    op.create_table(
        "share_changes",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _number("trace"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index("share_changes_by_trace", "share_changes", ["trace"])
    op.create_table(
        "shares",
        sa.Column("owner", WHOLE, autoincrement=False, nullable=False),
        _text("stamp"),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("owner"),
    )
    op.create_table(
        "sightings",
        _text("topic"),
        _number("minute"),
        _number("trace"),
        sa.PrimaryKeyConstraint("topic", "minute", "trace"),
    )
    op.create_index("sightings_by_trace", "sightings", ["trace"])
    op.create_table(
        "guesses",
        sa.Column("key", WHOLE, primary_key=True, autoincrement=False),
        _number("time_ns"),
        _text("name"),
        _text("address"),
    )
    op.create_table(
        "notices",
        _text("replica"),
        _text("topic"),
        _number("expires_ns"),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("topic", "replica"),
    )
    op.create_table(
        "sign_ins",
        _text("digest"),
        _text("account"),
        _number("expires_ns"),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "spans",
        _number("trace"),
        _text("span_id"),
        _text("parent_id"),
        _text("name"),
        _text("kind"),
        _text("agent"),
        _text("status"),
        _number("start_ns"),
        _number("end_ns"),
        _number("record"),
        _number("version"),
        _text("task_id"),
        _text("handoff_to"),
        _text("model"),
        _text("provider"),
        _text("run_id"),
        _text("benchmark_id"),
        _number("counted"),
        _number("input_tokens"),
        _number("output_tokens"),
        _number("cache_read_tokens"),
        _number("cache_write_tokens"),
        sa.Column("cost_usd", sa.Double(), nullable=False),
        _text("own_kind"),
        _text("own_agent"),
        _text("own_status"),
        _text("own_session"),
        _text("service"),
        _text("delegate"),
        _number("flags"),
        _number("revision"),
        sa.PrimaryKeyConstraint("trace", "span_id"),
    )
    op.create_index(
        "spans_by_revision",
        "spans",
        ["trace", "revision"],
        sqlite_where=sa.text("revision <> 0"),
        postgresql_where=sa.text("revision <> 0"),
    )
    op.create_table(
        "tags",
        _number("session"),
        _text("tag"),
        sa.PrimaryKeyConstraint("session", "tag"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "task_scores",
        _number("run"),
        _text("task_id"),
        _number("correct"),
        _number("scored_ns"),
        _text("author"),
        sa.PrimaryKeyConstraint("run", "task_id"),
    )
    op.create_table(
        "tokens",
        _text("id"),
        _text("name"),
        _text("account"),
        _text("role"),
        _text("digest"),
        _number("created_ns"),
        _text("assignees"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("tokens_by_name", "tokens", ["account", "name"], unique=True)
    op.create_table(
        "trace_labels",
        _text("trace_id"),
        _number("run"),
        _text("labels"),
        sa.PrimaryKeyConstraint("trace_id"),
    )
    op.create_index("trace_labels_by_run", "trace_labels", ["run"])
    op.create_table(
        "traces",
        sa.Column("key", WHOLE, autoincrement=False, nullable=False),
        _text("id"),
        _number("session"),
        _number("joined"),
        _number("version"),
        _number("first_block"),
        _number("last_block"),
        _number("claimed_ns"),
        _number("heard_ns"),
        sa.Column("tally", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sa.UniqueConstraint("id"),
    )
    op.create_index("traces_by_session", "traces", ["session", "version"])
    op.create_index(
        "traces_watched",
        "traces",
        ["claimed_ns"],
        sqlite_where=sa.text("claimed_ns > 0"),
        postgresql_where=sa.text("claimed_ns > 0"),
    )
