"""Bringing a database's schema up to date."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text
lazy from alembic import command
lazy from alembic.config import Config

from pilothouse.store.errors import CannotOpen
from pilothouse.store.location import Location

MIGRATIONS = Path(__file__).with_name("migrations")


def is_current(db: Connection, location: Location) -> bool:
    """Raises `CannotOpen` if the database is not ours to change."""
    known = sorted(file.name[:4] for file in MIGRATIONS.glob("versions/[0-9]*.py"))
    tables = inspect(db).get_table_names()
    current = None
    if "alembic_version" in tables:
        current = db.scalar(text("SELECT version_num FROM alembic_version"))
    if tables and current not in known:
        later = current and "counters" in tables
        writer = "a later Pilothouse. Upgrade to open it" if later else "another program"
        raise CannotOpen(f"{location} was written by {writer}.")
    return current == known[-1]


def upgrade(db: Connection, location: Location) -> None:
    """Apply the revisions that the database lacks. The caller keeps other writers out."""
    if is_current(db, location):
        return
    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
