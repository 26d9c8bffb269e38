import asyncio
import random
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

import pilothouse
from pilothouse import Budget, Goal, JournalError, StopCause, UsageError
from pilothouse.sinks import replay
from pilothouse.sinks.readers import open_journal
from tests.support.runs import Rig, plan
from tests.support.waiting import until

pytestmark = pytest.mark.parametrize("name", ["log.jsonl", "log.db"])

# Each start of the program carries on from the journal, and says no to repeating a payment.
PROGRAM = """
import asyncio, contextlib, os, pathlib, sys, pilothouse
from pilothouse.sinks.readers import open_journal
from tests.support.runs import plan

journal, trace = sys.argv[1], os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

@pilothouse.tool
async def pay(invoice):
    os.write(trace, f"pay {invoice}\\n".encode())
    await asyncio.sleep(0.004)

async def agent(task, session, tools):
    os.write(trace, f"start {task.id}\\n".encode())
    await asyncio.sleep(0.002)
    with contextlib.suppress(pilothouse.ToolRejected):
        await pay(task.id)
    return "x" * 5000

def refuse(request):
    channel.send_sync(pilothouse.ControlMessage("reject", approval_id=request.id))

channel = pilothouse.ControlChannel()
runner = pilothouse.wrap(
    agent,
    control=channel,
    on_waiting=refuse,
    planner=pilothouse.StaticPlanner(plan(*(">".join(f"{c}{n}" for n in range(25)) for c in "ab"))),
    executor=pilothouse.ParallelDAGExecutor(),
    sinks=[open_journal(journal)],
)
outcome = asyncio.run(runner.resume(journal) if os.path.exists(journal) else runner.run("go"))
sys.exit(outcome.reason or 0)
"""


def test_kill_9_and_ctrl_c_at_random_points(tmp_path, name, pytestconfig):
    journal, trace, dice = open_journal(tmp_path / name), tmp_path / "trace", random.Random(name)
    command = [sys.executable, "-c", PROGRAM, journal.path, trace]
    trace.touch()
    done, in_doubt, kills = set(), set(), 0
    for _ in range(7):
        before = len(trace.read_text())
        process = subprocess.Popen(command, cwd=pytestconfig.rootpath)
        if kills < 6:
            until(lambda: trace.stat().st_size > before or process.poll() is not None)  # noqa: B023
            time.sleep(dice.uniform(0, 0.02))
            process.send_signal(signal.SIGINT if kills % 3 == 1 else signal.SIGKILL)
            kills += 1
        assert process.wait() in (0, -signal.SIGKILL, -signal.SIGINT)
        steps = [line.split() for line in trace.read_text()[before:].splitlines()]
        assert not done & {task for _, task in steps}
        assert not in_doubt & {task for step, task in steps if step == "pay"}
        (run_id,) = journal.runs()
        events = journal.read(run_id)
        session = replay(events)
        done = set(session.completed_outputs)
        in_doubt |= {
            call.task_id for call in (session.open_calls | session.uncertain_calls).values()
        }
    assert (session.status, len(done)) == ("completed", 50)
    assert [event.sequence for event in events] == list(range(len(events)))
    assert Counter(event.WhichOneof("payload") for event in events)["run_resumed"] >= 1


async def crashed(path, rig, sign, count=1, text="go"):
    """Leave at `path` what a journal would hold if the process died just after this event."""
    running = rig.start(text)
    await rig.seen(sign, count)
    journal = open_journal(path)
    for event in rig.events:
        journal.write(event)
    await journal.close()
    running.cancel()
    await asyncio.wait([running])


async def hang(*arguments):
    await asyncio.sleep(60)


async def test_a_tool_with_no_recorded_result_is_put_to_a_person(tmp_path, name):
    paid = []

    def agent_with(effect, **options):
        async def agent(prompt):
            await pilothouse.tool(name="pay", **options)(effect)(7)

        return agent

    async def never_returns(invoice):
        await hang()

    async def pay(invoice):
        paid.append(invoice)

    await crashed(tmp_path / name, Rig(agent_with(never_returns)), "tool_started")
    rig = Rig(agent_with(pay))
    running = asyncio.create_task(rig.runner.resume(tmp_path / name))
    assert "Outcome unknown" in (await rig.seen("approval_requested")).prompt
    assert not paid
    await rig.answer("approve")
    outcome = await running
    assert (outcome.success, paid, outcome.session.uncertain_calls) == (True, [7], {})

    safe = tmp_path / f"idempotent-{name}"
    await crashed(safe, Rig(agent_with(never_returns, idempotent=True)), "tool_started")
    assert (await pilothouse.wrap(agent_with(pay, idempotent=True)).resume(safe)).success


