"""`pilothouse db`, and what `--db` says of a database that it can't use."""

import os
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from pilothouse.model.errors import MissingExtra, PilothouseError
from pilothouse.store import store as store_module
from pilothouse.store.errors import CannotOpen
from pilothouse.store.location import locate
from pilothouse.store.postgres import copy
from pilothouse.store.store import Store, connect
from tests.server.agent import Agent
from tests.support import accounts
from tests.support.command import pilothouse
from tests.support.postgres import PASSWORD, sql
from tests.support.server import Server, session_path
from tests.support.traces import DIALECTS, bodies, request, span
from tests.support.waiting import free_port, until

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"


def everything(server):
    """What the API says of all that is stored."""
    found = {"list": server.sessions(limit=1000), "approvals": server.get("/api/v1/approvals")}
    for session in found["list"]:
        name = session["id"]
        for rest in ("", "/events", "/controls", "/notes", "/log", "/graph"):
            found[name, rest] = server.get(session_path(name, rest))
        found[name, "spans"] = sorted(server.spans(name), key=lambda s: (s["trace"], s["span_id"]))
    for query in ("the", "weather", "ca*", '"the weather"', "quokka"):
        found[query] = [session["id"] for session in server.sessions(q=query, limit=1000)]
    return found


def test_a_copy_in_postgresql_answers_as_the_original_did(tmp_path, postgres):
    url = postgres.database(migrated=False)
    with Server(tmp_path) as old:
        for dialect in DIALECTS:
            for body, is_json in bodies(dialect):
                old.send_traces(body, *["application/json"] * is_json)
        image = "data:image/png;base64," + os.urandom(50_000).hex()
        attrs = {"session.id": "s", "input.value": "quokka", "output.value": image}
        with Agent(old, "s") as agent:
            agent.start()
            agent.batch(spans=request(span(1, 0, attrs)))
            old.answer(agent.ask(arguments={"amount": 5}), note="a\0b").ok()
            agent.receipt(control := agent.control(), "applied")
            old.wait_for_receipt(control | {"session_id": "s"})
            agent.emit(run_completed={})
        old.post(
            session_path("s", "/notes"),
            {"target": "span", "target_id": f"{1:016x}", "text": "a\0b \uffff\t\\N"},
        )
        old.wait_until_indexed()
        before, shown = everything(old), old.span("s", f"{1:016x}")
        assert before["quokka"] == ["s"]
        accounts.command(old, "account", "add", "ann", "--role", "admin").check_returncode()
        assert "Stop it first" in pilothouse("db", "copy", url, *old.place, status=1).stderr

    said = pilothouse("db", "copy", *old.place, env={"PILOTHOUSE_DB": url}).stdout
    assert f"Copied {len(before['list'])} sessions" in said
    assert "already has tables" in pilothouse("db", "copy", url, *old.place, status=1).stderr
    counters = dict(sql(url, "SELECT name, value FROM counters"))
    assert counters["indexed"] == counters["records"]
    with Server(tmp_path / "new", "--db", url) as new:
        ann = accounts.signed_in(new, "ann")
        for question, answer in everything(ann).items():
            assert (question, answer) == (question, before[question])
        assert ann.span("s", f"{1:016x}") == shown
        assert PASSWORD not in said + new.output


@pytest.mark.parametrize("fault", ["interrupted", "altered"])
def test_a_copy_that_fails_leaves_nothing(tmp_path, postgres, monkeypatch, fault):
    def progress(done, total):
        if fault == "interrupted" and done == total:
            raise KeyboardInterrupt

    with closing(Store(path := tmp_path / "p.db")) as store:
        store.writer.submit(lambda write: write.version).result()
    if fault == "altered":
        read = copy._read_back
        monkeypatch.setattr(copy, "_read_back", lambda *at: [(*r[:-1], 9) for r in read(*at)])
    url = postgres.database(migrated=False)
    with closing(connect(locate(url))) as target:
        with pytest.raises(PilothouseError if fault == "altered" else KeyboardInterrupt):
            copy.copy_tables(path, target, progress)
        assert sql(url, TABLES) == []
        monkeypatch.undo()
        assert copy.copy_tables(path, target, lambda done, total: None) == 2


