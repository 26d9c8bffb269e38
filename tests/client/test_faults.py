"""A server that is absent, slow, refusing or cut off."""

import gc
import socket
import threading
import time

import pytest

from pilothouse.client import Client, ClientConfig, connection, link
from pilothouse.model.v1.events_pb2 import Event, TaskProgress
from tests.support.waiting import free_port, until


def record(client, *names, size=0):
    for name in names:
        with client.span(name, attributes={"text": "x" * size}):
            pass


def progress(sequence):
    return Event(run_id="r", session_id="s1", sequence=sequence, task_progress=TaskProgress())


def test_with_no_server_one_line_says_how_to_start_it(absent, connect, caplog):
    for _ in range(3):
        record(client := connect(absent.address), "a")
        assert not client.flush(timeout=600)
        client.close(timeout=600)
    [line] = [m for m in caplog.messages if str(absent.port) in m]
    assert f"`pilothouse serve --port {absent.port}`" in line


def test_it_reconnects_unprompted_and_resends_what_was_not_acknowledged(peer, connect):
    peer.answer = lambda batch: None
    client = connect(peer.address)
    record(client, "a")
    client.write(progress(0))
    until(lambda: peer.finished and peer.events)
    first = peer.sent("hello")[0]
    peer.frames.clear()
    peer.answer = lambda batch: {}
    peer.hang_up()
    until(lambda: "a" in peer.finished and peer.events)
    assert peer.frames[0].hello == first
    assert client.flush()


def test_events_keep_their_order_through_refusals(peer, connect):
    stored, answers = [], iter([False, True, False, False] * 1000)

    def answer(batch):
        if not next(answers):
            return {"retry_after": 0.01}
        stored.extend(event.sequence for event in batch.events)
        return {}

    peer.answer = answer
    client = connect(peer.address)
    for sequence in range(300):
        client.write(progress(sequence))
        if sequence % 50 == 0:
            client.flush(timeout=0)
    assert client.flush(30)
    assert stored == list(range(300))


def test_events_do_not_wait_for_spans(peer, connect):
    peer.answer = lambda batch: None if batch.spans else {}
    client = connect(peer.address)
    record(client, *map(str, range(20)), size=400_000)
    for sequence in range(3):
        client.write(progress(sequence))
        until(lambda count=sequence + 1: len(peer.events) == count)
    assert len(peer.finished) < 20


def test_a_rejected_batch_is_logged_once_and_not_resent(peer, connect, caplog):
    peer.answer = lambda batch: {"rejected": "a span has no id"}
    client = connect(peer.address)
    for sequence in range(2):
        client.write(progress(sequence))
        assert client.flush()
    assert len(peer.events) == 2
    assert caplog.text.count("a span has no id") == 1


def test_what_a_good_token_left_unsent_never_goes_out_under_another(peer, connect):
    for status, token, name, sent in (
        (503, "a", "1", ""),
        (None, "b", "2", "2"),
        (None, "a", "3", "123"),
    ):
        peer.status = status
        with connect(peer.address, token=token) as client:
            record(client, name)
        assert set(peer.finished) == set(sent)


def test_a_refused_token_is_explained_and_loses_nothing(peer, connect, caplog):
    peer.status = 401
    with connect(f"http://{peer.address}/tools/", token="old") as client:
        record(client, "a")
    assert "needs a valid token" in caplog.text
    peer.status = None
    with connect(f"http://{peer.address}/tools", token="new") as client:
        record(client, "b")
    assert set(peer.finished) == {"a", "b"}
    assert peer.requests[-1].path == "/tools/api/v1/agent"
    assert peer.requests[-1].headers["Authorization"] == "Bearer new"


def test_a_frame_too_large_for_a_proxy_is_counted_and_blocks_nothing(absent, connect):
    absent.start(max_size=2**20)
    client = connect(absent.address)
    with client.span("large") as span:
        span.record(output="x" * 2**21)
    until(lambda: client.dropped)
    record(client, "small")
    until(lambda: "small" in absent.finished)


def test_a_silent_server_gets_a_bounded_wait_and_the_rest_is_spooled(peer, connect, monkeypatch):
    monkeypatch.setattr(link, "PATIENCE_SECONDS", 0.2)
    peer.answer = lambda batch: None
    with connect(peer.address) as client:
        record(client, "a")
    peer.frames.clear()
    peer.answer = lambda batch: {}
    with connect(peer.address) as client:
        record(client, "b")
        until(lambda: set(peer.finished) == {"a", "b"})


def test_a_server_that_stops_acknowledging_is_taken_for_gone(peer, connect, monkeypatch):
    monkeypatch.setattr(connection, "ACK_SECONDS", 0.1)
    peer.answer = lambda batch: {} if len(peer.connections) > 1 else None
    record(client := connect(peer.address), "a")
    until(lambda: len(peer.connections) > 1)
    assert client.flush()


def test_a_listener_that_never_answers_holds_up_neither_recording_nor_closing(connect, spool):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        client = connect(f"127.0.0.1:{mute.getsockname()[1]}")
        record(client, "a")
        client.close(timeout=0.05)
        assert list(spool.glob("*/*.spans.*"))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_a_proxy_in_the_environment_does_not_catch_loopback(peer, connect, monkeypatch, host):
    for name in "http_proxy", "https_proxy", "ws_proxy":
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    record(client := connect(f"{host}:{peer.port}"), "a")
    assert client.flush()


def test_a_flush_does_not_wait_for_later_records(peer, connect):
    client, done = connect(peer.address), threading.Event()

    def keep_recording():
        while not done.is_set():
            record(client, "noise")
            time.sleep(0)

    thread = threading.Thread(target=keep_recording)
    thread.start()
    try:
        record(client, "mine")
        assert client.flush(60)
        assert "mine" in peer.finished
    finally:
        done.set()
        thread.join()


def test_closing_twice_is_harmless_and_a_later_record_is_still_sent(peer, connect):
    before = set(threading.enumerate())
    client = connect(peer.address)
    for name in "ab":
        record(client, name)
        client.close()
        client.close()
    assert set(peer.finished) == {"a", "b"}
    until(lambda: set(threading.enumerate()) <= before)


def test_a_forgotten_client_delivers_and_frees_its_threads(peer, spool):
    before = set(threading.enumerate())
    record(Client(config=ClientConfig(peer.address, spool_dir=spool)), "a")
    gc.collect()
    until(lambda: "a" in peer.finished and set(threading.enumerate()) <= before)