async def test_an_interrupted_run_stays_open_until_a_person_settles_its_call(tmp_path, name):
    path, paid = tmp_path / name, []

    @pilothouse.tool
    async def pay(invoice):
        paid.append(invoice)
        if len(paid) == 2:
            await hang()

    async def agent(task, session, tools):
        await pay(task.id)

    rig = Rig(agent, plan("a>b>c"), sinks=[open_journal(path)])
    running = rig.start()
    await rig.seen("tool_started", 2)
    running.cancel()
    await asyncio.wait([running])
    await rig.runner.close()
    assert rig.kinds[-2:] == ["run_paused", "tool_finished"]

    alone = await pilothouse.wrap(agent).resume(path)
    assert (alone.success, paid) == (False, ["a", "b"])
    assert "Outcome unknown" in alone.reason
    assert f"can be resumed from {path}" in alone.reason

    rig = Rig(agent)
    running = asyncio.create_task(rig.runner.resume(path))
    await rig.answer("approve", 2)
    assert ((await running).success, paid) == (True, ["a", "b", "b", "c"])
    assert [event.sequence for event in rig.events] == list(range(len(rig.events)))


def test_a_loop_that_shuts_down_leaves_its_runs_open(tmp_path, name):
    rig = Rig(hang, sinks=[open_journal(tmp_path / name)])

    async def main():
        running = [rig.start() for _ in range(8)]
        await rig.seen("task_started", len(running))

    asyncio.run(main())
    assert Counter(rig.kinds[-8:]) == {"run_paused": 8}


async def test_an_open_approval_is_asked_afresh_and_an_unread_steer_is_kept(tmp_path, name):
    async def agent(task, session, tools):
        await pilothouse.ask_human("Which?")
        async with pilothouse.model_call("m") as call:
            return call.guidance

    first, second = Rig(agent), Rig(agent)
    first.send("steer", note="Be brief.")
    await crashed(tmp_path / name, first, "approval_requested")
    running = asyncio.create_task(second.runner.resume(tmp_path / name))
    await second.seen("approval_requested", 2)
    stale = second.send("approve", approval_id=first.of("approval_requested")[0].id)
    await second.answer("approve", 2, answer="That.")
    assert (stale.state, (await running).raw) == ("failed", ["Be brief."])
    assert second.events[0].run_id == first.events[0].run_id


async def test_spent_budget_carries_over(tmp_path, name):
    calls = []

    async def agent(task, session, tools):
        async with pilothouse.model_call("m"):
            calls.append(task.id)
        if len(calls) == 2:
            await hang()

    rig = Rig(agent, plan("a>b>c"), budget=Budget(model_calls=3))
    await crashed(tmp_path / name, rig, "usage_recorded", 2)
    outcome = await pilothouse.wrap(agent).resume(tmp_path / name)
    assert (outcome.cause, calls) == (StopCause.BUDGET, ["a", "b", "b"])


async def test_a_predicate_must_be_given_again(tmp_path, name):
    goals = [Goal("g", "go", success_predicate=lambda session: False)]
    await crashed(tmp_path / name, Rig(hang), "task_started", text=goals)
    runner = pilothouse.wrap(str.upper)
    with pytest.raises(UsageError, match="goals="):
        await runner.resume(tmp_path / name)
    assert (await runner.resume(tmp_path / name, goals=goals)).cause is StopCause.GOAL_UNMET


async def test_a_run_that_was_being_cancelled_stays_cancelled(tmp_path, name):
    async def agent(prompt):
        first.send("cancel")

    first, ran = Rig(agent), []
    await first.start()
    journal = open_journal(tmp_path / name)
    for event in first.events[: first.kinds.index("run_cancelling") + 1]:
        journal.write(event)
    await journal.close()
    outcome = await pilothouse.wrap(ran.append).resume(journal.path)
    assert (outcome.session.status, ran) == ("cancelled", [])


async def test_a_finished_run_just_gives_its_outcome(tmp_path, name):
    await pilothouse.run(str.upper, "go", sinks=[open_journal(tmp_path / name)])
    rig = Rig(hang)
    assert (await rig.runner.resume(tmp_path / name)).output == "GO"
    assert "run_resumed" not in rig.kinds


async def test_a_live_run_cannot_be_resumed(tmp_path, name):
    rig = Rig(hang, sinks=[open_journal(tmp_path / name)])
    running = rig.start()
    await rig.seen("task_started")
    for runner in (rig.runner, pilothouse.wrap(hang)):
        with pytest.raises(JournalError, match="locked"):
            await runner.resume(tmp_path / name)
    rig.send("cancel")
    await running


async def test_a_missing_journal_is_named_and_not_made(tmp_path, name):
    with pytest.raises(JournalError, match=name):
        await pilothouse.wrap(hang).resume(tmp_path / name)
    assert not list(tmp_path.iterdir())


async def test_a_torn_last_line_is_trimmed_and_a_second_journal_catches_up(tmp_path, name):
    torn, other = tmp_path / "torn.jsonl", open_journal(tmp_path / name)
    await crashed(torn, Rig(hang), "task_started")
    torn.write_bytes(torn.read_bytes()[:-9])
    outcome = await pilothouse.wrap(str.upper, sinks=[other]).resume(torn)
    events = open_journal(torn).read(outcome.session.run_id)
    assert (outcome.output, [event.sequence for event in events]) == ("GO", list(range(7)))
    assert other.read(outcome.session.run_id) == events
