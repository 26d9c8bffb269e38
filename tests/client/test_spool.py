import stat
import struct
import subprocess
import sys
import zlib
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from pilothouse.client import ClientConfig, outbox
from pilothouse.client.records import Cargo, Parcel
from pilothouse.client.spool import Spool
from pilothouse.model.v1.stream_pb2 import AgentFrame, Batch
from tests.client.peer import Peer
from tests.client.test_faults import progress, record
from tests.support.waiting import until


def leave(client, *names):
    for name in names:
        record(client, name)
        client.flush()
    client.close()


def test_files_are_private_and_gone_once_acknowledged(absent, connect, spool):
    leave(connect(absent.address), "a")
    [segment] = spool.glob("*/*")
    assert stat.S_IMODE(segment.stat().st_mode) == 0o600
    assert stat.S_IMODE(segment.parent.stat().st_mode) == 0o700
    leave(connect(absent.start().address), "b")
    assert set(absent.finished) == {"a", "b"}
    assert not list(spool.glob("*/*"))


def test_leftovers_go_only_to_their_own_server(absent, connect):
    leave(connect(absent.address), "private")
    other = Peer().start()
    leave(connect(other.address), "b")
    other.stop()
    assert set(other.finished) == {"b"}
    leave(connect(f"http://localhost:{absent.start().port}/"), "c")
    assert set(absent.finished) == {"private", "c"}


def test_format_1_is_read_and_a_later_format_is_left_alone(peer, connect, spool):
    folder = Spool(ClientConfig(peer.address, spool_dir=spool)).folder
    folder.mkdir(parents=True)
    payload = Batch(events=[progress(7)]).SerializeToString()
    entry = struct.pack("<II", len(payload), zlib.crc32(payload)) + payload
    (folder / "00000000000000000001.events.abc.v1").write_bytes(entry)
    others = [folder / "00000000000000000002.events.abc.v2", folder / ".DS_Store"]
    for path in others:
        path.write_bytes(b"?")
    leave(connect(peer.address), "a")
    assert peer.events == [progress(7)]
    assert set(folder.iterdir()) == set(others)


def test_a_torn_file_gives_what_came_before_the_tear(absent, connect, spool, caplog):
    leave(connect(absent.address), "a", "b", "c")
    [segment] = spool.glob("*/*")
    segment.write_bytes(segment.read_bytes()[:-5])
    leave(connect(absent.start().address), "d")
    assert set(absent.finished) == {"a", "b", "d"}
    assert "damaged" in caplog.text


@settings(max_examples=50)
@given(payloads=st.lists(st.binary(min_size=1), min_size=1, max_size=5), data=st.data())
def test_damage_costs_one_entry_or_if_its_length_is_hit_the_rest(tmp_path_factory, payloads, data):
    spool, path, ends = Spool(ClientConfig(spool_dir=tmp_path_factory.mktemp("s"))), None, []
    for payload in payloads:
        path = spool.write("spans", payload, path, share=1)
        ends.append(path.stat().st_size)
    spool.release()
    assert spool.read(path) == payloads
    whole, at = path.read_bytes(), data.draw(st.integers(0, ends[-1] - 1))
    hit = sum(end <= at for end in ends)
    path.write_bytes(whole[:at])
    assert spool.read(path) == payloads[:hit]
    path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
    found, after = spool.read(path), iter(payloads[hit + 1 :])
    assert found[:hit] == payloads[:hit]
    assert all(payload in after for payload in found[hit:])
    if at - [0, *ends][hit] >= 4:
        assert len(found) == len(payloads) - 1


@settings(max_examples=60)
@given(
    steps=st.lists(
        st.sampled_from(["add", "add", "take", "ack", "retry", "recall", "save", "restart"])
    )
)
def test_events_are_stored_once_and_in_order_whatever_happens(tmp_path_factory, steps):
    config = ClientConfig(spool_dir=tmp_path_factory.mktemp("s"))
    box, added, stored, sent = outbox.Outbox(Spool(config)), 0, [], None
    for step in [*steps, *["ack", "take"] * (len(steps) + 1)]:
        if step == "add":
            box.add(Parcel(Cargo.EVENTS, Batch(events=[progress(added)]).SerializeToString()))
            added += 1
        elif step == "take" and (frame := box.take()):
            sent = AgentFrame.FromString(frame).batch
        elif step == "ack" and sent:
            stored += [event.sequence for event in sent.events]
            box.settle(sent.id)
        elif step == "retry" and sent:
            box.retry(sent.id, 0)
        elif step == "recall":
            box.recall()
        elif step == "save":
            box.save()
        elif step == "restart":
            box.close()
            box = outbox.Outbox(Spool(config))
            box.adopt()
        sent = sent if step in ("add", "take", "save") else None
    box.close()
    assert stored == list(range(added))
    assert not list(Spool(config).folder.glob("*"))


def test_a_live_owners_files_are_left_to_it(spool):
    config = ClientConfig(spool_dir=spool)
    owner, others = Spool(config), [Spool(config), Spool(config)]
    owner.write("spans", b"x", None, share=1)
    assert not others[0].adopt()
    owner.release()
    assert [len(other.adopt()) for other in others] == [1, 0]
    others[0].release()


def test_past_the_limit_spans_are_dropped_and_counted_but_events_are_kept(
    absent, connect, spool, monkeypatch, caplog
):
    monkeypatch.setattr(outbox, "MEMORY_BYTES", 20_000)
    client = connect(absent.address, spool_limit=100_000)
    for number in range(100):
        with client.span(str(number)) as span:
            span.record(output="x" * 5000)
        client.write(progress(number))
        client.flush(timeout=0)
    client.close()
    assert sum(path.stat().st_size for path in spool.glob("*/*")) < 100_100
    assert caplog.text.count("is dropping records") == 1

    leave(connect(absent.start().address), "last")
    assert [event.sequence for event in absent.events] == list(range(100))
    kept = len(absent.finished) - 1
    assert 10 < kept < 20
    assert client.dropped == 100 - kept
    assert Counter(dict(absent.sent("presence")[-1].dropped)) == {"s1": 100 - kept}


def test_an_unwritable_spool_falls_back_on_memory(absent, connect, tmp_path, caplog):
    (tmp_path / "file").touch()
    client = connect(absent.address, spool_dir=tmp_path / "file")
    record(client, "a")
    assert not client.flush()
    absent.start()
    until(lambda: "a" in absent.finished)
    assert caplog.text.count("can't write to its spool") == 1


def test_a_write_cut_short_by_a_full_disk_hides_no_later_entry(spool):
    program = f"""
import resource
from pilothouse.client import ClientConfig
from pilothouse.client.spool import Spool
spool = Spool(ClientConfig(spool_dir={str(spool)!r}))
path = spool.write("spans", b"first", None, share=1)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
assert spool.write("spans", bytes(200), path, share=1) is None
spool.write("spans", b"third", path, share=1)
print(spool.read(path))
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert done.stdout == "[b'first', b'third']\n", done.stderr
