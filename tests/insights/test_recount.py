"""Whatever happens to spans and sessions, the roll-ups say what a plain recount does."""

import json
import math
import random
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import func, select

from pilothouse.drift.stall import stall
from pilothouse.ingest import findings
from pilothouse.ingest.spans import SpanWriter
from pilothouse.ingest.upkeep import counting, stale
from pilothouse.ingest.upkeep.erase import remove_sessions, remove_traces
from pilothouse.ingest.upkeep.pace import Pace
from pilothouse.ingest.upkeep.rolling import Roller
from pilothouse.model.drift import DriftKind
from pilothouse.store import schema
from pilothouse.store.queries import spans
from pilothouse.store.queries.rollups import MINUTE_NS
from pilothouse.store.state import SessionState, Tally
from pilothouse.store.store import Store
from pilothouse.views.insights import insights
from tests.support.databases import location
from tests.support.traces import START, decode, request, span

FIRST = START // MINUTE_NS
#: Either side of the edges of hours and days.
MINUTES = [FIRST - FIRST % 1440 + n for n in (0, 1, 59, 60, 61, 1439, 1440, 2000, 2880, 3000)]
CHAT = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
ROLES = [
    {},
    CHAT | {"gen_ai.request.model": "gpt-4o"},
    CHAT | {"gen_ai.request.model": "home-made"},
    {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"},
    {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"},
    {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "ann"},
    CHAT | {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "bob"},
    {"gen_ai.operation.name": "create_agent", "gen_ai.agent.name": "cy"},
    {"pilothouse.kind": "human"},
]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with closing(Store(location(tmp_path_factory.mktemp("store")))) as opened:
        yield opened


@pytest.fixture(scope="module", autouse=True)
def small_things_count_as_large():
    """So that both ways of looking through a session, and of counting a trace, are taken."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stale, "_LONG", 2)
        patch.setattr(spans, "LARGE", 2)
        yield


@st.composite
def histories(draw):
    """Records in any order, some twice and some still running, among other things that happen."""
    steps = draw(st.lists(st.sampled_from(["count"] * 6 + ["restart", "delete"]), max_size=24))
    for trace in range(1, draw(st.integers(1, 3)) + 1):
        labels = {"prompt": draw(st.sampled_from("AB"))}
        for number in range(1, draw(st.integers(1, 8)) + 1):
            named = draw(st.sampled_from([{}, {}, {"session.id": "a"}, {"session.id": "b"}]))
            parent = draw(st.integers(1, number - 1)) if number > 1 else 0
            end = draw(st.sampled_from(MINUTES)) * MINUTE_NS + 5
            make = partial(span, number, parent, draw(st.sampled_from(ROLES)) | named)
            start = end - draw(st.integers(0, 10**5)) * 10**6
            make = partial(make, trace_id=bytes([trace]) * 16, start_time_unix_nano=start)
            error = draw(st.sampled_from([None, None, "no disk", "no route"]))
            records = [make(end_time_unix_nano=end, error=error)] * draw(st.integers(1, 2))
            records += [make(running=True)] * draw(st.integers(0, 1))
            steps += [request(record, resource=labels) for record in records]
    return draw(st.permutations(steps))


def catch_up(roller):
    while roller.behind:
        roller.advance()


def delete(store, limit=None):
    keys = select(schema.sessions.c.key).limit(limit)
    store.writer.submit(lambda w: remove_sessions(w, w.db.scalars(keys).all())).result()


def send(store, body):
    decoded = decode(body)
    job = partial(SpanWriter().store, rows=decoded.rows, records=decoded.spans, lifted={})
    store.writer.submit(partial(job, watched=False)).result()


def recount(db, by, minutes):
    """For each group: its spans, and those of them that its latency is of."""
    groups, timed = defaultdict(list), defaultdict(list)
    for session in db.execute(select(schema.sessions)).all():
        rows = db.execute(spans.of_session(session.key, schema.spans, schema.traces.c.tally)).all()
        turns = {(row.trace, row.agent) for row in rows if row.kind == "agent" and row.end_ns}
        for row in rows:
            alone = not row.parent_id and (row.trace, row.agent) not in turns
            name, belongs, is_timed = {
                "agent": (row.agent, True, row.kind == "agent" or alone),
                "tool": (row.name, row.kind == "tool", True),
                "model": (row.model, row.kind == "llm" or row.counted, row.kind == "llm"),
                "label:prompt": (Tally.load(row.tally).labels["prompt"], True, not row.parent_id),
            }[by]
            tells = row.kind not in ("other", "handoff") or row.counted or not row.parent_id
            if belongs and tells and row.end_ns // MINUTE_NS in minutes:
                groups[name].append(row)
                timed[name] += [(row.end_ns - row.start_ns) / 1e6] * is_timed
    return groups, timed


def check(figures, rows, times, summed_up):
    calls = [row for row in rows if row.kind in ("llm", "tool")]
    roots = [row for row in rows if not row.parent_id]
    counted = [row for row in rows if row.counted]
    costs = [row.cost_usd for row in counted if row.cost_usd >= 0]
    assert figures.calls == len(calls)
    assert figures.errors == sum(row.status == "error" for row in calls)
    assert figures.tasks == len(roots)
    done = sum(row.status == "ok" for row in roots)
    assert figures.completion_rate == (done / len(roots) if roots else None)
    assert figures.input_tokens == sum(row.input_tokens for row in counted)
    assert figures.cost_usd == (pytest.approx(sum(costs)) if costs else None)
    silent = [row for row in calls if (row.kind, row.status, row.counted) == ("llm", "ok", 0)]
    unknown = sum(row.trace not in summed_up for row in silent)
    assert figures.unpriced_calls == len(counted) - len(costs) + unknown
    assert figures.wait_ms == sum((r.end_ns - r.start_ns) / 1e6 for r in rows if r.kind == "human")
    assert figures.timed == len(times)
    if times:
        assert figures.mean_ms == pytest.approx(sum(times) / len(times))
        for share, found in ((0.5, figures.p50_ms), (0.95, figures.p95_ms)):
            exact = sorted(times)[math.ceil(share * len(times)) - 1]
            assert found == pytest.approx(exact, rel=0.02, abs=0.001)


def growing(seed):
    """One trace, counted after each span. Few kinds of span, so that they bear on each other."""
    dice, steps = random.Random(seed), []
    roles = [{}, ROLES[3], dice.choice([ROLES[5], ROLES[6]]), dice.choice(ROLES)]
    errors = dice.choice([[None], [None, "no disk"]])
    for number in dice.sample(range(1, 9), 8):
        attrs = dice.choice(roles) | dice.choice([{}, {"gen_ai.agent.name": "ann"}])
        made = span(number, dice.randrange(number), attrs, error=dice.choice(errors))
        steps += [request(made, resource={"prompt": "A"}), "count"]
    return steps


@pytest.mark.parametrize("seed", range(40))
def test_a_trace_that_is_counted_as_it_grows_equals_a_recount(store, seed):
    check_after(store, growing(seed), {FIRST, FIRST + 1})


@settings(max_examples=60)
@given(history=histories(), edges=st.sets(st.sampled_from(MINUTES), min_size=2, max_size=2))
def test_roll_ups_equal_a_recount(store, history, edges):
    check_after(store, history, edges)


def check_after(store, history, edges):
    delete(store)
    roller = Roller(store, Pace())
    for step in history:
        if step == "count":
            catch_up(roller)
        elif step == "restart":
            roller = Roller(store, Pace())
        elif step == "delete":
            delete(store, 1)
        else:
            send(store, step)
    catch_up(roller)

    with store.snapshot() as db:
        c = schema.spans.c
        summed_up = set(db.scalars(select(c.trace).where(c.counted == 1, c.kind != "llm")))
        for by in ("agent", "tool", "model", "label:prompt"):
            for minutes in (range(*sorted(edges)), range(MINUTES[0], MINUTES[-1] + 1)):
                found = insights(db, by, minutes, 50, behind=False)
                groups, timed = recount(db, by, minutes)
                assert {group.name for group in found.groups} == set(groups)
                for group in found.groups:
                    check(group.figures, groups[group.name], timed[group.name], summed_up)
                    assert sum(p.figures.calls for p in group.series) == group.figures.calls
        failed = db.execute(
            select(schema.spans)
            .join(schema.traces, schema.traces.c.key == schema.spans.c.trace)
            .where(schema.traces.c.session > 0, schema.spans.c.status == "error")
        ).all()
        above = {(row.trace, row.parent_id) for row in failed}
        first = sum((row.trace, row.span_id) not in above for row in failed)
        assert sum(cause.count for cause in found.causes) == first

    store.writer.submit(lambda w: remove_traces(w, schema.traces.c.session == 0)).result()
    delete(store)
    with store.snapshot() as db:
        for table in (schema.rollups, schema.shares, schema.share_changes):
            assert db.scalar(select(func.count()).select_from(table)) == 0


def test_a_large_trace_has_only_its_changes_counted(store, monkeypatch):
    def noting(share, change, *args, **options):
        taken.append((len(change.added), len(change.removed)))
        count_change(share, change, *args, **options)

    taken, count_change = [], counting.count_change
    monkeypatch.setattr(counting, "count_change", noting)
    delete(store)
    roller = Roller(store, Pace())
    calls = [span(number, 1, ROLES[1]) for number in range(10, 60)]
    for batch in (calls, [span(3, 2, ROLES[4])], [span(2, 1, ROLES[5])]):
        send(store, request(*batch))
        catch_up(roller)

    assert taken == [(50, 0), (1, 0), (2, 1)]  # The last gives the tool call its agent.
    with store.snapshot() as db:
        found = insights(db, "agent", range(FIRST, FIRST + 2), 5, behind=False)
    assert {group.name: group.figures.calls for group in found.groups}["ann"] == 1
    assert found.overall.figures.calls == 51


@settings(max_examples=40)
@given(history=histories())
def test_a_timeline_that_is_kept_up_by_its_changes_equals_a_new_one(store, history):
    def rows(db, session, cursor):
        _, columns, _ = spans.timeline(db, session.key, cursor, START)
        listed = zip(*map(json.loads, columns.values()), strict=True)
        return {(row[0], row[2]): row for row in listed}

    delete(store)
    seen, cursor = {}, 0
    for step in [*history, "count"]:
        if isinstance(step, bytes):
            send(store, step)
            continue
        with store.snapshot() as db:
            for session in db.execute(select(schema.sessions)).all():
                reset = cursor < SessionState.load(session.state).reset
                kept = {} if reset else seen.get(session.key, {})
                seen[session.key] = kept | rows(db, session, 0 if reset else cursor)
                assert seen[session.key] == rows(db, session, 0)
        cursor = store.writer.version


def test_a_session_deleted_while_it_is_being_counted_leaves_nothing(store, monkeypatch):
    def count_then_delete(*args, **options):
        count_change(*args, **options)
        delete(store)

    count_change = counting.count_change
    monkeypatch.setattr(counting, "count_change", count_then_delete)
    send(store, request(span(1, attrs=ROLES[1])))
    catch_up(Roller(store, Pace()))
    with store.snapshot() as db:
        assert db.execute(select(schema.rollups)).all() == []


def test_a_long_sessions_findings_are_counted_and_taken_back(store):
    def drift_after(**change):
        store.writer.submit(lambda w: findings.save(w, [findings.Change(key, **change)])).result()
        catch_up(roller)
        with store.snapshot() as db:
            return insights(
                db, "agent", range(FIRST, FIRST + 1), 5, behind=False
            ).overall.figures.drift

    delete(store)
    for trace in (1, 2):
        send(store, request(span(1, attrs={"session.id": "a"}, trace_id=bytes([trace]) * 16)))
    catch_up(roller := Roller(store, Pace()))
    with store.snapshot() as db:
        key = db.scalar(select(func.min(schema.traces.c.key)).where(schema.traces.c.session > 0))
    found = replace(
        stall(1, agent="a", waiting_on="", span_id=""), id="f", kind=DriftKind.TOOL_LOOP
    )
    assert drift_after(found={"f": findings.Dated(found, START)}) == 1
    assert drift_after(whole=True) == 0
