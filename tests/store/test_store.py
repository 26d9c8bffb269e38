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
from pilothouse.store import counters, schema, sessions
from pilothouse.store.errors import CannotOpen, Conflict, Unavailable
from pilothouse.store.schema import metadata
from pilothouse.store.search import SHARD_RECORDS
from pilothouse.store.store import Store


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "p.db")) as opened:
        yield opened


def test_the_migrations_build_the_schema(store):
    with store.snapshot() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE alembic_version AS SELECT '9999' AS version_num", "a later Pilothouse"),
        ("CREATE TABLE invoices (id)", "another program"),
    ],
)
def test_a_database_that_is_not_ours_to_change_is_refused(tmp_path, script, cause):
    with closing(sqlite3.connect(tmp_path / "p.db")) as db:
        db.execute(script)
    with pytest.raises(CannotOpen, match=cause):
        Store(tmp_path / "p.db")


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
            store.search.add(block, {n: "common rare" if n in (1, 9) else "common"})
        write.db.execute(schema.traces.update().values(last_block=schema.traces.c.first_block))

    store.writer.submit(add).result()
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
