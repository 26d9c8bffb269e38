"""Runs that the server owns."""

from sqlalchemy import (
    Column,
    LargeBinary,
    PrimaryKeyConstraint,
    Table,
)

from pilothouse.store.schema.columns import Words, metadata, numbers, required

#: The same for launched runs, but unmasked, and only until they end: a restart continues them.
journal = Table(
    "journal",
    metadata,
    *required(Words, "run_id"),
    *numbers("sequence"),
    *required(LargeBinary, "data"),
    PrimaryKeyConstraint("run_id", "sequence"),
)

#: What replicas say to the one that owns launched runs, and it to them, until it is read.
letters = Table(
    "letters",
    metadata,
    *required(Words, "addressee"),
    *numbers("key", "sent_ns"),
    *required(LargeBinary, "data"),
    PrimaryKeyConstraint("addressee", "key"),
)

#: Each launched run that has ended, as the next one in its session is told of it.
turns = Table(
    "turns",
    metadata,
    *numbers("session"),
    *required(Words, "run_id"),
    *numbers("key"),
    # A `Turn` as JSON, masked. It is null if content is not kept.
    *required(LargeBinary, "data"),
    PrimaryKeyConstraint("session", "run_id"),
)

#: The session in which each person last launched a run.
launches = Table(
    "launches",
    metadata,
    Column("author", Words, primary_key=True),
    *numbers("session"),
)
