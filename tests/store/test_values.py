"""Both databases keep, order and find the same values."""

import json
import random
from contextlib import closing

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sqlalchemy import delete, func, insert, select

from pilothouse.store.dialect import Statement, among, json_list, listed, upsert
from pilothouse.store.schema import controls, peers, profiles, rollups
from pilothouse.store.store import Store
from tests.support.databases import location
from tests.support.server import session_path
from tests.support.traces import request, span
from tests.support.waiting import until

AWKWARD = st.sampled_from([*"\0\uffff\ufffe\ufdd0\\\"'{},%_ \n\taAéÉ😀", "NULL", "null", "%s"])
TEXT = st.lists(AWKWARD | st.characters(codec="utf-8"), max_size=6).map("".join)
WHOLE = st.integers(-(2**63), 2**63 - 1)


@pytest.fixture(scope="module")
def within(tmp_path_factory):
    """Runs a job on an emptied table."""

    def run(table, job):
        def emptied(write):
            write.db.execute(delete(table))
            return job(write.db)

        return store.writer.submit(emptied).result()

    with closing(Store(location(tmp_path_factory.mktemp("store")))) as store:
        yield run


@settings(max_examples=60)
@given(texts=st.lists(TEXT, unique=True, max_size=5), bulk=st.booleans())
@example(texts=["a\0b", "a", "\uffff\ufffe", "\0", "", "null"], bulk=True)
def test_any_text_is_kept_and_found_exactly(within, texts, bulk):
    def job(db):
        if bulk:
            upsert(profiles).run_many(db, [(text, text) for text in texts])
        for text in () if bulk else texts:
            db.execute(insert(profiles), {"agent": text, "profile": text})
        for text in texts:
            assert db.scalars(select(profiles.c.profile).filter_by(agent=text)).all() == [text]
        assert sorted(json.loads(db.scalar(select(json_list(profiles.c.agent))))) == sorted(texts)
        some = [text for text in texts[::2] if "\0" not in text]
        found = Statement(select(profiles).where(among(profiles.c.agent))).rows(db, listed(some))
        assert sorted(found) == sorted((text, text) for text in some)

    within(profiles, job)


@settings(max_examples=30)
@given(rows=st.lists(st.tuples(st.integers(0, 9), WHOLE, st.binary(), st.none() | st.binary())))
@example(rows=[(n % 7, n, b"", None) for n in range(70)])
def test_an_upsert_acts_row_by_row(within, rows):
    expected = {}
    for key, number, message, exact in rows:
        expected[key] = (expected.get(key, [message])[0], number, exact)

    def job(db):
        whole = [(key, str(key), 0, n, 0, 0, message, exact, "") for key, n, message, exact in rows]
        assert upsert(controls, update=["created_ns", "exact"]).run_many(db, whole) == len(rows)
        assert upsert(controls).run_many(db, whole) == 0
        c = controls.c
        query = select(c.key, c.message, c.created_ns, c.exact)
        query = query.where(among(c.created_ns, [row[1] for row in rows]))
        return {key: tuple(rest) for key, *rest in db.execute(query)}

    assert within(controls, job) == expected


@settings(max_examples=20)
@given(number=st.floats(allow_nan=False, allow_infinity=False))
def test_a_float_keeps_every_digit(within, number):
    def job(db):
        upsert(peers).run_many(db, [("a", "", "", "", number, "")])
        return db.scalar(select(peers.c.timeout))

    assert within(peers, job) == number


def test_order_case_and_sums_are_those_of_sqlite(within):
    names = ["b", "A", "a", "B", "_z", "É", "é", "e", "10", "9", "a b", "ab", "😀", "ｚ"]

    def job(db):
        upsert(rollups).run_many(db, [(1, "", 0, name, 2**58 + 1, "") for name in names])
        ordered = select(rollups.c.name).order_by(rollups.c.name)
        assert db.scalars(ordered).all() == sorted(names)
        for part, found in (("A", ["A", "a", "a b", "ab"]), ("É", ["É"]), ("_", ["_z"])):
            holding = ordered.where(rollups.c.name.icontains(part, autoescape=True))
            assert db.scalars(holding).all() == found
        total = db.scalar(select(func.sum(rollups.c.weight)))
        assert (type(total), total) == (int, len(names) * (2**58 + 1))

    within(rollups, job)


def test_the_longest_names_and_latest_times_go_through_the_server(server):
    pick = random.Random(0).randrange
    name, long = ("".join(chr(pick(0x20000, 0x2A000)) for _ in range(n)) for n in (2048, 3000))
    attrs = {"session.id": name, "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": long}
    attrs |= {"gen_ai.agent.name": long}
    failed = span(1, 0, attrs, error=long)
    late = span(2, 1, name="a\0b", end_time_unix_nano=2**63 - 1)
    server.send_traces(request(failed, late, resource={f"pilothouse.label.{long}": long}))
    assert [each["span_count"] for each in server.sessions()] == [2]
    for rest in ("/timeline", "/graph", "/log"):
        server.get(session_path(name, rest))
    until(lambda: server.sql("SELECT * FROM rollups WHERE dimension = 'cause'"))
    assert server.session("a\0b") is None
    assert server.sessions(agent="\0", q="\0x") == []
