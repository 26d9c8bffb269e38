"""Ways that an effect might slip past a person, or a failure pass for success."""

import asyncio
import contextlib
import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE, Popen

import pytest

import pilothouse
from pilothouse import Budget, Goal, PassthroughPlanner, RunStopped, StopCause, ToolRejected
from pilothouse.sinks import replay_from_jsonl
from tests.support.runs import Rig, plan, statuses
from tests.support.waiting import eventually


@pilothouse.tool
def delete(path):
    return "deleted"


@pytest.mark.parametrize(
    "approve",
    [
        lambda tool, arguments: arguments["path"].is_absolute(),
        (name for name in ["other", "delete"]),
    ],
)
async def test_rules_see_true_arguments_and_may_come_from_a_generator(approve):
    rig = Rig(lambda prompt: delete(Path("/etc")), approve=approve, attended=False)
    assert "nobody to ask" in (await rig.start()).reason
    assert rig.of("approval_requested")[0].arguments == '{"path":"/etc"}'


async def test_a_pool_thread_with_a_loop_of_its_own_is_refused():
    async def work():
        return delete("/")

    def agent(prompt):
        with ThreadPoolExecutor() as pool:
            return pool.submit(asyncio.run, work()).result()

    assert "ToolRejected" in (await Rig(agent, approve="delete").start()).reason


def delete_or_refuse(path):
    try:
        return delete(path)
    except ToolRejected:
        return "refused"


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
async def test_a_forked_child_writes_nothing_and_still_refuses(tmp_path):
    def agent(prompt):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.map(delete_or_refuse, ["/tmp", "/"])

    journal = pilothouse.JSONLPersistenceSink(tmp_path / "log.jsonl")
    rig = Rig(agent, approve=lambda tool, arguments: arguments["path"] == "/", sinks=[journal])
    assert (await rig.start()).raw == ["deleted", "refused"]
    assert replay_from_jsonl(journal.path) == rig.events


class Proposing(PassthroughPlanner):
    def __init__(self, first, revised):
        super().__init__(first)
        self.revised = revised

    async def refine(self, session, agents, cause):
        return self.revised


async def test_a_task_that_is_changed_after_its_approval_is_asked_about_again():
    go = asyncio.Event()

    async def agent(task, session, tools):
        await go.wait()

    first = plan("pay", "slow", pay={"approval": True, "description": "10"})
    rig = Rig(agent, planner=Proposing(first, plan("pay", pay={"description": "9000"})))
    running = rig.start()
    await rig.seen("task_started")
    await rig.answer("approve")
    rig.send("steer", note="More.")
    await rig.seen("plan_revised")
    go.set()
    assert "9000" in (await rig.seen("approval_requested", 2)).prompt
    await rig.answer("reject", 2)
    assert not (await running).success


@pytest.mark.parametrize("how", ["declare_task_not_needed", "report_plan_divergence"])
async def test_a_sign_off_cannot_be_waived_or_planned_away(how):
    async def agent(task, session, tools):
        if task.id == "build":
            await next(t for t in tools if t.name == how)(task_id="sign", reason="r", note="n")

    planner = Proposing(plan("build>sign>ship", sign={"approval": True}), plan("build>ship"))
    rig = Rig(agent, planner=planner, attended=False, drift_self_reporting=True)
    assert statuses(await rig.start())["ship"] == "cancelled"


async def test_an_edit_keeps_its_arguments_type():
    @dataclass
    class Mail:
        to: str

    @pilothouse.tool(approval=True)
    def send(mail, copy, dry_run, cls, odd):
        return f"{mail.to} {copy.name} {dry_run}"

    rig = Rig(lambda prompt: send(Mail("ann"), Path("a.txt"), True, "first", {(1, 2): object}))
    running = rig.start()
    assert '"cls":"first"' in (await rig.seen("approval_requested")).arguments
    wrong = await rig.answer("approve", arguments={"dry_run": "false"})
    assert (wrong.state, "must be true or false" in wrong.detail) == ("failed", True)
    await rig.answer("approve", arguments={"mail": {"to": "bob"}, "copy": "b/c.txt"})
    assert (await running).output == "bob c.txt True"


async def test_a_tool_that_is_still_running_is_not_dispatched_again_by_a_retry():
    release, calls = threading.Event(), []

    @pilothouse.tool
    def charge():
        calls.append(1)
        release.wait(30)

    async def agent(prompt):
        await asyncio.to_thread(charge)

    outcome = await Rig(agent, plan("a", a={"timeout": 1, "retries": 1}), attended=False).start()
    release.set()
    assert calls == [1]
    assert "Outcome unknown" in outcome.reason
    assert outcome.reason.endswith("may yet take effect: charge.")


