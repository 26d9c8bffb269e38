"""What `Client.span` puts on the wire."""

import asyncio
import datetime
import math
import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from pilothouse.client import oversize
from pilothouse.model.errors import UsageError
from pilothouse.model.v1.events_pb2 import Event, RunStarted, TaskCompleted
from tests.client.peer import attributes
from tests.support.waiting import until

KEY = "sk-ant-api03-" + "Zq7x" * 20


def test_a_span_is_sent_while_it_runs_and_its_trace_is_claimed(peer, connect):
    with connect(peer.address).span("search", kind="tool", agent="scout", attributes={"k": "v"}):
        [span] = until(lambda: peer.spans)
        until(lambda: span.trace_id in peer.sent("presence")[-1].trace_ids)
    assert span.end_time_unix_nano == 0
    assert attributes(span) == {
        "pilothouse.kind": "tool",
        "session.id": "s1",
        "gen_ai.agent.name": "scout",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "search",
        "k": "v",
    }


async def test_concurrent_tasks_nest_under_their_own_parents(peer, connect):
    client = connect(peer.address)

    async def work(name):
        async with client.span(name, kind="agent"):
            await asyncio.sleep(0)
            with client.span(f"{name}.call", kind="llm") as call:
                call.record(input=[{"role": "user"}], output="hi", model="m", input_tokens=3)

    with client.span("root", session_id="other"):
        await asyncio.gather(work("a"), work("b"))
        with client.span("elsewhere", session_id="third"):
            pass
    assert client.flush()
    spans = peer.finished
    for name in "ab":
        assert spans[name].parent_span_id == spans["root"].span_id
        assert spans[f"{name}.call"].parent_span_id == spans[name].span_id
        call = attributes(spans[f"{name}.call"])
        assert (call["gen_ai.agent.name"], call["session.id"]) == (name, "other")
        assert call["gen_ai.input.messages"] == '[{"role":"user"}]'
        assert (call["gen_ai.request.model"], call["gen_ai.usage.input_tokens"]) == ("m", 3)
        assert "gen_ai.usage.output_tokens" not in call
    assert spans["elsewhere"].trace_id != spans["root"].trace_id


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


@pytest.mark.parametrize(
    ("error", "code", "message", "cancelled"),
    [
        (ValueError("bad"), 2, "ValueError: bad", False),
        (Unprintable(), 2, "Unprintable", False),
        (asyncio.CancelledError(), 0, "", True),
        (SystemExit(0), 1, "", False),
    ],
    ids=["error", "unprintable", "cancelled", "exit"],
)
def test_an_exception_is_recorded_and_passes(peer, connect, error, code, message, cancelled):
    client = connect(peer.address)
    with pytest.raises(type(error)), client.span("work"):
        raise error
    assert client.flush()
    span = peer.finished["work"]
    assert (span.status.code, span.status.message) == (code, message)
    assert ("pilothouse.cancelled" in attributes(span)) is cancelled
    assert ("raise error" in attributes(span).get("exception.stacktrace", "")) is (code == 2)


def test_an_unknown_kind_is_named(connect):
    with pytest.raises(UsageError, match="Did you mean 'tool'"):
        connect("idle.invalid:1").span("x", kind="tools")


def test_odd_values_cost_no_span(peer, connect):
    client, items, cycle = connect(peer.address), [1], []
    cycle.append(cycle)
    odd = {
        "nan": math.nan,
        "big": 2**70,
        "id": uuid.UUID(int=1),
        "frozen": frozendict(a=1),
        "day": datetime.date(2026, 1, 2),
        "half\ud83e": "a\x00\ud83e",
        "items": items,
        "none": None,
        7: True,
        "cycle": cycle,
        "unprintable": Unprintable(),
    }
    for number in range(100):
        with client.span(f"n{number}", attributes=odd if number == 50 else None):
            items.append(2) if number == 50 else None
    assert client.flush()
    assert len(peer.finished) == 100
    kept = attributes(peer.finished["n50"])
    assert math.isnan(kept["nan"])
    assert kept["frozen"] == '{"a":1}'
    assert (kept["big"], kept["id"], kept["day"]) == (str(2**70), str(odd["id"]), "2026-01-02")
    assert (kept["half?"], kept["items"], kept["7"]) == ("a\x00?", "[1]", True)
    assert {"cycle", "unprintable", "none"} - set(kept) == {"none"}


@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    values=st.dictionaries(
        st.text("abc", min_size=1),
        st.text() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False),
    )
)
def test_plain_values_arrive_exactly(peer, connect, values):
    with connect(peer.address, session_id=None) as client, client.span("x", attributes=values):
        pass
    arrived = attributes(peer.finished["x"])
    del arrived["pilothouse.kind"]
    assert {k: (type(v), v) for k, v in arrived.items()} == {
        k: (type(v), v) for k, v in values.items()
    }


def record_secrets(client):
    event = Event(run_id="r", session_id="s1", run_started=RunStarted(input=f"{KEY} ACME-123"))
    client.write(event)
    with (
        pytest.raises(ValueError, match=KEY),
        client.span("call", kind="tool", attributes={"n": 1}) as span,
    ):
        span.record(input={"key": KEY, "order": "ACME-123"}, output="the plan is waffles")
        raise ValueError(f"{KEY} is revoked")
    return event


def test_secrets_reach_neither_spool_nor_wire_and_the_event_is_unchanged(absent, connect, spool):
    client = connect(absent.address, mask_patterns=r"ACME-\d+")
    event = record_secrets(client)
    assert not client.flush()
    on_disk = b"".join(path.read_bytes() for path in spool.glob("*/*"))
    absent.start()
    assert client.flush()
    for kept in on_disk, absent.wire:
        assert b"waffles" in kept
        assert b"Zq7x" not in kept
        assert b"ACME-123" not in kept
    assert event.run_started.input == f"{KEY} ACME-123"


def test_with_content_off_only_names_and_numbers_are_sent(peer, connect):
    client = connect(peer.address, capture_content=False)
    record_secrets(client)
    assert client.flush()
    assert not any(text in peer.wire for text in (b"waffles", b"ACME", b"revoked", b"Zq7x"))
    kept = attributes(peer.finished["call"])
    assert (kept["gen_ai.tool.name"], kept["session.id"], kept["n"]) == ("call", "s1", 1)
    assert peer.events[0].HasField("run_started")


def test_an_oversized_record_is_cut_and_a_large_one_is_whole(peer, connect):
    client = connect(peer.address)
    large, huge = "x" * 20 * 2**20, "y" * (oversize.MAX_RECORD_BYTES + 1)
    with client.span("large", attributes={"image": large}), client.span("huge") as span:
        span.set_attributes({"image": huge, "caption": "kept"})
    client.write(Event(task_completed=TaskCompleted(task_id="t", artifacts={"a": huge})))
    assert client.flush(60)
    spans = peer.finished
    assert attributes(spans["large"])["image"] == large
    assert attributes(spans["huge"])["caption"] == "kept"
    for cut in attributes(spans["huge"])["image"], peer.events[0].task_completed.artifacts["a"]:
        assert cut.endswith("y… [cut: the record was over 32 MiB]")
    assert client.dropped == 0