@pytest.mark.one_database
def test_a_backup_taken_under_load_opens_whole(server, tmp_path):
    acknowledged, stop = [], threading.Event()

    def send():
        while not stop.wait(0.01):
            trace = os.urandom(16)
            spans = (
                span(n, n // 2, {"input.value": "quokka"}, trace_id=trace) for n in range(1, 21)
            )
            server.send_traces(request(*spans))
            acknowledged.append(trace.hex())

    restored = Server(tmp_path / "backups")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        try:
            until(lambda: len(server.sessions(q="quokka")) >= 10)
            earlier = set(acknowledged)
            pilothouse("db", "backup", restored.data, *server.place)
        finally:
            stop.set()
    sending.result()
    kept = {file.name: file.stat().st_mode & 0o077 for file in restored.data.iterdir()}
    assert kept == {"pilothouse.db": 0, "pilothouse.db.search": 0}
    with closing(Store(restored.data / "pilothouse.db")) as store:
        assert len(store.search.find("quokka", lambda shard: True)) >= 10
    assert "exists" in pilothouse("db", "backup", restored.data, *server.place, status=1).stderr
    with restored:
        restored.wait_until_indexed()
        found = restored.sessions(q="quokka", limit=1000)
        assert found == restored.sessions(limit=1000)
        assert earlier <= {each["id"] for each in found}
        assert {len(restored.spans(each["id"])) for each in found[:20]} == {20}


@pytest.mark.one_database
def test_a_damaged_store_leaves_no_backup(tmp_path):
    Store(path := tmp_path / "pilothouse.db").close()
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'spans'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)
    done = pilothouse("db", "backup", tmp_path / "to" / "new", "--data", tmp_path, status=1)
    assert "Can't back up" in done.stderr
    assert list((tmp_path / "to").iterdir()) == []


def test_a_database_that_will_not_do_is_named_without_its_password(postgres):
    sql(postgres.url(), "CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    at = f"127.0.0.1:{postgres.port}"
    for url, cause in [
        (f"postgresql://pilot:hunter2@{at}/postgres", "password authentication failed"),
        (f"postgres://pilot@{at}/postgres?password=hunter2", "password authentication failed"),
        (f"postgresql://pilot:hunter2@127.0.0.1:{free_port()}/x", "Connection refused"),
        (f"postgresql://pilot:a@hunter2@{at}/x", "write @ as %40"),
        (f"postgresql://pilot:hunter2/b@{at}/x", "/ as %2F"),
        (f"postgresql://pilot:hunter2%zz@{at}/x", "% as %25"),
        (f"postgresql://pilot:hunter2@{at}/x?sslmod=require", "names of its options"),
        (f"postgresql://{at}/x?password=a@hunter2", "write @ as %40"),
        (f"mysql://pilot:hunter2@{at}/x", "a URL such as"),
        ("host=127.0.0.1 password=hunter2", "a URL such as"),
        (postgres.url("absent"), 'database "absent" does not exist'),
        (postgres.url("latin"), "ENCODING 'UTF8'"),
        (postgres.url() + "?options=-csearch_path%3Dnone", "no schema"),
    ]:
        with pytest.raises(CannotOpen, match=cause) as refusal:
            Store(locate(url))
        said = str(refusal.value)
        assert not any(secret in said for secret in ("hunter2", PASSWORD, "\n")), said
    spelled = postgres.database().replace("postgresql:", " PostgreSQL+psycopg2:")
    Store(locate(spelled + "\r\n")).close()


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(store_module, "find_spec", lambda name: None)
    with pytest.raises(MissingExtra, match=r"\[postgres\]"):
        Store(locate(f"postgresql://127.0.0.1:{free_port()}/x"))
