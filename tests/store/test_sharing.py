"""Several stores on one PostgreSQL: order, notification, leases and faults."""

import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress

import pytest
from sqlalchemy import insert, select

from pilothouse.store import counters
from pilothouse.store.errors import LeaseLost, Unavailable
from pilothouse.store.location import locate
from pilothouse.store.postgres import database, listener, locks
from pilothouse.store.schema import shares
from pilothouse.store.store import Store
from tests.support.postgres import sql
from tests.support.server import PROTOBUF, Server
from tests.support.traces import request, span
from tests.support.waiting import until


@pytest.fixture
def replica():
    with ExitStack() as stack:
        yield lambda url: stack.enter_context(closing(Store(locate(url))))


def write(store, job):
    return store.writer.submit(job).result()


def stamp(write):
    write.db.execute(insert(shares), {"owner": write.new_key(), "stamp": "", "data": b""})
    return write.version


def test_replicas_that_start_together_migrate_once(postgres, replica):
    url = postgres.database(migrated=False)
    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(replica, [url] * 3))
    assert [write(store, stamp) for store in stores] == [1, 2, 3]


def test_a_cursor_misses_no_row_that_other_replicas_write(postgres_url, replica):
    stores, seen = [replica(postgres_url) for _ in range(3)], [0]

    def caught_up():
        with stores[0].snapshot() as db:
            seen.extend(sorted(db.scalars(select(shares.c.owner).where(shares.c.owner > seen[-1]))))
        return seen[-1] == 150

    with ThreadPoolExecutor(3) as pool:
        versions = pool.map(lambda store: [write(store, stamp) for _ in range(50)], stores)
        until(caught_up)
    assert seen == list(range(151))
    assert sorted(version for each in versions for version in each) == list(range(1, 151))


def test_a_commit_is_heard_at_once_and_a_silent_one_by_polling(postgres_url, replica, monkeypatch):
    monkeypatch.setattr(listener, "POLL_SECONDS", 600)
    a, b, woken = replica(postgres_url), replica(postgres_url), threading.Event()
    b.writer.on_change.append(woken.set)
    for version in (1, 2, 3):
        write(a, stamp)
        assert woken.wait(5)
        assert b.writer.version == version
        woken.clear()
    monkeypatch.setattr(listener, "POLL_SECONDS", 0.05)
    write(a, stamp)
    until(lambda: b.writer.version == 4)
    sql(postgres_url, "UPDATE counters SET value = value + 1")
    until(lambda: b.writer.version == 5)


def test_stores_in_different_schemas_share_nothing(postgres, replica):
    url = postgres.database(migrated=False)
    sql(url, "CREATE SCHEMA other")
    stores = replica(url), replica(f"{url}?options=-csearch_path%3Dother")
    assert [(write(s, stamp), s.lease("x").acquire()) for s in stores] == [(1, True)] * 2


def test_a_lease_has_one_holder(store):
    first, second = store.lease("work"), store.lease("work")
    assert (first.acquire(), second.acquire(), first.acquire()) == (True, False, True)
    write(store, first.check)
    with pytest.raises(LeaseLost):
        write(store, second.check)
    first.release()
    assert not write(store, lambda write: second.taken(write.db))
    assert (second.acquire(), first.held, first.term, second.term) == (True, False, 1, 1)
    assert write(store, lambda write: first.taken(write.db))


def test_a_lease_ends_with_its_connection_but_not_inside_a_checked_write(postgres_url, replica):
    a, b = replica(postgres_url), replica(postgres_url)
    old, new = a.lease("work"), b.lease("work")
    assert old.acquire()
    assert not new.acquire()
    checked, go = threading.Event(), threading.Event()
    slow = a.writer.submit(lambda w: (old.check(w), checked.set(), go.wait(30), stamp(w)))
    assert checked.wait(30)
    held = "FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE datname = current_database()"
    sql(postgres_url, f"SELECT pg_terminate_backend(pid, 5000) {held} AND state = 'idle'")

    def win_and_read():
        until(new.acquire)
        return sql(postgres_url, "SELECT owner FROM shares")

    with ThreadPoolExecutor() as pool:
        found = pool.submit(win_and_read)
        until(lambda: found.done() or sql(postgres_url, f"SELECT 1 {held} AND NOT granted"))
        go.set()
    assert (found.result(), slow.exception()) == ([(1,)], None)
    with pytest.raises(LeaseLost):
        write(a, old.check)
    until(lambda: not old.held)