async def test_work_that_outlives_a_run_cannot_spend_past_its_budget():
    ended, leftovers = asyncio.Event(), []

    async def leftover():
        await ended.wait()
        async with pilothouse.model_call("m"):
            pass

    async def agent(prompt):
        leftovers.append(asyncio.create_task(leftover()))

    await Rig(agent, budget=Budget(model_calls=3)).start()
    ended.set()
    with pytest.raises(RunStopped, match="has ended"):
        await leftovers[0]


async def test_new_work_is_bounded():
    async def agent(task, session, tools):
        await tools[5](title=f"after {task.id}")

    assert (await Rig(agent).start()).session.invocations == 101


async def cancelled(*arguments):
    raise asyncio.CancelledError


async def never_met(session):
    return False


async def completes_then_fails(task, session, tools):
    await tools[2](summary="done")
    raise OSError("disk full")


@pytest.mark.parametrize(
    ("agent", "request_", "options", "reason"),
    [
        (str.upper, "go", {"call_llm": cancelled}, "CancelledError"),
        (str.upper, [Goal("g", "go", success_predicate=never_met)], {}, "not met"),
        (lambda prompt: (word for word in prompt), "go", {}, "generator that never ran"),
        (completes_then_fails, "go", {}, "reported complete, but then: OSError: disk full"),
    ],
)
async def test_these_are_no_success(agent, request_, options, reason):
    assert reason in (await pilothouse.run(agent, request_, **options)).reason


async def test_a_wait_in_one_of_two_nested_runs_stops_both_clocks():
    budget = Budget(seconds=0.8, on_limit="stop")
    inner = pilothouse.wrap(pilothouse.ask_human, budget=budget)
    rig = Rig(lambda prompt: inner.run(prompt), budget=budget)
    running = rig.start()
    await rig.seen("approval_requested")
    await asyncio.sleep(1)
    await rig.answer("approve", answer="yes")
    assert (await running).raw.output == "yes"


async def test_one_on_waiting_call_holds_up_no_other():
    told = []

    async def tell(request):
        told.append(request.prompt)
        await asyncio.sleep(60)

    rig = Rig(pilothouse.ask_human, on_waiting=tell)
    runs = rig.start("a"), rig.start("b")
    await eventually(lambda: len(told) == 2)
    rig.send("cancel")
    assert {outcome.cause for outcome in await asyncio.gather(*runs)} == {StopCause.CANCELLED}


async def test_a_steer_is_not_mistaken_for_words_that_were_already_there():
    async def agent(task, session, tools):
        rig.send("steer", note="French")
        with contextlib.suppress(OSError), pilothouse.model_call("m", input="French toast") as call:
            assert call.guidance
            raise OSError("429")
        with pilothouse.model_call("m", input="French toast") as retry:
            return retry.guidance

    rig = Rig(agent)
    assert (await rig.start()).raw == ["French"]


IN_A_CHILD = """
import sys, pilothouse
print(flush=True)
for name in sys.stdin:
    try:
        print(pilothouse.tool(name=name.strip())(lambda: "ran")(), flush=True)
    except pilothouse.ToolRejected as refusal:
        print("refused" if "parent process" in str(refusal) else refusal, flush=True)
"""


def test_a_process_that_was_started_earlier_refuses_what_an_active_run_would_hold():
    command = [sys.executable, "-c", IN_A_CHILD]
    with Popen(command, stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as child:

        def call(name):
            print(name, file=child.stdin)
            return child.stdout.readline().strip()

        child.stdout.readline()
        by_name = pilothouse.wrap(call, approve="delete_*")
        assert [by_name.run_sync(name).output for name in ("delete_a", "ls")] == ["refused", "ran"]
        assert pilothouse.wrap(call, approve=lambda *_: False).run_sync("ls").output == "refused"
        assert call("delete_a") == "ran"


POOL_FIRST = """
from concurrent.futures import ProcessPoolExecutor
{lazy}import pilothouse
lazy from chores import delete

def agent(prompt):
    return pool.submit(delete).result()

if __name__ == "__main__":
    with ProcessPoolExecutor(1) as pool:
        pool.submit(abs, 1).result()
        print(pilothouse.wrap(agent, approve="delete").run_sync("Go.").reason)
        print(pilothouse.wrap(agent).run_sync("Go.").output)
"""


@pytest.mark.parametrize("lazy", ["", "lazy "])
def test_a_pool_that_started_before_the_runtime_was_loaded_refuses(tmp_path, lazy):
    tool = "import pilothouse\n@pilothouse.tool\ndef delete(): return 'deleted'"
    (tmp_path / "chores.py").write_text(tool)
    (tmp_path / "main.py").write_text(POOL_FIRST.format(lazy=lazy))
    with Popen([sys.executable, tmp_path / "main.py"], stdout=PIPE, text=True) as program:
        held, free = program.communicate(timeout=60)[0].splitlines()

    assert "delete may need approval in a parent process's run" in held
    assert free == "deleted"
