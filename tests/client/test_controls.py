import asyncio
import threading

import orjson

import pilothouse
from pilothouse.client import ConsoleSink
from pilothouse.model.control import ControlKind, ControlMessage
from tests.client.test_faults import record
from tests.support.waiting import eventually, until


def claimed(peer):
    return until(lambda: [run for seen in peer.sent("presence") for run in seen.run_ids])[0]


def states(peer):
    return [receipt.state for receipt in peer.sent("receipt")]


def test_a_receipt_passes_unacknowledged_spans_and_is_repeated_after_a_reconnect(peer, connect):
    peer.answer = lambda batch: None if batch.spans else {}
    client = connect(peer.address)
    with pilothouse.watch("job", client=client):
        record(client, *map(str, range(20)), size=400_000)
        steer = ControlMessage(ControlKind.STEER, run_id=claimed(peer), note="shorter")
        for _ in range(2):
            peer.control(steer.to_json())
        until(lambda: states(peer).count("delivered") >= 2)
        with pilothouse.model_call("m") as call:
            assert len(call.guidance) == 1
    until(lambda: "applied" in states(peer))
    peer.frames.clear()
    peer.hang_up()
    [receipt] = until(lambda: peer.sent("receipt"))
    assert (receipt.control_id, receipt.run_id) == (steer.id, steer.run_id)
    assert receipt.state == "applied"
    assert not peer.sent("presence")[0].run_ids


async def test_a_control_works_while_the_event_loop_is_blocked(peer, connect):
    async def agent(prompt):
        peer.control(ControlMessage(ControlKind.CANCEL, run_id=claimed(peer)).to_json())
        until(lambda: any(event.HasField("run_cancelling") for event in peer.events))
        until(lambda: states(peer))
        await asyncio.sleep(60)

    runner = pilothouse.observe(pilothouse.wrap(agent), client=connect(peer.address))
    assert not (await runner.run("go")).success
    await runner.close()
    assert states(peer)[-1] == "applied"
    assert peer.events[-1].run_aborted.cause == "cancelled"


def test_a_control_that_is_unknown_or_late_gets_a_final_receipt(peer, connect):
    record(connect(peer.address), "a")
    until(lambda: peer.frames)
    peer.control(orjson.dumps({"id": "c1", "run_id": "r", "kind": "teleport"}))
    peer.control(ControlMessage(ControlKind.PAUSE, run_id="ended").to_json())
    until(lambda: states(peer) == ["failed", "expired"])
    assert "teleport" in peer.sent("receipt")[0].detail


async def test_closing_a_sink_leaves_the_loop_free(peer, connect):
    release = threading.Event()
    peer.answer = lambda batch: release.wait(30) and {}
    record(client := connect(peer.address), "a")
    closing = asyncio.create_task(ConsoleSink(client, owns_client=True).close())
    await eventually(lambda: peer.spans)
    assert not closing.done()
    release.set()
    await closing
    assert "a" in peer.finished


def test_a_thousand_watches_share_one_connection(peer):
    for number in range(1000):
        with pilothouse.watch(str(number), server_addr=peer.address):
            pass
    pilothouse.Client.shared(pilothouse.ClientConfig(peer.address)).close()
    assert len(peer.connections) == 1
    assert sum(event.HasField("run_completed") for event in peer.events) == 1000
