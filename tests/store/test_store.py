import asyncio
import sqlite3
import threading
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pilothouse.ingest import intake as intake_module
from pilothouse.ingest.intake import Intake
from pilothouse.model.masking import Masker
from pilothouse.model.prices import Prices
from pilothouse.store import counters, schema
from pilothouse.store.errors import CannotOpen, Conflict, Unavailable
from pilothouse.store.location import locate
from pilothouse.store.queries import sessions
from pilothouse.store.schema import metadata
from pilothouse.store.search import SHARD_RECORDS
from pilothouse.store.store import Store
from tests.support.postgres import sql

LATER = "CREATE TABLE alembic_version AS SELECT '9999' AS version_num"


def test_the_migrations_build_the_schema(store):
    def compared(item, name, kind, *_):
        """Not the search index, nor a constraint that the schema keeps for SQLite."""
        for_sqlite = kind == "unique_constraint" and item.table.name == "sessions"
        return name != "search_1" and not (store.shared and for_sqlite)

    with store.snapshot() as db:
        context = MigrationContext.configure(db, opts={"include_object": compared})
        assert compare_metadata(context, metadata) == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (f"{LATER}; CREATE TABLE counters (name text)", "a later Pilothouse"),
        (LATER, "another program"),
        ("CREATE TABLE invoices (id text)", "another program"),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_refused(
    request, tmp_path, database, script, cause
):
    if database == "sqlite":
        with closing(sqlite3.connect(place := tmp_path / "p.db")) as db:
            db.executescript(script)
    else:
        sql(url := request.getfixturevalue("postgres").database(migrated=False), script)
        place = locate(url)
    with pytest.raises(CannotOpen, match=cause):
        Store(place)


def test_search_looks_past_the_shards_of_the_latest_sessions(store):
    def add(write):
        for n in range(1, 11):
            block = n * SHARD_RECORDS
            for table, known in (
                (schema.sessions, {"id": f"s{n}", "active_ns": n}),
                (schema.traces, {"id": f"t{n}", "session": n, "first_block": block}),
            ):
                row = {c.name: c.type.python_type() for c in table.c} | known | {"key": n}
                write.db.execute(table.insert().values(row))
        write.db.execute(schema.traces.update().values(last_block=schema.traces.c.first_block))

    store.writer.submit(add).result()
    for n in range(1, 11):
        store.search.add(n * SHARD_RECORDS, {n: "common rare" if n in (1, 9) else "common"})
    with store.snapshot() as db:
        for text, expected in (("common", ["s10", "s9"]), ("common rare", ["s9", "s1"])):
            rows, _ = sessions.search(db, store.search, sessions.Filters(text), 2, None)
            assert [row.id for row in rows] == expected


def test_urgent_jobs_go_first_and_one_refusal_costs_no_other_job(store):
    started, gate = threading.Event(), threading.Event()

    def refuse(write):
        write.advance("n", 100)
        raise Conflict("no")

    store.writer.submit(lambda write: started.set() or gate.wait(30), urgent=True)
    started.wait(30)
    bulk = [store.writer.submit(job) for job in (lambda write: write.advance("n"), refuse)]
    urgent = store.writer.submit(lambda write: write.advance("n"), urgent=True)
    gate.set()
    assert (urgent.result(), bulk[0].result()) == (1, 2)
    assert isinstance(bulk[1].exception(), Conflict)
    with store.snapshot() as db:
        assert counters.read(db)["n"] == 2


def test_intake_is_refused_past_its_memory_and_its_backlog(store):
    intake = Intake(store, Masker(), Prices())
    with intake.holding() as hold:
        hold(intake_module.MAX_HELD_BYTES)
        with pytest.raises(Unavailable), intake.holding() as more:
            more(1)
    with intake.holding() as hold:
        hold(intake_module.MAX_HELD_BYTES)
    intake.backlog = lambda: intake_module.MAX_BACKLOG + 1
    with pytest.raises(Unavailable, match="catching up"):
        asyncio.run(intake.spans(b""))
