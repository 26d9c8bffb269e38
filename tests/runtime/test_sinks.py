import asyncio
import json
import logging
import stat
import subprocess
import sys
import threading

import pytest

import pilothouse
from pilothouse import (
    JournalError,
    JSONLPersistenceSink,
    LoggingSink,
    SQLitePersistenceSink,
    StopCause,
    UsageError,
)
from pilothouse.sinks import list_runs, queued, replay_from_jsonl, replay_from_sqlite
from tests.support.runs import Rig, plan

JOURNALS = [
    ("log.jsonl", JSONLPersistenceSink, replay_from_jsonl),
    ("log.db", SQLitePersistenceSink, replay_from_sqlite),
]
SECRET = "sk-proj-" + "a1B2c3D4e5" * 5


@pytest.mark.parametrize(("name", "sink", "read"), JOURNALS)
async def test_a_journal_is_exact_and_private(tmp_path, name, sink, read):
    path = tmp_path / "new folder?" / name
    rig = Rig(lambda prompt: f"{SECRET} \x00 \u2028 \ud83e 开始", plan("a>b"), sinks=[sink(path)])
    outcomes = [await rig.start(), await rig.start()]
    assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o600}
    await rig.runner.close()
    assert read(path) == rig.events
    assert SECRET in read(path)[-1].run_completed.output
    assert list_runs(path) == [outcome.session.run_id for outcome in outcomes]
    assert len(read(path, outcomes[1].session.run_id)) == 8


@pytest.mark.parametrize(("name", "sink", "read"), JOURNALS)
async def test_an_event_is_in_the_journal_before_any_observer_has_it(tmp_path, name, sink, read):
    path, behind = tmp_path / name, []

    class Checking(pilothouse.InMemorySink):
        def write(self, event):
            behind.append(event not in read(path))

    await pilothouse.run(str.upper, "go", sinks=[Checking(), sink(path)])
    assert behind == [False] * 6


@pytest.mark.parametrize(("name", "sink", "read"), JOURNALS)
async def test_a_journal_that_cannot_be_opened_stops_the_run(tmp_path, name, sink, read):
    (tmp_path / "file").touch()
    ran = []
    outcome = await pilothouse.run(ran.append, "go", sinks=[sink(tmp_path / "file" / name)])
    assert (outcome.cause, ran) == (StopCause.JOURNAL, [])
    assert f"Can't write the journal {tmp_path}" in outcome.reason


FILLS_ITS_JOURNAL = """
import asyncio, resource, sys, pilothouse
from pilothouse.sinks.readers import open_journal
from tests.support.runs import plan

ran = []
tasks = plan(">".join(map(str, range(300))))
runner = pilothouse.wrap(
    lambda task, session, tools: ran.append(task.id) or "x" * 2000,
    planner=pilothouse.StaticPlanner(tasks),
    sinks=[open_journal(sys.argv[1])],
)
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, most))
outcome = runner.run_sync("go")
assert outcome.cause == "journal" and "Can't write the journal" in outcome.reason, outcome
assert len(ran) < 300
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
assert asyncio.run(runner.resume(sys.argv[1])).success
assert len(set(ran)) == 300 and len(ran) <= 301
"""


@pytest.mark.parametrize("name", ["log.jsonl", "log.db"])
def test_a_full_journal_stops_the_run_and_can_be_resumed(tmp_path, name, pytestconfig):
    command = [sys.executable, "-c", FILLS_ITS_JOURNAL, tmp_path / name]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


async def test_a_jsonl_file_reads_the_same_however_an_editor_saved_it(tmp_path):
    path = tmp_path / "log.jsonl"
    await pilothouse.run(str.upper, "go", sinks=[JSONLPersistenceSink(path)])
    events, text = replay_from_jsonl(path), path.read_text()
    assert [json.loads(line)["sequence"] for line in text.splitlines()] == list(range(6))
    path.write_text("\ufeff" + text.replace("\n", "\r\n\r\n").rstrip(), newline="")
    assert replay_from_jsonl(path) == events
    await pilothouse.run(str.upper, "again", sinks=[JSONLPersistenceSink(path)])
    assert len(replay_from_jsonl(path)) == 12
    path.write_text(text.replace('"sequence":2', '"sequence"2'))
    with pytest.raises(JournalError, match="line 3"):
        replay_from_jsonl(path)


class Slow:
    def __init__(self):
        self.go, self.sequences, self.closed = threading.Event(), [], False

    def emit(self, event):
        self.go.wait(30)
        self.sequences.append(event.sequence)

    def close(self):
        self.closed = True


class SlowAsync(Slow):
    async def emit(self, event):
        await asyncio.to_thread(super().emit, event)


@pytest.mark.parametrize("kind", [Slow, SlowAsync])
async def test_a_slow_sink_does_not_stall_a_run_and_misses_nothing(kind):
    sink = kind()
    runner = pilothouse.wrap(str.upper, sinks=[sink])
    assert (await runner.run("go")).success
    assert sink.sequences == []
    sink.go.set()
    await runner.close()
    assert (sink.sequences, sink.closed) == (list(range(6)), True)


async def test_a_sinks_queue_is_bounded(monkeypatch, caplog):
    monkeypatch.setattr(queued, "MAX_QUEUED", 2)
    sink = Slow()
    async with pilothouse.wrap(str.upper, sinks=[sink]) as runner:
        await runner.run("go")
        sink.go.set()
    assert f"too slow for {6 - len(sink.sequences)} events" in caplog.text


async def test_a_raising_sink_is_logged_once_and_fails_nothing(caplog):
    class Broken:
        async def emit(self, event):
            raise RuntimeError("bug")

    assert (await pilothouse.run(str.upper, "go", sinks=[Broken()])).success
    assert len(caplog.records) == 1


async def test_the_logging_sink_masks_secrets_and_keeps_to_one_line(caplog):
    caplog.set_level(logging.INFO, "pilothouse.events")
    await pilothouse.run(str.strip, f"use\n{SECRET}", sinks=[LoggingSink()])
    assert "#0 run_started" in caplog.messages[0]
    assert len(caplog.text.splitlines()) == 6
    assert SECRET not in caplog.text


def test_a_class_given_for_a_sink_is_refused():
    with pytest.raises(UsageError, match="not a sink"):
        pilothouse.wrap(str.upper, sinks=[pilothouse.InMemorySink])


@pytest.mark.parametrize("offset", range(225, 280, 6))
async def test_a_summary_never_holds_half_of_a_secret(offset, caplog):
    caplog.set_level(logging.INFO, "pilothouse.events")
    await pilothouse.run(lambda prompt: f"{'.' * offset} {SECRET}", "go", sinks=[LoggingSink()])
    assert "task_completed" in caplog.text
    assert SECRET[:12] not in caplog.text


def test_an_async_sink_outlives_the_event_loop_and_is_flushed_at_exit():
    program = """if True:
        import asyncio, pilothouse
        class Slow:
            async def emit(self, event):
                await asyncio.sleep(0.03)
                print(event.sequence)
        pilothouse.wrap(str.upper, sinks=[Slow()]).run_sync("go")
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == [
        *"012345"
    ]
