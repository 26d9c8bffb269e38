"""Who may use the server, and what they did."""

from sqlalchemy import (
    Column,
    Index,
    Table,
)

from pilothouse.store.schema.columns import Words, key, metadata, numbers, required

accounts = Table(
    "accounts",
    metadata,
    Column("name", Words, primary_key=True),
    *required(Words, "role", "password_hash"),
    *numbers("created_ns"),
)

#: Here and in `sign_ins`, `digest` is the hash of a secret that is not kept.
tokens = Table(
    "tokens",
    metadata,
    Column("id", Words, primary_key=True),
    *required(Words, "name", "account", "role", "digest"),
    *numbers("created_ns"),
    # For a worker token: the names and groups that it may answer to, as a JSON list.
    *required(Words, "assignees"),
    Index("tokens_by_name", "account", "name", unique=True),
)

sign_ins = Table(
    "sign_ins",
    metadata,
    Column("digest", Words, primary_key=True),
    *required(Words, "account"),
    *numbers("expires_ns"),
)

#: Recent wrong passwords. `name` is a short hash.
guesses = Table(
    "guesses",
    metadata,
    key(),
    *numbers("time_ns"),
    *required(Words, "name", "address"),
)

audit = Table(
    "audit",
    metadata,
    key(),
    *numbers("time_ns", "status"),
    *required(Words, "author", "action", "subject", "token", "address"),
    Index("audit_by_author", "author", "key"),
)