FREEZES = """
import os, signal, sys, time
from pilothouse.store.location import locate
from pilothouse.store.postgres import connections
connections.SILENCE_SECONDS = 2
from pilothouse.store.store import Store

store = Store(locate(sys.argv[1]))
assert store.lease("work").acquire()
def freeze(write):
    write.advance("frozen")
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
    time.sleep(0.5)  # The signal may reach another thread first, and this one must not commit.
print(type(store.writer.submit(freeze).exception()).__name__)
"""


def test_a_frozen_replica_loses_its_turn_and_its_leases(postgres_url, replica):
    store, command = replica(postgres_url), [sys.executable, "-c", FREEZES, postgres_url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as frozen:
        try:
            assert frozen.stdout.readline() == "\n"
            until(lambda: not store.writer.submit(stamp).exception())
            until(store.lease("work").acquire)
        finally:
            frozen.send_signal(signal.SIGCONT)
        assert frozen.stdout.read() == "Unavailable\n"
    with store.snapshot() as db:
        assert counters.read(db)["frozen"] == 0


def test_a_silent_writer_that_no_timeout_ends_is_evicted(postgres_url, replica, monkeypatch):
    monkeypatch.setattr(locks, "_EVICT", locks._EVICT.replace("'10s'", "'0.2s'"))
    monkeypatch.setattr(database, "_WRITER_SETTINGS", "SET lock_timeout = '0.3s';")
    store, silent = replica(postgres_url), replica(postgres_url)
    with pytest.raises(Unavailable), silent.database.writing():
        until(lambda: not store.writer.submit(stamp).exception())


def test_no_number_is_given_out_again_after_commits_are_lost(postgres_url, replica):
    store = replica(postgres_url)
    assert [write(store, stamp) for _ in range(3)] == [1, 2, 3]
    sql(postgres_url, "UPDATE counters SET value = 1; DELETE FROM shares WHERE owner > 1")
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid != pg_backend_pid()"
    sql(postgres_url, f"SELECT pg_terminate_backend(pid, 5000) {others}")
    until(lambda: store.writer.version == 4)
    assert write(store, stamp) == 5
    assert sql(postgres_url, "SELECT owner FROM shares WHERE owner IN (2, 3)") == []


@contextmanager
def losing_a_reply(port):
    """A proxy's port, and an event. Set it, and the reply to the next write's COMMIT is lost."""
    armed = threading.Event()

    def carry(source, sink):
        wrote = False
        with source, suppress(OSError):
            while data := source.recv(2**16):
                wrote = wrote or b"INSERT 0" in data
                if wrote and armed.is_set() and b"COMMIT" in data:
                    armed.clear()
                    break
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                pair = entrance.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as entrance:
        threading.Thread(target=accept, daemon=True).start()
        yield entrance.getsockname()[1], armed


def test_a_commit_whose_reply_is_lost_is_not_made_again(postgres, postgres_url, replica):
    with losing_a_reply(postgres.port) as (port, armed):
        store = replica(postgres_url.replace(f":{postgres.port}/", f":{port}/"))
        forgot, started, go = threading.Event(), threading.Event(), threading.Event()
        store.writer.on_rollback.append(forgot.set)
        store.writer.submit(lambda write: started.set() or go.wait(30), urgent=True)
        assert started.wait(30)
        group = [store.writer.submit(stamp) for _ in range(2)]
        armed.set()
        go.set()
        assert isinstance(group[0].exception(), Unavailable)
        assert forgot.is_set()
        group[1].exception()
        assert sql(postgres_url, "SELECT count(*) FROM shares") == [(2,)]
        until(lambda: store.writer.version and not store.writer.fault)


def test_a_crash_of_postgresql_is_a_503_and_then_all_is_as_it_was(own_postgres, tmp_path):
    first, second = (request(span(n, 0, {"input.value": f"w{n}"})) for n in (1, 2))
    with Server(tmp_path, "--db", own_postgres.database()) as server:
        server.send_traces(first)
        own_postgres.crash()
        refused = server.request("POST", "/v1/traces", second, {"Content-Type": PROTOBUF})
        assert (refused.status, refused.headers["Retry-After"]) == (503, "1")
        for path in ("/readyz", "/api/v1/sessions?q=w1", "/api/v1/server"):
            assert server.request("GET", path).status == 503
        assert server.request("GET", "/healthz").status == 200
        own_postgres.start()
        until(lambda: server.request("GET", "/readyz").status == 200)
        server.send_traces(second)
        until(lambda: [each["span_count"] for each in server.sessions(q="w1 w2")] == [2])
        assert "Traceback" not in server.output
