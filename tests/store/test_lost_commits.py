"""A database that has gone back in time under a running server, as after a failover."""

from sqlalchemy import update

from pilothouse.server.launches.record import Tenure
from pilothouse.store.counters import Counter
from pilothouse.store.queries import letters
from pilothouse.store.schema import counters


def write(store, job):
    return store.writer.submit(job).result()


def go_back(store, **since):
    """To before the first commit. `since` is what other replicas have counted from there."""

    def behind_the_writer():
        with store.database.writing() as turn:
            turn.db.execute(update(counters).values(value=0))
            store.database.save_counters(turn.db, since)

    store.writer.between(behind_the_writer)


def test_keys_that_another_replica_has_given_out_since_are_not_used_again(store):
    for _ in range(3):
        write(store, lambda w: w.new_key())
    go_back(store, commits=1, keys=100)
    assert write(store, lambda w: w.new_key()) > 100


def test_a_reader_of_letters_misses_none_that_is_sent_afterwards(store):
    write(store, lambda w: letters.add(w, [("there", b"before")] * 3))
    with store.snapshot() as db:
        _, seen = letters.waiting(db, "there", 0)
    go_back(store)
    write(store, lambda w: letters.add(w, [("there", b"after")]))
    with store.snapshot() as db:
        rows, _ = letters.waiting(db, "there", seen)
    assert [data for _, data in rows] == [b"after"]


def test_the_owner_of_launched_runs_keeps_its_term(store):
    lock = store.lease("launches")
    assert lock.acquire()
    term = write(store, lambda w: w.advance(Counter.DISPATCHER))
    go_back(store)
    write(store, Tenure(lock, term).check)
    assert store.writer.counters[Counter.DISPATCHER] == term


def test_the_relay_sees_the_next_change_as_news(store):
    watched = Counter.PEERS, Counter.RELAY_ORDERS
    seen = write(store, lambda w: [w.advance(counter) for counter in watched])
    go_back(store)
    now = write(store, lambda w: [w.advance(counter) for counter in watched])
    assert min(now) > max(seen)
