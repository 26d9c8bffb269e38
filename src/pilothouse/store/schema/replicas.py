"""What the servers of one store keep for each other."""

from sqlalchemy import (
    Column,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
)

from pilothouse.store.schema.columns import Words, metadata, numbers, required

#: See `Counter`.
counters = Table(
    "counters",
    metadata,
    Column("name", Words, primary_key=True),
    *numbers("value"),
)

#: What each replica alone knows of a topic, as a JSON array. See `server.notices`.
notices = Table(
    "notices",
    metadata,
    *required(Words, "replica", "topic"),
    *numbers("expires_ns"),
    *required(LargeBinary, "data"),
    PrimaryKeyConstraint("topic", "replica"),
)
