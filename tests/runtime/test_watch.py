import asyncio

import pytest
from jupyter_client.manager import start_new_kernel

import pilothouse
from pilothouse import Budget, RunStopped, StopCause, UsageError
from pilothouse.sinks import replay, replay_from_jsonl
from tests.support.runs import Rig
from tests.support.waiting import free_port, until


def test_a_watched_block_is_one_run_with_labels_and_scores():
    rig = Rig(print)
    with rig.runner.watch("task 17", labels={"customer": 7}, session_id="s") as run:
        pilothouse.tool(abs)(-1)
        run.score("correct", True)
        run.output = {"answer": 1}
        with pytest.raises(UsageError, match="finite"):
            run.score("loss", float("nan"))
    session = replay(rig.events)
    assert (session.id, session.input, session.status) == ("s", "task 17", "completed")
    assert (session.labels, session.scores) == ({"customer": "7"}, {"correct": 1})
    assert (session.output, session.usage.tool_calls) == ('{"answer":1}', 1)
    with pytest.raises(UsageError, match="inside the block"):
        run.score("late", 1)


def test_an_error_passes_through_and_fails_the_run():
    with pytest.raises(KeyError), Rig(print).runner.watch("t") as run:
        raise KeyError("k")
    assert (run.session.status, run.session.reason) == ("failed", "KeyError: 'k'")


def test_a_stop_gets_past_a_broad_handler():
    rig = Rig(print, budget=Budget(tool_calls=3, on_limit="stop"))
    with pytest.raises(RunStopped, match="tool_calls") as stop, rig.runner.watch("t"):
        for number in range(100):
            try:
                pilothouse.tool(abs)(number)
            except Exception:
                continue
    assert (stop.value.cause, number) == (StopCause.BUDGET, 3)


def test_a_stop_is_raised_even_if_no_gate_call_follows():
    rig = Rig(print)
    with pytest.raises(RunStopped), rig.runner.watch("t"):
        assert rig.send("steer", note="x", interrupt=True).state == "failed"
        rig.send("cancel")


async def test_a_cancel_interrupts_an_await_and_spares_the_callers_task():
    rig = Rig(print)
    with pytest.raises(RunStopped, match="Cancelled"):
        async with rig.runner.watch("t"):
            asyncio.get_running_loop().call_soon(rig.send, "cancel")
            await asyncio.sleep(60)
    await asyncio.sleep(0)
    assert not asyncio.current_task().cancelling()


def test_in_a_jupyter_kernel_an_interrupt_ends_the_run_and_the_next_cell_works(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    path = tmp_path / "log.jsonl"
    options = (
        f"server_addr='127.0.0.1:{free_port()}', sinks=[ph.JSONLPersistenceSink({str(path)!r})]"
    )
    manager, kernel = start_new_kernel()

    def interrupt(cell, number):
        kernel.execute(cell, stop_on_error=False)
        until(lambda: path.exists() and path.read_text().count("approvalRequested") == number)
        manager.interrupt_kernel()
        until(lambda: path.read_text().count("runAborted") == number)

    try:
        kernel.execute("import pilothouse as ph")
        interrupt(f"with ph.watch('a', {options}): ph.ask_human_sync('?')", 1)
        interrupt(f"async with ph.watch('b', {options}): await ph.ask_human('?')", 2)
        kernel.execute(f"async with ph.watch('c', {options}) as r: r.score('s', ph.tool(abs)(-1))")
        until(lambda: "runCompleted" in path.read_text())
    finally:
        kernel.stop_channels()
        manager.shutdown_kernel(now=True)
    runs = [replay(replay_from_jsonl(path, run)) for run in pilothouse.sinks.list_runs(path)]
    assert [run.status for run in runs] == ["cancelled", "cancelled", "completed"]
    assert runs[2].scores == {"s": 1}
    assert not any(run.pending_approvals for run in runs)
